// Outside a window, what is allocated or created is only noted here. Whatever takes its place makes
// it forgotten, so this stays as small as the program's memory, however long the program runs.
#include "common.h"

namespace deferred {

struct Event {
  u64 serial;
  Timer::time_point time;
  Write write;
};
struct Life {
  u64 end;
  Event first;
  std::optional<Event> last;
};

static auto& lock = *new std::mutex;
static auto& lives = *new std::array<std::map<u64, Life>, SPACES>;  // by where each starts
static auto& ends = *new std::vector<Event>;                         // of what has been sent
static std::atomic<bool> any;
static u64 last_serial;

static Event now(Write& event) {
  any.store(true, std::memory_order_relaxed);
  return {++last_serial, Timer::now(), std::move(event)};
}

static void forget(std::map<u64, Life>& own, Run range) {
  auto first = own.lower_bound(range.start);
  if (first != own.begin() && std::prev(first)->second.end > range.start) --first;
  while (first != own.end() && first->first < range.end) first = own.erase(first);
}

void begin(Space space, Run range, Write event) {
  std::lock_guard held(lock);
  for (int inner = space + 1; inner <= OWN_BLOCKS; inner++) forget(lives[inner], range);
  auto& own = lives[space];
  auto it = own.find(range.start);
  if (it == own.end() || it->second.end < range.end) {  // as a rule, a loop's blocks recur
    forget(own, range);
    it = own.try_emplace(range.start).first;
  }
  it->second = {range.end, now(event), {}};
}

bool end(Space space, u64 start, Write event) {
  std::lock_guard held(lock);
  auto it = lives[space].find(start);
  if (it != lives[space].end() && !it->second.last) it->second.last = now(event);
  return it != lives[space].end();
}

void add(Write event) {
  std::lock_guard held(lock);
  ends.push_back(now(event));
}

void send() {
  if (!any) return;
  std::lock_guard held(lock);
  std::vector<Event> all = std::exchange(ends, {});
  for (auto& own : lives) {
    for (auto& [_, life] : std::exchange(own, {})) {
      all.push_back(std::move(life.first));
      if (life.last) all.push_back(std::move(*life.last));
    }
  }
  std::sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.serial < b.serial; });
  for (auto& each : all) {
    Message message;
    each.write(message);
    message.send_late(each.time);
  }
  any = false;
}

}  // namespace deferred
