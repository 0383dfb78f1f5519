// The CPU touches a protected page. An access to pending bytes goes to the checker, and one
// beside them is stepped over.
#include "shim.h"

namespace faults {

constexpr u64 TRAP_FLAG = 0x100, WRITE_FAULT = 2;
constexpr double MOST_STEPS = 20000, STEPS_A_SECOND = 4000;

static void (*take_from_preloaded)();
static thread_local bool stepping;
static pid_t process;

// Each stack is reported once for each piece of work. A host function may well be in order with
// that work, though, and then the other threads are still to be watched.
static void report(Run bytes, bool writes, u32 stack) {
  Accesses accesses = {{writes ? WRITE : READ, Runs(1, bytes), stack}};
  if (host_functions::inside()) {
    host_functions::note(accesses[0]);
    Message().add("unwatched", stack).send();
    return watch::suspend(bytes, writes);
  }
  if (watch::is_news(bytes, writes, stack)) {
    Message().add("work", stack, u64(0), "cpu", u64(0), accesses, u64(0)).send();
  }
  watch::met(bytes, writes, stack);
}

// In a parallel loop, Python's thread takes a share too, and only that thread knows the line.
static bool left_to_python(Run bytes, bool writes) {
  if (host_functions::inside() || !stacks::is_library_thread()) return false;
  wait_until(200ms, [&] { return !watch::is_news(bytes, writes, {}); });
  if (watch::is_news(bytes, writes, {})) return false;
  watch::met(bytes, writes, {});
  return true;
}

static bool may_step() {
  static auto& lock = *new std::mutex;
  static double left = MOST_STEPS;
  static Timer::time_point last;
  std::lock_guard held(lock);
  auto now = Timer::now();
  std::chrono::duration<double> passed = now - std::exchange(last, now);
  left = std::min(MOST_STEPS, left + passed.count() * STEPS_A_SECOND);
  return left >= 1 && left--;
}

static bool on_fault(u64 address, greg_t* registers, bool programs) {
  Run page = pages_of({address, address + 1});
  if (watch::any() && stacks::is_in_allocator()) {  // all that follows could deadlock on its lock
    watch::escape(page);
    return true;
  }
  if (!watch::protects(page)) {
    // Another thread may have given the page back since. If it keeps faulting, it is not ours.
    static thread_local u64 retries;
    return getpid() == process && !memory::on_host(page).empty() && ++retries % 4096;
  }
  u64 pc = registers[REG_RIP];
  bool writes = registers[REG_ERR] & WRITE_FAULT;
  size_t size = operand_size((unsigned char*)pc);
  if (address == page.start && size > 8) size = 1;  // it may have begun on the page before
  Run bytes = {address, address + size};
  bool hit = watch::races(bytes, writes);
  if (!programs || (hit && stacks::is_in_driver(pc))) {
    watch::suspend(page);
    return true;
  }
  if (hit && !left_to_python(bytes, writes)) report(bytes, writes, stacks::of_fault(pc));
  if (is_atomic((unsigned char*)pc)) {  // the kernel may read this lock next, as for a futex
    watch::avoid(page);
  } else if (hit || may_step()) {
    watch::open(page);
    stepping = true;
    registers[REG_EFL] |= TRAP_FLAG;
  } else {
    watch::give_up(page);
  }
  return true;
}

static bool on_signal(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  bool programs = !in_shim && !current_call;
  InShim ours;
  if (number == SIGSEGV) {
    return info->si_code == SEGV_ACCERR && on_fault(u64(info->si_addr), registers, programs);
  }
  if (!std::exchange(stepping, false)) return false;
  registers[REG_EFL] &= ~TRAP_FLAG;
  watch::close();
  return true;
}

static bool before_io(size_t address, size_t size) {
  if (in_shim || !size || forked) return false;
  InShim ours;
  Run pages = pages_of({address, address + size});
  if (memory::on_host(pages).empty()) return false;
  watch::open(pages);
  return true;
}

static void transferred(size_t address, size_t size, bool writes) {
  InShim ours;
  Run bytes = {address, address + size};
  if (!current_call && watch::races(bytes, writes)) report(bytes, writes, stacks::here(""));
}

static void after_io() {
  InShim ours;
  watch::close();
}

static bool before_retry() {
  if (in_shim || forked || !watch::any()) return false;
  InShim ours;
  watch::give_up(EVERYWHERE);
  return true;
}

static void hands_off(size_t address, size_t size) {
  if (in_shim || current_call || forked) return;
  InShim ours;
  Run pages = pages_of({address, address + size});
  for (auto& each : memory::on_host(pages))
    watch::avoid(common(pages, pages_of({each.start, each.end})));
}

static void before_exit(int status) {
  if (in_shim || getpid() != process) return;  // after vfork, it is another's
  footprints::finish(!current_call);
  out_of_memory::before_exit(status);
}

void start() {
  static const Hooks hooks = {on_signal,    before_io, transferred, after_io,
                              before_retry, hands_off, before_exit};
  process = getpid();
  auto set_hooks = (decltype(&workbench_set_hooks))dlsym(RTLD_DEFAULT, "workbench_set_hooks");
  if (!set_hooks) return;
  set_hooks(&hooks);
  take_from_preloaded = (void (*)())dlsym(RTLD_DEFAULT, "workbench_take_signals");
}

bool handled() { return take_from_preloaded; }
void take_signals() { take_from_preloaded(); }

}  // namespace faults
