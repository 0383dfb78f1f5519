// The parts of the shim that know nothing of CUDA. docs/architecture.md has the outline.
// No lock is held across a call to the driver, and no global is ever destroyed: the program's
// own destructors still call it.
#pragma once
#include <dlfcn.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "blocks.h"
#include "hooks.h"
#include "table.h"

using namespace std::chrono_literals;
using Timer = std::chrono::steady_clock;
inline u64 nanoseconds(Timer::duration time) { return std::chrono::nanoseconds(time).count(); }
inline u64 nanoseconds(Timer::time_point time) { return nanoseconds(time.time_since_epoch()); }

inline bool forked;  // after CUDA had started, so this process cannot use it

// Set while a thread runs our code, whose calls and faults are not the program's.
inline thread_local int in_shim;
struct InShim {
  InShim() { in_shim++; }
  ~InShim() { in_shim--; }
};

template <class Busy> void wait_while(Busy busy) {
  for (auto began = Timer::now(); busy();) {
    if (Timer::now() - began > 1ms) std::this_thread::sleep_for(100us);
  }
}

template <class Done> void wait_until(Timer::duration patience, Done done) {
  wait_while(
      [&, deadline = Timer::now() + patience] { return !done() && Timer::now() < deadline; });
}

void start_thread(void (*body)());
bool has_other_threads();  // of the program's own

struct Run {
  u64 start, end;
};
using Runs = std::vector<Run>;
constexpr Run EVERYWHERE = {0, ~0ull};
constexpr u64 PAGE = 4096, DEVICE_PAGE = 1ull << PAGE_SHIFT;
constexpr u32 MOST_RUNS = 1 << 21;  // of one access
inline Run pages_of(Run run) { return {run.start & -PAGE, (run.end + PAGE - 1) & -PAGE}; }
inline Run common(Run a, Run b) { return {std::max(a.start, b.start), std::min(a.end, b.end)}; }
void merge(Runs& runs);  // into order, and apart
bool meets(const Runs& merged, Run range);
// Repeats the runs `count` times, `pitch` apart. False if they would be too many.
bool repeat(Runs& runs, u64 count, u64 pitch);

struct Group {  // of runs with one size, at one pitch
  u64 start, size, rows, pitch;
  u64 end() const { return start + (rows - 1) * pitch + size; }
};
using Groups = std::vector<Group>;
void append(Groups& groups, Run run);  // which begins no earlier than they end

struct Access {
  Kind kind;
  Runs runs;
  u32 stack = 0;  // unless it is the work's
  // In device memory, the runs may be only the bounds of these groups, or of a bitmap.
  Groups groups = {};
  u32 unit = 0;  // the bytes that each bit stands for
  std::string bitmap = {};
  bool writes() const {
    return kind != READ && kind != ATOMIC_LOAD && kind != MAY_READ && kind != CONSTANT;
  }
};
using Accesses = std::vector<Access>;

// The bytes that a kernel has touched in one way. They come in any order, and may overlap.
class Footprint {
 public:
  void add(Run run);
  void add(u64 address, u32 shift, u32 bits, u32 times);  // a word of a bitmap
  // Pages that `may_pack` need not be listed run by run. False if it is too much.
  bool list(Kind kind, std::function<bool(Run)> may_pack, Accesses& into) const;

  struct Piece {  // within a page
    u32 offset, unit, bits, times = 1;
  };

 private:
  std::vector<Piece>& page_of(u64 address);
  std::map<u64, std::vector<Piece>> pages;
  std::pair<u64, std::vector<Piece>*> latest = {0, nullptr};
};

// Between two kernels of a graph, where the second need not wait for the first to end.
struct Edge {
  u32 from, to;
  const char* port;
};

struct Calling {  // the driver, on this thread
  Timer::time_point since;
  std::optional<u64> device;
};
inline thread_local std::optional<Calling> calling;

