// Outside a window, what is allocated or created is only noted here. Whatever takes its place makes
// it forgotten, so this stays as small as the program's memory, however long the program runs.
#include "common.h"

namespace deferred {

// The tables are cold at each allocation, and a look at them would cost more than all the rest.
constexpr size_t BATCH = 512;

struct Event {
  u64 serial;
  Timer::time_point time;
  Write write;
};
struct Note {
  Space space;
  Run range;  // empty for an end
  Event event;
};
struct Life {
  u64 end;
  Event first;
  std::optional<Event> last;
};

static auto& lock = *new std::mutex;
static auto& notes = *new std::vector<Note>;
static auto& lives = *new std::array<std::map<u64, Life>, SPACES>;  // by where each starts
static auto& ends = *new std::vector<Event>;                         // of what has been sent
static std::atomic<bool> any;
static u64 last_serial;

static void forget(std::map<u64, Life>& own, Run range) {
  auto first = own.lower_bound(range.start);
  if (first != own.begin() && std::prev(first)->second.end > range.start) --first;
  while (first != own.end() && first->first < range.end) first = own.erase(first);
}

static void enter(const Note& note) {
  auto& [space, range, event] = note;
  auto& own = lives[space];
  auto it = own.find(range.start);
  if (range.start == range.end) {
    if (it == own.end()) ends.push_back(event);
    else if (!it->second.last) it->second.last = event;
    return;
  }
  for (int inner = space + 1; inner <= OWN_BLOCKS; inner++) forget(lives[inner], range);
  if (it == own.end() || it->second.end < range.end) {  // as a rule, a loop's blocks recur
    forget(own, range);
    it = own.try_emplace(range.start).first;
  }
  it->second = {range.end, event, {}};
}

static void enter_notes() {
  std::for_each(notes.begin(), notes.end(), enter);
  notes.clear();
}

static void note(Space space, Run range, const Write& event) {
  std::lock_guard held(lock);
  any.store(true, std::memory_order_relaxed);
  notes.push_back({space, range, {++last_serial, Timer::now(), event}});
  if (notes.size() >= BATCH) enter_notes();
}

void begin(Space space, u64 start, u64 size, const Write& event) { note(space, {start, start + (size ?: 1)}, event); }
void end(Space space, u64 start, const Write& event) { note(space, {start, start}, event); }

void send() {
  if (!any) return;
  std::lock_guard held(lock);
  enter_notes();
  std::vector<Event> all = std::exchange(ends, {});
  for (auto& own : lives) {
    for (auto& [_, life] : std::exchange(own, {})) {
      all.push_back(life.first);
      if (life.last) all.push_back(*life.last);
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
