// What kernels have touched: collecting the runs that the drain kernel sends.
#include <condition_variable>
#include <set>

#include "shim.h"

namespace footprints {

constexpr u32 DRAIN_BLOCKS = 1024, DRAIN_THREADS = 256;

struct Measuring {
  Launch launch;
  std::map<u32, Runs> runs;
  std::map<u64, TensorMap> maps;
  Runs constants;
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

static auto& lock = *new std::mutex;
static auto& more_to_collect = *new std::condition_variable;
static auto& rings = *new std::map<CUcontext, Ring*>;
static auto& batches = *new std::map<u32, std::shared_ptr<Batch>>;  // by their first id
static auto& pinned_users = *new std::set<CUfunction>;
static u64 next_number = 1;
static std::atomic<size_t> outstanding, polling;
static std::atomic<bool> device_faulted;

static void collect_forever() {
  InShim ours;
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
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals go to its own threads
    std::thread(collect_forever).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    atexit(finish);
  });
  std::lock_guard held(lock);
  rings[context] = ring;
}

static auto remove(decltype(batches.begin()) it) {
  polling -= it->second->polls;
  outstanding--;
  return batches.erase(it);
}

void on_context_end(CUcontext context) {
  finish();
  std::lock_guard held(lock);
  rings.erase(context);
  Message events;
  for (auto it = batches.begin(); it != batches.end();) {
    if (it->second->context != context) {
      ++it;
      continue;
    }
    for (auto& [id, each] : it->second->launches) {
      events.add("measured", each.launch.number, Accesses());
      events.add("unjudged", each.launch.stack, "unfinished");
    }
    it = remove(it);
  }
  events.send();
  device_faulted = false;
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

static void report(Batch& batch, Measuring& measured, Message& events) {
  auto unjudged = [&](const char* why) { events.add("unjudged", measured.launch.stack, why); };
  Accesses accesses;
  if (measured.shares_id) {
    events.add("measured", measured.launch.number, accesses);
    return unjudged("not patched");
  }
  for (auto& [kind, runs] : measured.runs) {
    merge(runs);
    // The heap and the launch buffers pass between kernels in an order that we do not see.
    if (measured.flags & DEVICE_HEAP || measured.launch.launches_kernels) {
      auto unknown = [](Run run) { return !memory::at(run.start); };
      runs.erase(std::remove_if(runs.begin(), runs.end(), unknown), runs.end());
    }
    if (!runs.empty()) accesses.push_back({Kind(kind), std::move(runs)});
  }
  if (!measured.constants.empty()) accesses.push_back({CONSTANT, measured.constants});
  std::vector<TensorMap> loaded;
  for (auto& [slot, map] : measured.maps) loaded.push_back(map);
  if (!tensor_maps::add_bounds(accesses, measured.launch.arguments.maps, loaded)) {
    unjudged("tensor map");
  }
  if (measured.flags & TOO_MUCH) unjudged("too scattered");
  if (measured.flags & DEVICE_HEAP) unjudged("device heap");
  if (measured.launch.launches_kernels) unjudged("device launch");
  events.add("measured", measured.launch.number, accesses);
  if (std::none_of(accesses.begin(), accesses.end(), reaches_host)) return;
  pinned_users.insert(measured.launch.function);
  if (!batch.awaited) return unjudged("cpu unwatched");
  batch.accesses.insert(batch.accesses.end(), accesses.begin(), accesses.end());
}

static auto batch_of(u32 id) {
  auto it = batches.upper_bound(id);
  return it == batches.begin() || (--it)->second->end <= id ? batches.end() : it;
}

static void take(u64 address, u32 size, u32 id, u32 kind) {
  auto it = batch_of(id);
  if (it == batches.end()) return;
  Batch& batch = *it->second;
  if (kind == DRAINED) {
    Message events;
    for (auto& [_, each] : batch.launches) report(batch, each, events);
    events.send();
    batch.done = true;
    remove(it);
  } else if (auto launch = batch.launches.find(id); launch == batch.launches.end()) {
    return;
  } else if (kind == FLAGS) {
    launch->second.flags = size;
  } else if (kind == TENSOR_MAP) {
    launch->second.maps[address / MAP_WORDS][address % MAP_WORDS] = size;
  } else {
    launch->second.runs[kind].push_back({address, address + size});
  }
}

void collect() {
  if (!outstanding) return;
  std::lock_guard held(lock);
  for (auto& [_, ring] : rings) {
    if (u32 poller = __atomic_load_n(&ring->poller, __ATOMIC_RELAXED)) {
      auto it = batch_of(poller - 1);
      if (it != batches.end()) polling += !std::exchange(it->second->polls, true);
    }
    for (;;) {
      volatile Entry& entry = ring->entries[ring->tail % RING];
      u64 address = entry.address, rest = entry.rest;
      if (!address || !rest) break;
      entry.address = 0, entry.rest = 0;
      __atomic_store_n(&ring->tail, ring->tail + 1, __ATOMIC_RELEASE);
      take(address, rest >> 32, u32(rest) >> 8, rest & 255);
    }
  }
}

void drain(Call& call, std::function<bool()> patient) {
  u32 first = call.numbers.first % LAUNCHES, count = call.numbers.count();
  auto batch = std::make_shared<Batch>();
  batch->context = call.stream.context, batch->end = first + count, batch->awaited = bool(patient);
  for (auto& launch : call.launches) {
    auto [it, made] = batch->launches.try_emplace(launch.number % LAUNCHES);
    it->second.launch = launch, it->second.shares_id = !made;
    it->second.constants = constants::of(batch->context, launch.module);
  }
  {
    std::lock_guard held(lock);
    outstanding += batches.emplace(first, batch).second;
  }
  more_to_collect.notify_one();
  {
    InContext current(batch->context);
    auto tools = patching::tools(batch->context).value_or(patching::Tools());
    void* arguments[] = {&tools.table, &first, &count};
    CU(cuLaunchKernel)(tools.drain, DRAIN_BLOCKS, 1, 1, DRAIN_THREADS, 1, 1, 0, call.stream.handle,
                       arguments, nullptr);
  }
  if (!patient) return;
  wait_while([&] {
    collect();
    std::lock_guard held(lock);
    return !batch->done && !device_faulted && patient();
  });
  std::lock_guard held(lock);
  batch->awaited = false;
  call.accesses.insert(call.accesses.end(), batch->accesses.begin(), batch->accesses.end());
}

void on_device_fault() { device_faulted = true; }

// A kernel that is still running by then is left unjudged.
void finish() {
  InShim ours;
  if (!Message::connected()) return;
  wait_until(3s, [] { return collect(), !outstanding || device_faulted; });
}

}  // namespace footprints
