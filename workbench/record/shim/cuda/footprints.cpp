// What kernels have touched: collecting the runs that the drain kernel sends.
#include <condition_variable>
#include <set>

#include "shim.h"

namespace footprints {

constexpr u32 DRAIN_BLOCKS = 1024, DRAIN_THREADS = 256;

struct Measuring {
  Launch launch;
  std::map<u32, Footprint> footprints;
  std::map<u64, TensorMap> maps;
  u32 flags = 0;
  bool shares_id = false;
};

// The launches of one call.
struct Batch {
  CUcontext context;
  u32 end;  // of its ids
  std::map<u32, Measuring> launches;
  bool awaited, done = false, polls = false;
  Accesses accesses;  // if it is awaited
};

// Collecting can take milliseconds, so launches need only the second lock, which is for the tables.
static auto& collecting = *new std::mutex;
static auto& lock = *new std::mutex;
static auto& more_to_collect = *new std::condition_variable;
static auto& rings = *new std::map<CUcontext, Ring*>;
static auto& batches = *new std::map<u32, std::shared_ptr<Batch>>;  // by their first id
static auto& pinned_users = *new std::set<CUfunction>;
static u64 next_number = 1;
static std::atomic<size_t> outstanding, polling;

static void collect_forever() {
  for (;;) {
    collect();
    std::this_thread::sleep_for(500us);
    std::unique_lock held(lock);
    more_to_collect.wait(held, [] { return outstanding > 0; });
  }
}

void add_ring(CUcontext context, Ring* ring) {
  static std::once_flag once;
  std::call_once(once, [] {
    start_thread(collect_forever);
    atexit([] { finish(!current_call); });
  });
  std::lock_guard held(collecting);
  rings[context] = ring;
}

static auto remove(decltype(batches.begin()) it) {
  polling -= it->second->polls;
  outstanding--;
  return batches.erase(it);
}

template <class Chosen> static std::vector<Launch> abandon_if(Chosen chosen) {
  std::scoped_lock held(collecting, lock);
  std::vector<Launch> launches;
  for (auto it = batches.begin(); it != batches.end();) {
    if (!chosen(*it->second)) {
      ++it;
      continue;
    }
    for (auto& [id, each] : it->second->launches) launches.push_back(each.launch);
    it->second->done = true;
    it = remove(it);
  }
  return launches;
}

std::vector<Launch> abandon(CUcontext context) {
  return abandon_if([&](auto& batch) { return batch.context == context; });
}

static void note(Message& events, const Launch& launch, const Accesses& accesses, bool watched,
                 bool partial) {
  events.note("measured", launch.number, accesses, watched, u64(0), false, partial,
              launch.traits.loads_first, launch.traits.exchanges);
}

static void leave_unjudged(const std::vector<Launch>& launches, const char* reason) {
  Message events;
  for (auto& launch : launches) {
    note(events, launch, {}, false, true);
    events.add("unjudged", launch.stack, reason);
  }
  events.send();
}

void on_context_end(CUcontext context) {
  if (!current_call) finish(false);  // a call has done that on entry
  leave_unjudged(abandon(context), "unfinished");
  std::lock_guard held(collecting);
  rings.erase(context);
}

Numbers reserve(size_t launches) {
  Numbers made;
  // The grid ids of a graph's kernels lie in a row, with gaps for the driver's own kernels.
  while (launches > 1 && made.count() < 2 * launches) made.bits++;
  std::lock_guard held(lock);
  for (size_t tries = 0; made.count() < LAUNCHES && tries <= batches.size() + 1; tries++) {
    u32 first = next_number % LAUNCHES;
    auto after = batches.lower_bound(first + made.count());
    u32 used = after == batches.begin() ? 0 : std::prev(after)->second->end;
    if (first + made.count() > LAUNCHES) {
      next_number += LAUNCHES - first;
    } else if (used > first) {  // by a kernel from long ago that still runs
      next_number += used - first;
    } else {
      made.first = std::exchange(next_number, next_number + made.count());
      break;
    }
  }
  return made;
}

bool touches_pinned(CUfunction function) {
  std::lock_guard held(lock);
  return pinned_users.count(function);
}

bool any_polling() { return polling; }

static bool reaches_host(const Access& access) {
  auto shared = memory::on_host({access.runs.front().start, access.runs.back().end});
  return std::any_of(shared.begin(), shared.end(),
                     [&](auto& each) { return meets(access.runs, {each.start, each.end}); });
}

// An atomic with the scope of a device is not atomic with another GPU's.
static bool is_foreign_atomic(const Access& access, CUdevice device) {
  if (access.kind != ATOMIC && access.kind != REDUCTION) return false;
  auto all = patching::all_tools();
  if (std::all_of(all.begin(), all.end(), [&](auto& each) { return each.second.device == device; }))
    return false;
  auto touched = memory::within({access.runs.front().start, access.runs.back().end});
  return std::any_of(touched.begin(), touched.end(), [&](auto& each) {
    return each.device != device && !each.is_private && meets(access.runs, {each.start, each.end});
  });
}

static void keep_known(Accesses& accesses) {
  for (auto& each : accesses) {
    Runs& runs = each.runs;
    each.groups.clear();
    auto unknown = [](Run run) { return !memory::at(run.start); };
    runs.erase(std::remove_if(runs.begin(), runs.end(), unknown), runs.end());
  }
  auto empty = [](auto& each) { return each.runs.empty(); };
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), empty), accesses.end());
}

