// Allocations and mappings.
#include <fstream>

#include "shim.h"

namespace memory {

static auto& lock = *new std::mutex;
static auto& known = *new std::map<u64, Allocation>;
static auto& freed_pinned = *new std::map<u64, u64>;  // at addresses that the driver still holds
static auto& shared_handles = *new std::set<u64>;
static std::atomic<size_t> managed;

// The first that ends after the address.
static auto from(u64 address) {
  auto it = known.upper_bound(address);
  return it != known.begin() && std::prev(it)->second.end > address ? std::prev(it) : it;
}

std::optional<Allocation> at(u64 address) {
  std::lock_guard held(lock);
  auto it = from(address);
  return it == known.end() || it->first > address ? std::nullopt : std::optional(it->second);
}

std::vector<Allocation> within(Run range) {
  std::lock_guard held(lock);
  std::vector<Allocation> found;
  for (auto it = from(range.start); it != known.end() && it->first < range.end; ++it)
    found.push_back(it->second);
  return found;
}

std::vector<Allocation> on_host(Run range) {
  std::lock_guard held(lock);
  std::vector<Allocation> found;
  for (auto it = from(range.start); it != known.end() && it->first < range.end; ++it)
    if (it->second.watched) found.push_back(it->second);
  return found;
}

u64 reach(Run wanted) {
  std::lock_guard held(lock);
  auto it = from(wanted.start);
  if (it == known.end() || it->first > wanted.start) return 0;
  u64 end = it->second.end;
  while (end < wanted.end && it->second.mapped && ++it != known.end() && it->first == end &&
         it->second.mapped) {
    end = it->second.end;
  }
  return end;
}

bool any_managed() { return managed; }

bool was_pinned(u64 address) {
  std::lock_guard held(lock);
  auto it = freed_pinned.upper_bound(address);
  return it != freed_pinned.begin() && std::prev(it)->second > address;
}

// The protections of the range's parts, as /proc has them: "rw-" and the like.
static std::set<std::string> protections(Run range) {
  std::set<std::string> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Run part;
    char rights[4];
    if (sscanf(line.c_str(), "%llx-%llx %3s", &part.start, &part.end, rights) == 3 &&
        part.start < range.end && range.start < part.end) {
      found.insert(rights);
    }
  }
  return found;
}

// A watch ends with its pages readable and writable, so it is only for those that were so before.
static bool is_writable(Run range) {
  auto found = protections(range);
  bool writable =
      std::any_of(found.begin(), found.end(), [](auto& each) { return each[1] == 'w'; });
  if (writable && found != std::set<std::string>{"rw-"}) watch::avoid(pages_of(range));
  return writable;
}

static std::optional<Allocation> take(u64 address) {
  std::lock_guard held(lock);
  auto taken = known.extract(address);
  if (!taken) return {};
  managed -= taken.mapped().kind == Kind::managed;
  return taken.mapped();
}

static void put(Allocation made) {
  take(made.start);
  std::lock_guard held(lock);
  known[made.start] = made;
  managed += made.kind == Kind::managed;
}

void add(Call& call, const Sanitizer_ResourceMemoryData& data, Kind kind, u64 stream) {
  Allocation made = {data.address, data.address + data.size, kind};
  bool registered = kind == Kind::registered, nccls = stacks::caller(call.stack()).nccl;
  made.context = stream ? nullptr : data.context, made.pooled = stream;
  made.device = kind == Kind::device ? data.device : -1, made.is_private = nccls;
  bool reachable = kind == Kind::managed ? !provoke::is_selective() : kind != Kind::device;
  made.watched = reachable && !nccls && (!registered || is_writable({made.start, made.end}));
  put(made);
  poison::on_allocated(call, {made.start, made.end});
  const char* word = kind == Kind::device ? "device" : kind == Kind::managed ? "managed" : "pinned";
  bool of_graph = call.is("cuGraphLaunch");
  auto device = made.device < 0 ? std::nullopt : std::optional<u64>(made.device);
  auto event = [=, start = data.address, size = data.size, stack = call.stack(),
                on = call.in_window ? stream : 0](Message& events) {
    events.add("allocate", stack, word, start, size, on, registered, nccls, of_graph, device);
  };
  if (!call.in_window) return deferred::begin(deferred::ALLOCATIONS, data.address, data.size, event);
  if (stream && device) pools::on_allocation(call, *device, of_graph ? nullptr : data.memoryPool);
  call.queued |= stream != 0;
  event(call.events);
}

void add_imported(Run range, CUcontext context) {
  Allocation made = {range.start, range.end, Kind::device, context};
  made.imported = true;
  put(made);
}

