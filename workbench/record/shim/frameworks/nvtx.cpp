// The program's open NVTX ranges. Each library that uses NVTX loads the shim for them, which may
// be long before the driver does.
#include "common.h"

namespace nvtx {

// NVTX promises to keep these layouts and numbers.
struct Attributes {
  char others[32];
  enum : int { ASCII = 1, WIDE, REGISTERED } type;
  const void* message;
};
struct Callbacks {
  size_t size;
  int (*functions)(int module, void**** table, unsigned* last);
};
constexpr int CALLBACKS = 1, CORE = 1, DOMAINS = 5;

struct Range {
  u64 id;  // counts up, in the order of opening
  const void* domain;
  std::string name;
};

struct Pushed {  // by one thread. It is never freed, since another may have borrowed it
  std::vector<Range> ranges;
  std::map<const void*, int> depths;  // of each domain
  std::atomic<u64> changes = 0;
};

constexpr size_t MOST_NAMED = 64, LONGEST = 256;
static auto& lock = *new std::mutex;
static auto& started = *new std::map<u64, std::string>;  // these are open for all threads
static auto& interned = *new std::set<std::string>;
static std::atomic<u64> last_id, changes;  // of the started ones
static thread_local Pushed* pushed;
static std::atomic<Pushed*> lent;

static std::string text(const char* name) { return name ? std::string(name, strnlen(name, LONGEST)) : ""; }

static std::string text(const wchar_t* name) {
  std::string bytes;
  for (; name && *name && bytes.size() < LONGEST; name++) append_utf8(bytes, *name);
  return bytes;
}

static std::string text(const Attributes* given) {
  if (!given || given->type < Attributes::ASCII || given->type > Attributes::REGISTERED) return "";
  bool wide = given->type == Attributes::WIDE;
  return wide ? text((const wchar_t*)given->message) : text((const char*)given->message);
}

// A domain's handle, and a registered string's, is its text.
template <class Name> static const void* intern(Name name) {
  std::string own = text(name);
  std::lock_guard held(lock);
  return interned.insert(own).first->c_str();
}

template <class Name> static int push(const void* domain, Name name) {
  std::string own = text(name);
  capture_range::on_range(own, 1);
  if (!pushed) pushed = new Pushed;
  std::lock_guard held(lock);
  pushed->ranges.push_back({++last_id, domain, std::move(own)});
  pushed->changes++;
  return pushed->depths[domain]++;
}

static int pop(const void* domain) {
  if (!pushed || !pushed->depths[domain]) return -1;
  auto& ranges = pushed->ranges;
  auto own = std::find_if(ranges.rbegin(), ranges.rend(), [&](auto& each) { return each.domain == domain; });
  capture_range::on_range(own->name, -1);
  std::lock_guard held(lock);
  ranges.erase(own.base() - 1);
  pushed->changes++;
  return --pushed->depths[domain];
}

template <class Name> static u64 start(const void*, Name name) {
  std::string own = text(name);
  capture_range::on_range(own, 1);
  std::lock_guard held(lock);
  changes++;
  return started.emplace(++last_id, own).first->first;
}

static void end(const void*, u64 id) {
  std::unique_lock held(lock);
  auto gone = started.extract(id);
  changes += bool(gone);
  held.unlock();
  if (gone) capture_range::on_range(gone.mapped(), -1);
}

void lend() { lent = pushed; }

std::optional<std::vector<std::string>> news() {
  static thread_local std::array<u64, 4> known;
  Pushed* borrowed = stacks::borrows() ? lent.load() : nullptr;
  auto changes_of = [](Pushed* each) { return each ? each->changes.load() : 0; };
  std::array<u64, 4> now = {changes, changes_of(pushed), u64(borrowed), changes_of(borrowed)};
  if (std::exchange(known, now) == now) return {};
  // A program that forgets to close its ranges must not slow down, so only the latest are named.
  std::map<u64, std::string> open;
  std::lock_guard held(lock);
  for (Pushed* each : {pushed, borrowed}) {
    for (size_t n = each ? each->ranges.size() : 0; n-- && open.size() < MOST_NAMED;)
      open[each->ranges[n].id] = each->ranges[n].name;
  }
  auto first = started.rbegin();
  open.insert(first, std::next(first, std::min(started.size(), MOST_NAMED)));
  std::vector<std::string> names;
  for (auto& [_, name] : open) names.push_back(name);
  return names;
}

template <auto function, class... Given> static auto in_no_domain(Given... given) {
  return function(nullptr, given...);
}

template <class Name> static const void* intern_in(const void*, Name name) { return intern(name); }

}  // namespace nvtx

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    const nvtx::Callbacks* (*exported)(u32)) {
  using namespace nvtx;
  static std::once_flag once;  // a child goes on marking ranges
  std::call_once(once, [] { pthread_atfork([] { nvtx::lock.lock(); }, [] { nvtx::lock.unlock(); }, [] { nvtx::lock.unlock(); }); });
  using Ex = const Attributes*;
  using A = const char*;
  using W = const wchar_t*;
  auto fill = [&](int module, std::initializer_list<std::pair<unsigned, void*>> functions) {
    void*** table;
    unsigned last;
    if (!exported(CALLBACKS) || !exported(CALLBACKS)->functions(module, &table, &last)) return;
    for (auto [number, function] : functions)
      if (number <= last && table[number]) *table[number] = function;
  };
  fill(CORE, {{4, (void*)in_no_domain<start<Ex>, Ex>},
              {5, (void*)in_no_domain<start<A>, A>},
              {6, (void*)in_no_domain<start<W>, W>},
              {7, (void*)in_no_domain<end, u64>},
              {8, (void*)in_no_domain<push<Ex>, Ex>},
              {9, (void*)in_no_domain<push<A>, A>},
              {10, (void*)in_no_domain<push<W>, W>},
              {11, (void*)+[] { return pop(nullptr); }}});
  fill(DOMAINS, {{2, (void*)start<Ex>},
                 {3, (void*)end},
                 {4, (void*)push<Ex>},
                 {5, (void*)pop},
                 {10, (void*)intern_in<A>},
                 {11, (void*)intern_in<W>},
                 {12, (void*)intern<A>},
                 {13, (void*)intern<W>}});
  return 1;
}