static void report(Batch& batch, Measuring& measured, Message& events) {
  auto unjudged = [&](const char* why) { events.add("unjudged", measured.launch.stack, why); };
  Accesses accesses;
  if (measured.shares_id) {
    note(events, measured.launch, {}, false, true);
    return unjudged("not patched");
  }
  // The heap and the launch buffers pass between kernels in an order that we do not see.
  bool has_own_memory = measured.flags & DEVICE_HEAP || measured.launch.launches_kernels;
  auto may_pack = [&](Run page) { return !has_own_memory && memory::on_host(page).empty(); };
  bool whole = !(measured.flags & TOO_MUCH);
  for (auto& [kind, footprint] : measured.footprints) {
    bool reduces = kind == ATOMIC && !measured.launch.traits.reads_atomics;
    whole &= footprint.list(reduces ? REDUCTION : Kind(kind), may_pack, accesses);
  }
  if (has_own_memory) keep_known(accesses);
  if (Runs constants = modules::constants(measured.launch.module); !constants.empty()) {
    accesses.push_back({CONSTANT, constants});
  }
  std::vector<TensorMap> loaded;
  for (auto& [slot, map] : measured.maps) loaded.push_back(map);
  bool bounded = tensor_maps::add_bounds(accesses, measured.launch, loaded);
  if (!bounded) unjudged("tensor map");
  auto foreign = [&](auto& each) { return is_foreign_atomic(each, measured.launch.device); };
  if (std::any_of(accesses.begin(), accesses.end(), foreign)) unjudged("atomic scope");
  if (!whole) unjudged("too scattered");
  if (measured.flags & DEVICE_HEAP) unjudged("device heap");
  if (measured.launch.launches_kernels) unjudged("device launch");
  bool on_host = std::any_of(accesses.begin(), accesses.end(), reaches_host);
  auto signals = [](auto& each) { return each.kind == ATOMIC_STORE || each.kind == SYSTEM_ATOMIC; };
  // Another thread could read a flag before its page is protected.
  bool watched = on_host && batch.awaited &&
                 std::any_of(accesses.begin(), accesses.end(), signals) && !has_other_threads();
  if (!bounded && measured.launch.traits.stores_through_maps) accesses.push_back({MAY_WRITE, {}});
  bool partial = !bounded || !whole || measured.launch.launches_kernels;
  note(events, measured.launch, accesses, watched, partial);
  if (!on_host) return;
  {
    std::lock_guard held(lock);
    pinned_users.insert(measured.launch.function);
  }
  if (!batch.awaited) return unjudged("cpu unwatched");
  batch.accesses.insert(batch.accesses.end(), accesses.begin(), accesses.end());
}