void remove(Call& call, u64 address, u64 stream) {
  auto freed = take(address);
  if (!freed) return;
  if (freed->watched) watch::drop({address, freed->end});
  if (freed->kind == Kind::pinned) {
    std::lock_guard held(lock);
    freed_pinned[address] = std::max(freed_pinned[address], freed->end);
  }
  if (!call.in_window) {
    auto event = [=, stack = call.stack()](Message& events) { events.add("free", stack, address, u64(0)); };
    return deferred::end(deferred::ALLOCATIONS, address, event);
  }
  if (!stream) syncs::end(call, true);
  call.queued |= stream != 0;
  call.events.add("free", call.stack(), address, stream);
  if (!call.graph) call.send();  // before another thread can be given the address
}

// The driver gives addresses back to the system, so pageable memory can lie there next.
void on_release(Run range) {
  Message events;
  {
    std::lock_guard held(lock);
    auto first = freed_pinned.lower_bound(range.start), end = freed_pinned.lower_bound(range.end);
    for (auto it = first; it != end; ++it)
      events.add("forget freed", it->first, it->second - it->first);
    freed_pinned.erase(first, end);
  }
  events.send();
}

void on_resource(Call& call, u32 id, const Sanitizer_ResourceMemoryData& data) {
  bool is_managed = data.flags & SANITIZER_MEMORY_FLAG_MANAGED;
  // The driver's own memory is not the program's, and mappings are read from their calls.
  bool programs = call.is("cuMemAlloc") || call.is("cuMemHost") ||
                  (call.is("cuIpcOpenMem") && !ipc::is_judged(call));
  switch (id) {
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC:
      if (data.flags & SANITIZER_MEMORY_FLAG_PEER || at(data.address)) break;
      if (is_managed || programs) add(call, data, is_managed ? Kind::managed : Kind::device, 0);
      else Message().add("forget freed", data.address, data.size).send();
      break;
    case SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC:
      if (at(data.address)) break;
      if (programs) add(call, data, call.is("cuMemHostReg") ? Kind::registered : Kind::pinned, 0);
      else Message().add("forget freed", data.address, data.size).send();
      break;
    case SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC:
      add(call, data, kind_in_pool(data), streams::of(call.context, data.hStream, data.stream).id);
      break;
    case SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC:
      remove(call, data.address, streams::of(call.context, data.hStream, data.stream).id);
      break;
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE:
    case SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE: {
      auto freed = at(data.address);
      bool named = call.is("cuMemFree") || call.is("cuMemHost") || call.is("cuIpcCloseMem");
      if (freed && freed->imported) break;
      if (named || (freed && freed->kind == Kind::managed)) remove(call, data.address, 0);
      break;
    }
  }
}

Kind kind_in_pool(const Sanitizer_ResourceMemoryData& data) {
  if (data.flags & SANITIZER_MEMORY_FLAG_MANAGED) return Kind::managed;
  bool host = data.flags & (SANITIZER_MEMORY_FLAG_HOST_MAPPED | SANITIZER_MEMORY_FLAG_HOST_PINNED);
  return host ? Kind::pinned : Kind::device;
}

// Something that we do not see may write it from now on.
static void share(Call& call, const Allocation& shared) {
  call.events.add("written", shared.start, shared.end - shared.start, true);
}

static void share_handle(Call& call, u64 handle) {
  for (auto& each : within(EVERYWHERE))
    if (each.mapped && each.handle == handle) share(call, each);
  std::lock_guard held(lock);
  shared_handles.insert(handle);
}

void on_export(Call& call) {
  std::string_view name = call.full_name;
  if (name == "cuMemExportToShareableHandle") {
    share_handle(call, ARGUMENT(cuMemExportToShareableHandle, 1));
  } else if (name == "cuMemImportFromShareableHandle") {
    share_handle(call, *ARGUMENT(cuMemImportFromShareableHandle, 0));
  } else if (name == "cuIpcGetMemHandle" || name == "cuMemGetHandleForAddressRange" ||
             name == "cuMemPoolExportPointer") {
    if (auto found = at(ARGUMENT(cuIpcGetMemHandle, 1))) share(call, *found);
  }
}

static bool is_on_host(CUmemLocation location) {
  return location.type > CU_MEM_LOCATION_TYPE_DEVICE && location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
}

static void on_create(Call& call) {
  CUmemLocation location = ARGUMENT(cuMemCreate, 2)->location;
  auto device = is_on_host(location) ? std::nullopt : std::optional<u64>(location.id);
  call.events.add("create handle", *ARGUMENT(cuMemCreate, 0), call.stack(), ARGUMENT(cuMemCreate, 1), device);
}