// Events that reach the checker together, or not at all. trace/events.py says what each holds.
class Message {
 public:
  template <class... Fields> Message& add(const char* event, const Fields&... fields) {
    of_call = true;
    return note(event, fields...);
  }
  // For what is the same whichever thread sends it, and whenever.
  template <class... Fields> Message& note(const char* event, const Fields&... fields) {
    count++;
    header(0xdd, 1 + sizeof...(fields));
    put(event);
    (put(fields), ...);
    return *this;
  }
  void send();
  void send_with_next();  // or at the exit, or once there are many
  void send_late(Timer::time_point happened);
  std::string ask();      // sends it, and waits for the recorder's answer
  static void flush();
  static bool connect();
  static void disconnect();
  static bool connected();

 private:
  void queue(size_t most_unsent);
  void header(unsigned char type, u32 size);
  void put(u64 number);
  template <class T, class = std::enable_if_t<std::is_same_v<T, bool>>> void put(T truth) {
    body += truth ? '\xc3' : '\xc2';
  }
  void put(const char* word) { put(std::string_view(word)); }
  void put(std::string_view word);
  template <class T> void put(const std::optional<T>& given) {
    given ? put(*given) : void(body += '\xc0');
  }
  void put(const Edge& edge);
  void put(const Group& group);
  void put(const std::string& bytes);
  void put(const Access& access);
  template <class T> void put(const std::vector<T>& items) {
    header(0xdd, items.size());
    for (auto& item : items) put(item);
  }
  std::string body;
  u32 count = 0;
  bool of_call = false;
};

namespace deferred {
// Each of the first three is handed out of those before it.
enum Space { ALLOCATIONS, BLOCKS, OWN_BLOCKS, STREAMS, TAKEN_STREAMS, SPACES };
// A lambda that adds an event to a message. A std::function would allocate.
class Write {
 public:
  Write() = default;
  template <class Lambda> Write(Lambda lambda) {
    static_assert(sizeof lambda <= sizeof state && std::is_trivially_copyable_v<Lambda>);
    new (state) Lambda(lambda);
    call = [](const void* own, Message& events) { (*(const Lambda*)own)(events); };
  }
  void operator()(Message& events) const { call(state, events); }

 private:
  void (*call)(const void*, Message&);
  alignas(8) char state[80];
};

void begin(Space space, u64 start, u64 size, const Write& event);
void end(Space space, u64 start, const Write& event);
void send();  // as happens before the events of any call
}

namespace capture_range {
void start(void (*on_wanted)());
bool given();
bool wanted();
void on_range(const std::string& name, int more);
void on_profiler(bool on);
}

namespace stacks {
struct Caller {
  bool nccl = false;    // for itself, and not for its user
  bool vendor = false;  // one of NVIDIA's libraries
  bool pytorch = false, cupy_pool = false, xla = false;
  bool watchdog = false;  // of PyTorch's collectives
};
u32 here(const char* call);
u32 brief();  // in a Python program, without the native frames
Caller caller(u32 stack);
void note_python();  // less than `here`: only for a library's thread to borrow
u32 of_fault(u64 pc);
u32 kernel(const char* mangled);
bool borrows();             // this thread acts for one of Python's, as autograd's does
bool is_library_thread();   // of a Python program, and runs no Python
bool is_in_driver(u64 pc);  // or in something that the driver has called
bool is_in_allocator();
}

void append_utf8(std::string& bytes, u32 character);

namespace python {
struct Frame {  // of Python's objects, which live until the call returns
  char *frame, *code, *file, *function;
};
std::vector<Frame> frames();
int line(const Frame& frame);
u64 instruction(const Frame& frame);  // its address, or 0 if that is not known
u64 hash(char* string);
std::string text(char* string);
}

namespace nvtx {
std::optional<std::vector<std::string>> news();  // this thread's open ranges, if they have changed
void lend();  // this thread's, to those that borrow
}

namespace pytorch {
bool follow();  // false if it is loaded, and its allocators cannot be followed
}

namespace blocks {
const Listener& listener();
void end_heap(u64 address);
void resized(u64 address, u64 size);
void written(u64 address, u64 size);
}

size_t operand_size(const unsigned char* instruction);
bool is_atomic(const unsigned char* instruction);