static auto batch_of(u32 id) {
  std::lock_guard held(lock);
  auto it = batches.upper_bound(id);
  return it == batches.begin() || (--it)->second->end <= id ? batches.end() : it;
}

static void finish_batch(decltype(batches.begin()) it) {
  Message events;
  for (auto& [_, each] : it->second->launches) report(*it->second, each, events);
  events.send();
  it->second->done = true;
  std::lock_guard held(lock);
  remove(it);
}

// Entries come by the million, and nearly all are of the same launch as the one before.
static void take(u64 address, u32 size, u32 id, u32 kind, Measuring*& latest) {
  if (!latest || latest->launch.number % LAUNCHES != id || kind == DRAINED) {
    auto it = batch_of(id);
    latest = nullptr;
    if (it == batches.end()) return;
    if (kind == DRAINED) return finish_batch(it);
    auto launch = it->second->launches.find(id);
    if (launch == it->second->launches.end()) return;
    latest = &launch->second;
  }
  if (kind == FLAGS) latest->flags = size;
  else if (kind == TENSOR_MAP) latest->maps[address / MAP_WORDS][address % MAP_WORDS] = size;
  else if (kind < KINDS) latest->footprints[kind].add({address, address + size});
  else latest->footprints[kind % KINDS].add(address & -32, kind / KINDS - 1, size, 1 + address % 32);
}

void collect() {
  if (!outstanding) return;
  std::lock_guard held(collecting);
  for (auto& [_, ring] : rings) {
    if (u32 poller = __atomic_load_n(&ring->poller, __ATOMIC_RELAXED)) {
      auto it = batch_of(poller - 1);
      if (it != batches.end()) polling += !std::exchange(it->second->polls, true);
    }
    for (Measuring* latest = nullptr;;) {
      volatile Entry& entry = ring->entries[ring->tail % RING];
      u64 address = entry.address, rest = entry.rest;
      if (!address || !rest) break;
      entry.address = 0, entry.rest = 0;
      __atomic_store_n(&ring->tail, ring->tail + 1, __ATOMIC_RELEASE);
      take(address, rest >> 32, u32(rest) >> 8, rest & 255, latest);
    }
  }
}

void drain(Call& call, std::function<bool()> patient) {
  u32 first = call.numbers.first % LAUNCHES, count = call.numbers.count();
  auto batch = std::make_shared<Batch>();
  batch->context = call.stream.context, batch->end = first + count, batch->awaited = bool(patient);
  for (auto& launch : std::exchange(call.launches, {})) {
    auto [it, made] = batch->launches.try_emplace(launch.number % LAUNCHES);
    it->second.launch = launch, it->second.shares_id = !made;
  }
  {
    std::lock_guard held(lock);
    outstanding += batches.emplace(first, batch).second;
  }
  more_to_collect.notify_one();
  {
    InContext current(call.stream.current);
    auto tools = patching::tools(batch->context).value_or(patching::Tools());
    void* arguments[] = {&tools.table, &first, &count};
    CUresult result = CU(cuLaunchKernel)(tools.drain, DRAIN_BLOCKS, 1, 1, DRAIN_THREADS, 1, 1, 0,
                                         call.stream.handle, arguments, nullptr);
    if (result && !kernel_faults::is_fault(result)) {
      leave_unjudged(abandon_if([&](auto& each) { return &each == batch.get(); }), "not patched");
    }
  }
  if (!patient) return;
  wait_while([&] {
    collect();
    std::lock_guard held(collecting);
    return !batch->done && !kernel_faults::happened() && patient();
  });
  std::lock_guard held(collecting);
  batch->awaited = false;
  call.accesses.insert(call.accesses.end(), batch->accesses.begin(), batch->accesses.end());
}

// A kernel that is still running by then is left unjudged.
void finish(bool may_call_driver) {
  InShim ours;
  if (!Message::connected()) return;
  Message::flush();
  wait_until(3s, [&] {
    collect();
    if (outstanding && may_call_driver) kernel_faults::look();
    return !outstanding || kernel_faults::happened();
  });
}

}  // namespace footprints
