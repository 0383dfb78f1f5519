// Allocations and mappings.
#include "shim.h"

namespace memory {

struct Known {
  u64 end;
  Kind kind;
  CUcontext context;
  bool pooled;
};

static auto& lock = *new std::mutex;
static auto& known = *new std::map<u64, Known>;
static std::atomic<size_t> managed;

std::optional<Allocation> at(u64 address) {
  std::lock_guard held(lock);
  auto it = known.upper_bound(address);
  if (it == known.begin() || (--it)->second.end <= address) return {};
  return Allocation{it->first, it->second.end, it->second.kind};
}

std::vector<Allocation> on_host(Run within) {
  std::lock_guard held(lock);
  std::vector<Allocation> found;
  auto it = known.upper_bound(within.start);
  if (it != known.begin()) --it;
  for (; it != known.end() && it->first < within.end; ++it) {
    auto& [start, each] = *it;
    if (each.kind != Kind::device && each.end > within.start) {
      found.push_back({start, each.end, each.kind});
    }
  }
  return found;
}

bool any_managed() { return managed; }

static std::optional<Known> take(u64 address) {
  std::lock_guard held(lock);
  auto taken = known.extract(address);
  if (!taken) return {};
  managed -= taken.mapped().kind == Kind::managed;
  return taken.mapped();
}

static void put(u64 address, Known made) {
  take(address);
  std::lock_guard held(lock);
  known[address] = made;
  managed += made.kind == Kind::managed;
}

void add(Call& call, const Sanitizer_ResourceMemoryData& data, Kind kind, u64 stream) {
  put(data.address, {data.address + data.size, kind, stream ? nullptr : data.context, stream != 0});
  const char* word = kind == Kind::device ? "device" : kind == Kind::managed ? "managed" : "pinned";
  call.events.add("allocate", call.stack(), word, data.address, data.size, stream);
}

void remove(Call& call, u64 address, u64 stream) {
  auto freed = take(address);
  if (!freed) return;
  if (freed->kind != Kind::device) watch::drop({address, freed->end});
  bool waits = call.name == "cuMemFree" || call.name == "cuMemFreeHost" ||
               call.name == "cuMemHostUnregister";
  if (waits && !freed->pooled) {
    streams::sync_device(call, freed->context ? freed->context : call.context);
    if (call.context) streams::sync_device(call, call.context);
  }
  call.events.add("free", call.stack(), address, stream);
  if (!call.graph) call.events.send();  // before another thread can be given the address
}

void on_resource(Call& call, u32 id, const Sanitizer_ResourceMemoryData& data) {
  bool is_managed = data.flags & SANITIZER_MEMORY_FLAG_MANAGED;
  // The driver's own memory is not the program's, and mappings are read from their calls.
  bool programs = call.is("cuMemAlloc") || call.is("cuMemHost") || call.is("cuIpcOpenMem");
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
    case SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC: {
      bool on_device = !(data.flags & SANITIZER_MEMORY_FLAG_HOST_PINNED);
      Kind kind = is_managed ? Kind::managed : on_device ? Kind::device : Kind::pinned;
      add(call, data, kind, streams::of(call.context, data.hStream, data.stream).id);
      break;
    }
    case SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC:
      remove(call, data.address, streams::of(call.context, data.hStream, data.stream).id);
      break;
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE:
    case SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE: {
      auto freed = at(data.address);
      bool named = call.is("cuMemFree") || call.is("cuMemHost") || call.is("cuIpcCloseMem");
      if (named || (freed && freed->kind == Kind::managed)) remove(call, data.address, 0);
      break;
    }
  }
}

void on_return(Call& call) {
  if (call.name == "cuMemAddressReserve") {
    call.events.add("allocate", call.stack(), "mapped", *ARGUMENT(cuMemAddressReserve, 0),
                    ARGUMENT(cuMemAddressReserve, 1), u64(0));
  } else if (call.name == "cuMemAddressFree") {
    call.events.add("free", call.stack(), ARGUMENT(cuMemAddressFree, 0), u64(0));
  } else if (call.name == "cuMemCreate" || call.name == "cuMemImportFromShareableHandle") {
    call.events.add("create handle", *ARGUMENT(cuMemCreate, 0));
  } else if (call.name == "cuMemRetainAllocationHandle") {
    call.events.add("retain handle", *ARGUMENT(cuMemRetainAllocationHandle, 0),
                    u64(ARGUMENT(cuMemRetainAllocationHandle, 1)));
  } else if (call.name == "cuMemRelease") {
    call.events.add("release handle", ARGUMENT(cuMemRelease, 0));
  } else if (call.name == "cuMemMap") {
    u64 address = ARGUMENT(cuMemMap, 0), size = ARGUMENT(cuMemMap, 1);
    put(address, {address + size, Kind::device, nullptr, false});
    call.events.add("map", call.stack(), address, size, ARGUMENT(cuMemMap, 3));
  } else if (call.name == "cuMemUnmap") {
    u64 address = ARGUMENT(cuMemUnmap, 0), size = ARGUMENT(cuMemUnmap, 1);
    call.events.add("unmap", call.stack(), address, size);
    std::lock_guard held(lock);
    known.erase(known.lower_bound(address), known.lower_bound(address + size));
  }
}

void on_context_end(Call& call, CUcontext context) {
  std::vector<u64> owned;
  {
    std::lock_guard held(lock);
    for (auto& [address, each] : known)
      if (each.context == context) owned.push_back(address);
  }
  for (u64 address : owned) remove(call, address, 0);
  call.events.add("forget freed", u64(0), ~0ull);
}

}  // namespace memory
