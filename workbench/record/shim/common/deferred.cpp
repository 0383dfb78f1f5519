// Outside a window, what is allocated or created is only noted here. Whatever takes its place makes
// it forgotten, so this stays as small as the program's memory, however long the program runs.
#include "common.h"

namespace deferred {

struct Event {
  u64 serial;
  Timer::time_point time;
  Message message;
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

static Event now(Message&& message) { return any = true, Event{++last_serial, Timer::now(), std::move(message)}; }

void begin(Space space, Run range, Message message) {
  std::lock_guard held(lock);
  for (int inner = space; inner <= std::max(space, OWN_BLOCKS); inner++) {
    auto& own = lives[inner];
    auto first = own.lower_bound(range.start);
    if (first != own.begin() && std::prev(first)->second.end > range.start) --first;
    while (first != own.end() && first->first < range.end) first = own.erase(first);
  }
  lives[space].insert_or_assign(range.start, Life{range.end, now(std::move(message)), {}});
}

bool has(Space space, u64 start) {
  std::lock_guard held(lock);
  return lives[space].count(start);
}

void end(Space space, u64 start, Message message) {
  std::lock_guard held(lock);
  auto it = lives[space].find(start);
  if (it == lives[space].end()) ends.push_back(now(std::move(message)));
  else if (!it->second.last) it->second.last = now(std::move(message));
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
  for (auto& each : all) each.message.send_late(each.time);
  any = false;
}

}  // namespace deferred
