// Vector clocks that count only work on watched memory. They decide when a page is given back
// to the CPU, and never whether something is a race: that is the checker's job.
#include "shim.h"

namespace order {

struct Queue {
  u64 device;
  Kind kind;
  Clock clock;
};

static auto& lock = *new std::mutex;
static auto& queues = *new std::unordered_map<u64, Queue>;
static auto& legacy = *new std::map<u64, u64>;      // of each device
static auto& unjoined = *new std::map<u64, Clock>;  // its blocking streams' work
static auto& events = *new std::unordered_map<u64, Clock>;
struct Marked {
  u64 device, tick, waited;
};
static auto& marked = *new std::map<u64, Marked>;  // streams with work that is not waited for
static u64 last_tick;

static void join(Clock& into, const Clock& from) {
  for (auto [stream, tick] : from) into[stream] = std::max(into[stream], tick);
  for (auto it = into.begin(); it != into.end();) {
    auto live = marked.find(it->first);
    it = live == marked.end() || it->second <= live->second.waited ? into.erase(it) : ++it;
  }
}

static Clock& advance(u64 stream, const Clock& after) {
  auto& [device, kind, clock] = queues[stream];
  join(clock, after);
  if (kind == Kind::legacy) join(clock, unjoined[device]);
  if (kind == Kind::blocking) {
    if (legacy.count(device)) join(clock, queues[legacy[device]].clock);
    join(unjoined[device], clock);
  }
  return clock;
}

void create(u64 stream, u64 device, Kind kind) {
  std::lock_guard held(lock);
  queues[stream] = {device, kind, {}};
  if (kind == Kind::legacy) legacy[device] = stream;
}

void destroy(u64 stream) {
  std::lock_guard held(lock);
  queues.erase(stream);
}

void enqueue(u64 stream) {
  std::lock_guard held(lock);
  advance(stream, {});
}

u64 mark(u64 stream) {
  std::lock_guard held(lock);
  marked[stream] = {queues[stream].device, ++last_tick, marked[stream].waited};
  advance(stream, {{stream, last_tick}});
  return last_tick;
}

void record(u64 event, u64 stream) {
  std::lock_guard held(lock);
  events[event] = advance(stream, {});
}

void wait(u64 stream, u64 event) {
  std::lock_guard held(lock);
  advance(stream, events[event]);
}

void forget(u64 event) {
  std::lock_guard held(lock);
  events.erase(event);
}

Clock in_stream(u64 stream) {
  std::lock_guard held(lock);
  return queues[stream].kind == Kind::legacy ? advance(stream, {}) : queues[stream].clock;
}

Clock in_event(u64 event) {
  std::lock_guard held(lock);
  auto it = events.find(event);
  return it == events.end() ? Clock() : it->second;
}

Clock in_device(u64 device) {
  std::lock_guard held(lock);
  Clock all;
  for (auto& [stream, each] : marked)
    if (each.device == device) all[stream] = each.tick;
  return all;
}

void waited(const Clock& past) {
  Clock clock;
  {
    std::lock_guard held(lock);
    join(clock, past);
    for (auto [stream, tick] : clock) {
      if ((marked[stream].waited = tick) >= marked[stream].tick) marked.erase(stream);
    }
  }
  if (!clock.empty()) watch::waited(clock);
}

}  // namespace order
