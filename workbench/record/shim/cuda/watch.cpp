// The pages of work that the host has not waited for are protected, so that the CPU faults.
#include <pthread.h>
#include <sys/mman.h>

#include <list>

#include "shim.h"

namespace watch {

constexpr size_t MOST_PENDING = 1024, MOST_CLASHES = 64;

struct Pending {  // within one allocation
  u64 stream, tick;
  u32 stack;
  bool writes, managed;
  Runs runs, pages;
  bool suspended = false;  // until the next call returns
  bool freed = false;
  std::vector<u32> clashes = {};  // the stack of each access by the CPU that has met it

  Run span() const { return {pages.front().start, pages.back().end}; }
};

static auto& lock = *new std::recursive_mutex;
static auto& pending = *new std::list<Pending>;
static auto& opened = *new std::multimap<pthread_t, Run>;  // pages that each thread has opened
static std::atomic<bool> any_suspended;
static auto& avoided = *new Runs;  // pages that must never be protected
static auto& latest_polled = *new order::Clock;
static std::atomic<bool> any_pending, any_escaped;
static int managed_users;
static bool refused;  // as for a part of a huge page

static void set(Run pages, Run within, int protection) {
  auto [start, end] = common(pages, within);
  refused |= start < end && mprotect((void*)start, end - start, protection);
}

// Gives these pages the protection that they should have now.
static void refresh(Run range) {
  set(range, range, PROT_READ | PROT_WRITE);
  for (bool writes : {false, true}) {
    Runs pages;
    for (auto& each : pending) {
      bool open = each.suspended || (each.managed && managed_users);
      if (open || each.writes != writes || !meets(each.pages, range)) continue;
      pages.insert(pages.end(), each.pages.begin(), each.pages.end());
    }
    merge(pages);
    for (Run run : pages) set(run, range, writes ? PROT_NONE : PROT_READ);
  }
  for (auto& [thread, buffer] : opened) set(buffer, range, PROT_READ | PROT_WRITE);
}

enum Change { NONE, REFRESH, DROP };

template <class Choose> static void update(Choose choose) {
  std::lock_guard held(lock);
  Runs changed;
  for (auto it = pending.begin(); it != pending.end();) {
    Change change = choose(*it);
    if (change != NONE) changed.push_back(it->span());
    it = change == DROP ? pending.erase(it) : std::next(it);
  }
  any_pending = !pending.empty();
  merge(changed);
  for (Run range : changed) refresh(range);
}

static Change give_up(const Pending& each) {
  Message().add("unjudged", each.stack, "cpu unwatched").send();
  return DROP;
}

static void protect(Pending made) {
  std::lock_guard held(lock);
  if (std::any_of(made.pages.begin(), made.pages.end(),
                  [](Run run) { return meets(avoided, run); })) {
    return void(give_up(made));
  }
  faults::take_signals();
  auto same = [](Run a, Run b) { return a.start == b.start && a.end == b.end; };
  pending.remove_if([&](auto& each) {
    return each.stream == made.stream && each.writes == made.writes &&
           std::equal(each.runs.begin(), each.runs.end(), made.runs.begin(), made.runs.end(), same);
  });
  pending.push_back(std::move(made));
  Pending *newest = &pending.back(),
          *oldest = pending.size() > MOST_PENDING ? &pending.front() : nullptr;
  update([&](auto& each) {
    return &each == oldest ? give_up(each) : &each == newest ? REFRESH : NONE;
  });
  if (std::exchange(refused, false))
    update([&](auto& each) { return &each == newest ? give_up(each) : NONE; });
}

void add(u64 stream, u32 stack, const Accesses& accesses) {
  u64 tick = 0;
  bool whole = true;
  for (auto& access : accesses) {
    if (access.runs.empty()) continue;
    for (auto& shared : memory::on_host({access.runs.front().start, access.runs.back().end})) {
      // Registered memory shares its first and last page with whatever else the program has there.
      Run own = shared.kind == memory::Kind::registered
                    ? Run{(shared.start + PAGE - 1) & -PAGE, shared.end & -PAGE}
                    : Run{shared.start, shared.end};
      Pending made = {stream, 0, stack, access.writes(), shared.kind == memory::Kind::managed,
                      {},     {}};
      for (Run run : access.runs) {
        if (run.end <= shared.start || shared.end <= run.start) continue;
        Run part = common(run, own);
        whole &= faults::handled() && part.start == std::max(run.start, shared.start) &&
                 part.end == std::min(run.end, shared.end);
        if (part.start < part.end) made.runs.push_back(part), made.pages.push_back(pages_of(part));
      }
      if (made.runs.empty() || !faults::handled()) continue;
      merge(made.pages);
      made.tick = tick = tick ? tick : order::mark(stream);
      protect(std::move(made));
    }
  }
  if (!whole)
    Message().add("unjudged", stack, faults::handled() ? "shared page" : "cpu unwatched").send();
}

void waited(const std::map<u64, u64>& ticks) {
  if (any_escaped.exchange(false)) give_up(EVERYWHERE);
  update([&](auto& each) {
    auto tick = ticks.find(each.stream);
    return tick != ticks.end() && each.tick <= tick->second ? DROP : NONE;
  });
}

void polled(const order::Clock& ticks) {
  std::lock_guard held(lock);
  for (auto [stream, tick] : ticks) latest_polled[stream] = std::max(latest_polled[stream], tick);
  update([](auto& each) { return each.freed && each.tick <= latest_polled[each.stream] ? DROP : NONE; });
  if (pending.empty()) latest_polled.clear();
}

void freed(Run block) {
  std::lock_guard held(lock);
  for (auto& each : pending) each.freed |= meets(each.runs, block);
  polled({});
}

void drop(Run freed) {
  std::lock_guard held(lock);
  update([&](auto& each) { return meets(each.runs, freed) ? DROP : NONE; });
  auto inside = [&](Run run) { return freed.start <= run.start && run.end <= freed.end; };
  avoided.erase(std::remove_if(avoided.begin(), avoided.end(), inside), avoided.end());
}

static void count_managed_users(int more) {
  std::lock_guard held(lock);
  bool was_open = managed_users;
  managed_users += more;
  if (was_open != bool(managed_users))
    update([](auto& each) { return each.managed ? REFRESH : NONE; });
}

void open_managed() { count_managed_users(1); }
void close_managed() { count_managed_users(-1); }

void resume() {
  if (any_escaped.exchange(false)) give_up(EVERYWHERE);
  if (!any_suspended.exchange(false)) return;
  update([](auto& each) { return std::exchange(each.suspended, false) ? REFRESH : NONE; });
}

static Change suspend(Pending& each) {
  any_suspended = each.suspended = true;
  return REFRESH;
}

static bool clashes(const Pending& each, Run bytes, bool writes) {
  return !each.suspended && (writes || each.writes) && meets(each.runs, bytes);
}

template <class Test> static bool any_is(Test test) {
  std::lock_guard held(lock);
  return std::any_of(pending.begin(), pending.end(), test);
}

bool protects(Run pages) {
  return any_is([&](auto& each) { return meets(each.pages, pages); });
}

bool races(Run bytes, bool writes) {
  return any_is([&](auto& each) { return clashes(each, bytes, writes); });
}

bool is_news(Run bytes, bool writes, std::optional<u32> stack) {
  return any_is([&](auto& each) {
    auto& seen = each.clashes;
    bool known = stack ? std::count(seen.begin(), seen.end(), *stack) : !seen.empty();
    return !known && clashes(each, bytes, writes);
  });
}

// The first access may turn out to be suppressed, so some more are watched.
void met(Run bytes, bool writes, std::optional<u32> stack) {
  update([&](auto& each) {
    if (!clashes(each, bytes, writes)) return NONE;
    if (!stack && each.clashes.empty()) return NONE;
    each.clashes.push_back(stack.value_or(each.clashes.empty() ? 0 : each.clashes.back()));
    if (each.clashes.size() < MOST_CLASHES) return NONE;
    Message().add("unwatched", each.clashes.back()).send();
    return DROP;
  });
}

void suspend(Run bytes, bool writes) {
  update([&](auto& each) { return clashes(each, bytes, writes) ? suspend(each) : NONE; });
}

void suspend(Run pages) {
  update([&](auto& each) { return meets(each.pages, pages) ? suspend(each) : NONE; });
}

void give_up(Run pages) {
  update([&](auto& each) { return meets(each.pages, pages) ? give_up(each) : NONE; });
}

void avoid(Run pages) {
  std::lock_guard held(lock);
  give_up(pages);
  avoided.push_back(pages);
  merge(avoided);
}

bool any() { return any_pending; }

void escape(Run pages) {
  any_escaped = true;
  mprotect((void*)pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE);
}

void open(Run pages) {
  std::lock_guard held(lock);
  opened.insert({pthread_self(), pages});
  for (auto& each : pending) set(pages, each.span(), PROT_READ | PROT_WRITE);
}

void close() {
  std::lock_guard held(lock);
  while (auto done = opened.extract(pthread_self())) {
    Runs parts;
    for (auto& each : pending) parts.push_back(common(done.mapped(), each.span()));
    merge(parts);
    for (Run part : parts) refresh(part);
  }
}

// A forked child cannot use CUDA, and gets all its pages back.
void start() {
  pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); },
                 [] {
                   new (&lock) std::recursive_mutex;
                   update([](auto&) { return DROP; });
                 });
}

}  // namespace watch