static void on_map(Call& call) {
  u64 address = ARGUMENT(cuMemMap, 0), size = ARGUMENT(cuMemMap, 1), handle = ARGUMENT(cuMemMap, 3);
  CUmemAllocationProp properties = {};
  CU(cuMemGetAllocationPropertiesFromHandle)(&properties, handle);
  bool host = is_on_host(properties.location);
  Allocation made = {address, address + size, host ? Kind::pinned : Kind::device};
  made.mapped = true, made.handle = handle, made.device = host ? -1 : properties.location.id;
  made.is_private = stacks::caller(call.stack()).nccl;
  put(made);
  call.events.add("map", call.stack(), address, size, handle, host);
  bool by_vendor = stacks::caller(call.stack()).vendor;  // NCCL lets other ranks write to it
  std::lock_guard held(lock);
  if (by_vendor || shared_handles.count(handle)) share(call, made);
}

// The CPU can touch a mapping only once it has been given access.
static void on_access(Run range) {
  for (auto each : within(range)) {
    if (each.kind != Kind::pinned || each.is_private) continue;
    each.watched = is_writable({each.start, each.end});
    put(each);
  }
}

// With SYNC_MEMOPS on its memory or its context, any copy or fill that is not asynchronous waits.
static void on_attribute(Call& call) {
  auto found = at(ARGUMENT(cuPointerSetAttribute, 2));
  if (!found || ARGUMENT(cuPointerSetAttribute, 1) != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return;
  found->syncs = *(const unsigned*)ARGUMENT(cuPointerSetAttribute, 0);
  put(*found);
  if (found->syncs) share(call, *found);  // it is set for a device such as a network card
}

bool syncs(const Call& call, std::initializer_list<u64> addresses) {
  for (u64 address : addresses)
    if (auto found = at(address); found && found->syncs) return true;
  return call.context_flags & CU_CTX_SYNC_MEMOPS;
}

void on_entry(Call& call) {
  if (call.is("cuMemFree")) poison::on_free(call);
  if ((call.is("cuMemcpy") || call.is("cuMemset")) && !call.has("Async")) {
    CU(cuCtxGetFlags)(&call.context_flags);
  }
  // The driver sets the CPU's protection, which must not be overwritten afterwards.
  if (call.name == "cuMemSetAccess" || call.name == "cuMemUnmap") {
    Run range = {ARGUMENT(cuMemUnmap, 0), ARGUMENT(cuMemUnmap, 0) + ARGUMENT(cuMemUnmap, 1)};
    if (!on_host(range).empty())
      call.name == "cuMemUnmap" ? watch::drop(range) : watch::give_up(range);
  }
}

void on_return(Call& call) {
  if (call.name == "cuMemAddressReserve") {
    call.events.add("allocate", call.stack(), "mapped", *ARGUMENT(cuMemAddressReserve, 0),
                    ARGUMENT(cuMemAddressReserve, 1), u64(0), false,
                    stacks::caller(call.stack()).nccl);
  } else if (call.name == "cuMemAddressFree") {
    call.events.add("free", call.stack(), ARGUMENT(cuMemAddressFree, 0), u64(0));
  } else if (call.name == "cuMemCreate") {
    on_create(call);
  } else if (call.name == "cuMemImportFromShareableHandle") {
    call.events.add("create handle", *ARGUMENT(cuMemCreate, 0));
  } else if (call.name == "cuMemRetainAllocationHandle") {
    call.events.add("retain handle", *ARGUMENT(cuMemRetainAllocationHandle, 0),
                    u64(ARGUMENT(cuMemRetainAllocationHandle, 1)));
  } else if (call.name == "cuMemRelease") {
    call.events.add("release handle", ARGUMENT(cuMemRelease, 0), call.stack());
    std::lock_guard held(lock);
    shared_handles.erase(ARGUMENT(cuMemRelease, 0));
  } else if (call.name == "cuMemMap") {
    on_map(call);
  } else if (call.name == "cuMemSetAccess") {
    u64 address = ARGUMENT(cuMemSetAccess, 0);
    on_access({address, address + ARGUMENT(cuMemSetAccess, 1)});
  } else if (call.name == "cuMemUnmap") {
    u64 address = ARGUMENT(cuMemUnmap, 0), size = ARGUMENT(cuMemUnmap, 1);
    call.events.add("unmap", call.stack(), address, size);
    std::lock_guard held(lock);
    known.erase(known.lower_bound(address), known.lower_bound(address + size));
  } else if (call.name == "cuPointerSetAttribute") {
    on_attribute(call);
  }
}

void on_context_end(Call& call, CUcontext context) {
  for (auto& each : within(EVERYWHERE))
    if (each.context == context) remove(call, each.start, 0);
  call.events.add("forget freed", u64(0), ~0ull);
  std::lock_guard held(lock);
  freed_pinned.clear();
}

}  // namespace memory
