// Where a call came from. Each frame, stack and kernel name is sent once, and then has a number.
#include <cxxabi.h>
#include <link.h>
#include <sys/syscall.h>
#include <unwind.h>

#include "common.h"

namespace stacks {

constexpr size_t MOST_FRAMES = 96, MOST_NUMBERS = 1 << 18, MOST_UNWOUND = 1 << 14, MOST_ALIKE = 256;
constexpr u64 MIXER = 0x9E3779B97F4A7C15;

struct Native {
  u32 number;
  bool ours, driver, interpreter;
  Caller caller = {};
  bool for_user = false;  // NCCL allocates a buffer of the program's
};

static auto& lock = *new std::mutex;
static auto& natives = *new std::unordered_map<u64, Native>;
static auto& pythons = *new std::unordered_map<u64, u32>;  // by their hash
static auto& installed = *new std::unordered_map<u64, bool>;  // files, likewise
static auto& kernels = *new std::unordered_map<std::string_view, u32>;
static auto& numbers = *new std::unordered_map<std::string, u32>;
static auto& latest_python = *new std::vector<u32>;
static auto& callers = *new std::unordered_map<u32, Caller>;
static u32 last_number;
// A library's worker, such as autograd's, acts for Python's thread, even while it runs a hook.
static thread_local bool borrowing;

// A program that makes code without end gets 0, which has no line, for whatever is new.
static bool is_full() { return last_number >= MOST_NUMBERS; }

static std::string demangled(const char* name) {
  char* plain = strncmp(name, "_Z", 2) ? nullptr : abi::__cxa_demangle(name, 0, 0, 0);
  std::string text = plain ? plain : name;
  free(plain);
  return text;
}

template <class... Fields>
static u32 number_of(const std::string& key, const char* event, const Fields&... fields) {
  std::lock_guard held(lock);
  if (auto known = numbers.find(key); known != numbers.end()) return known->second;
  if (is_full()) return 0;
  Message().note(event, ++last_number, fields...).send();
  return numbers[key] = last_number;
}

static Native native(u64 pc) {
  {
    std::lock_guard held(lock);
    if (auto known = natives.find(pc); known != natives.end()) return known->second;
  }
  Dl_info info = {}, ours = {};
  link_map* module = nullptr;
  dladdr1((void*)pc, &info, (void**)&module, RTLD_DL_LINKMAP);
  dladdr((void*)native, &ours);
  char* path = module ? realpath(*module->l_name ? module->l_name : "/proc/self/exe", 0) : nullptr;
  std::string file = path ? path : "", symbol = info.dli_sname ? info.dli_sname : "";
  free(path);
  auto is = [&](const char* name) { return file.find(name) != file.npos; };
  Native made = {
      0, info.dli_fbase == ours.dli_fbase || is("/workbench-preload") ||
             is("/workbench-shim") || is("/libsanitizer-public"),
      is("/libcuda.so"), symbol == "_PyEval_EvalFrameDefault"};
  made.caller.nccl = is("/libnccl");
  made.caller.vendor = made.caller.nccl || is("/libcublas") || is("/libcudnn") || is("/libcufft") ||
                       is("/libcusolver") || is("/libcusparse");
  made.caller.pytorch = is("/libc10_cuda") || is("/libtorch_");
  made.caller.cupy_pool = is("/cupy/cuda/memory.") || is("/cupy/cuda/pinned_memory.");
  made.caller.xla = is("/xla_cuda_plugin");
  made.caller.watchdog = symbol.find("ProcessGroupNCCL") != symbol.npos && symbol.find("atchdog") != symbol.npos;
  made.for_user = symbol.find("ncclMemAlloc") != symbol.npos;
  if (!made.ours && !made.driver) {
    made.number = number_of("n" + std::to_string(pc), "native frame", file,
                            pc - (module ? module->l_addr : 0), demangled(symbol.c_str()));
  }
  std::lock_guard held(lock);
  return natives[pc] = made;
}

// Where a frame's return address lies, and what it is.
struct Slot {
  const u64* at;
  u64 address;
};

// Calls `visit` for each frame, from the one at `from` if that is given, until it returns false.
static void unwind(u64 from, std::function<bool(const Native&)> visit, std::vector<Slot>* slots = nullptr) {
  size_t seen = 0;
  std::function<bool(_Unwind_Context*)> step = [&](_Unwind_Context* context) {
    int exact;
    u64 pc = _Unwind_GetIPInfo(context, &exact);
    if (from && pc != from) return true;
    from = 0;
    if (slots && pc) slots->push_back({exact ? nullptr : (const u64*)_Unwind_GetCFA(context) - 1, pc});
    return pc && seen++ < MOST_FRAMES && visit(native(pc - !exact));
  };
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* step) {
        bool more = (*(std::function<bool(_Unwind_Context*)>*)step)(context);
        return more ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &step);
}

struct Unwound {
  std::vector<u32> frames;
  Caller caller;
  bool in_python;  // it ends where Python's frames begin
  std::vector<Slot> slots;
  bool is_current() const {
    return std::all_of(slots.begin(), slots.end(), [](Slot each) { return each.at && *each.at == each.address; });
  }
};

static Unwound unwound(u64 from, bool in_python) {
  Unwound made = {{}, {}, in_python, {}};
  bool for_user = false;
  auto visit = [&](const Native& frame) {
    for (auto part : {&Caller::nccl, &Caller::vendor, &Caller::pytorch, &Caller::cupy_pool,
                      &Caller::xla, &Caller::watchdog}) {
      made.caller.*part |= frame.caller.*part;
    }
    for_user |= frame.for_user;
    if (frame.interpreter && in_python) return false;
    if (frame.number) made.frames.push_back(frame.number);
    return true;
  };
  unwind(from, visit, &made.slots);
  made.caller.nccl &= !for_user;
  return made;
}

// Unwinding is slow. If every return address lies where it lay before, the stack is the same.
[[gnu::noinline]] static Unwound native_stack(bool in_python) {
  static auto& own_lock = *new std::mutex;
  static auto& known = *new std::unordered_multimap<const void*, Unwound>;  // by where each ends
  const void* end = __builtin_frame_address(0);
  {
    std::lock_guard held(own_lock);
    for (auto [it, last] = known.equal_range(end); it != last; ++it) {
      auto& each = it->second;
      if (each.in_python == in_python && each.is_current()) return {each.frames, each.caller, in_python, {}};
    }
  }
  Unwound made = unwound(0, in_python);
  auto& slots = made.slots;  // of which those of the frames that have just returned say nothing
  slots.erase(slots.begin(), std::find_if(slots.begin(), slots.end(), [=](Slot each) { return each.at > end; }));
  std::lock_guard held(own_lock);
  if (known.size() >= MOST_UNWOUND) known.clear();
  if (!slots.empty() && made.is_current() && known.count(end) < MOST_ALIKE) known.emplace(end, made);
  return made;
}

static bool is_installed(char* file) {
  if (installed.size() >= MOST_NUMBERS) installed.clear();
  auto [it, made] = installed.try_emplace(python::hash(file));
  if (made) {
    std::string path = python::text(file);
    it->second = path.find("/site-packages/") != path.npos || path.find("/dist-packages/") != path.npos;
  }
  return it->second;
}

static u32 python_line(const python::Frame& frame) {
  int line = python::line(frame);
  u64 names = python::hash(frame.file) * 31 + python::hash(frame.function);
  u64 key = names * MIXER + line;
  if (auto known = pythons.find(key); known != pythons.end()) return known->second;
  if (is_full()) return 0;
  std::string file = python::text(frame.file), function = python::text(frame.function);
  Message().note("python frame", ++last_number, file, line, function).send();
  return pythons[key] = last_number;
}

// A line is slow to look up. An installed file's code stays, so there the instruction tells it.
static u32 python_frame(const python::Frame& frame) {
  static struct { u64 key; u32 number; } recent[1 << 12];
  u64 instruction = python::instruction(frame);
  u64 key = ((instruction * MIXER + u64(frame.file)) * MIXER + u64(frame.function)) * MIXER;
  auto& known = recent[key >> 52];
  if (instruction && known.key == key) return known.number;
  u32 number = python_line(frame);
  if (is_installed(frame.file)) known = {key, number};
  return number;
}

// A library's thread borrows only those of the user's code.
static std::vector<u32> python_frames(bool only_to_borrow = false) {
  std::vector<u32> found;
  auto frames = python::frames();
  found.reserve(frames.size());
  std::lock_guard held(lock);
  for (auto& frame : frames) {
    if (!only_to_borrow || !is_installed(frame.file)) found.push_back(python_frame(frame));
  }
  if (frames.empty() && !borrowing && !latest_python.empty()) borrowing = syscall(SYS_gettid) != getpid();
  if (!found.empty() && !borrowing) latest_python = found, nvtx::lend();
  return found;
}

static u32 capture(const char* call, u64 from, bool brief = false) {
  std::vector<u32> other_thread, scripted = python_frames();
  Unwound native = {};
  if (from) native = unwound(from, !scripted.empty());
  else if (!brief || (scripted.empty() && !borrowing)) native = native_stack(!scripted.empty());
  auto& frames = native.frames;
  size_t native_frames = frames.size();
  frames.insert(frames.end(), scripted.begin(), scripted.end());
  if (scripted.empty() || borrowing) {
    std::lock_guard held(lock);
    other_thread = latest_python;
  }
  std::string key;
  key.reserve(64 + 4 * (frames.size() + other_thread.size()));
  key.append("s").append(call) += '\0';
  for (auto* part : {&frames, &other_thread}) key.append((char*)part->data(), part->size() * 4) += '|';
  u32 number = number_of(key, "stack", call, frames, other_thread);
  if (!number || native_frames == 0) return number;
  std::lock_guard held(lock);
  callers[number] = native.caller;
  return number;
}

Caller caller(u32 stack) {
  std::lock_guard held(lock);
  auto it = callers.find(stack);
  return it == callers.end() ? Caller() : it->second;
}

u32 here(const char* call) { return capture(call, 0); }
u32 brief() { return capture("", 0, true); }
void note_python() { python_frames(true); }
u32 of_fault(u64 pc) { return capture("", pc); }

u32 kernel(const char* mangled) {
  if (!mangled) mangled = "";
  std::lock_guard held(lock);
  if (auto known = kernels.find(mangled); known != kernels.end()) return known->second;
  if (is_full()) return 0;
  Message().note("name", ++last_number, demangled(mangled)).send();
  return kernels[strdup(mangled)] = last_number;
}

bool borrows() { return borrowing; }

bool is_library_thread() {
  if (!python::frames().empty()) return false;
  std::lock_guard held(lock);
  return !latest_python.empty();
}

// It neither allocates nor locks.
bool is_in_allocator() {
  int frames = 0;
  auto step = [](_Unwind_Context* context, void* seen) {
    int& count = *(int*)seen;
    for (void* function : {(void*)malloc, (void*)free, (void*)calloc, (void*)realloc,
                           (void*)posix_memalign, (void*)aligned_alloc}) {
      if (_Unwind_GetRegionStart(context) == u64(function)) return count = -1, _URC_END_OF_STACK;
    }
    return ++count < 16 ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(step, &frames);
  return frames < 0;
}

bool is_in_driver(u64 pc) {
  bool found = false;
  unwind(pc, [&](const Native& frame) {
    found = frame.driver;
    return !found && !frame.interpreter && !frame.ours;  // we call host functions
  });
  return found;
}

}  // namespace stacks
