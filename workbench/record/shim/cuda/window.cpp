// Opening and closing a window. That happens when the program next queues work or takes memory, and
// only once the GPU is idle: no work then lies across an edge, and modules can be patched.
#include "shim.h"

namespace window {

// Work may be waiting for this very thread, so a wait for the GPU has a limit, and is seldom repeated.
constexpr Timer::duration PATIENCE = 5s, REST = 30s;

// What other threads may not begin. Running work may need their copies, so these go on for longer.
enum Held { NOTHING, LAUNCHES, EVERYTHING };

static auto& lock = *new std::mutex;
static auto& contexts = *new std::set<CUcontext>;
static std::atomic<bool> opened, late;
static std::atomic<Held> held_back;
static std::atomic<int> running;  // calls

bool is_open() { return opened || !capture_range::given(); }
bool is_late() { return late && capture_range::wanted(); }
bool defers() { return !is_open() && !captures::any(); }

bool needs_callbacks() {
  return held_back != NOTHING || opened || capture_range::wanted() || patching::any_patched() ||
         captures::any() || graphs::any_allocates();
}

void on_context(CUcontext context, bool alive) {
  std::lock_guard held(lock);
  alive ? void(contexts.insert(context)) : void(contexts.erase(context));
}

static std::set<CUcontext> all_contexts() {
  std::lock_guard held(lock);
  return contexts;
}

bool wait_for_idle(Timer::duration patience) {
  bool idle = true;
  auto deadline = Timer::now() + patience;
  for (CUcontext context : all_contexts()) {
    InContext current(context);
    CUevent end;
    if (CU(cuEventCreate)(&end, CU_EVENT_DISABLE_TIMING)) continue;  // it has faulted
    auto over = [&] { return CU(cuEventQuery)(end) != CUDA_ERROR_NOT_READY; };
    CU(cuCtxRecordEvent)(context, end);
    wait_until(deadline - Timer::now(), over);
    idle &= over();
    CU(cuEventDestroy)(end);
  }
  return idle;
}

static bool come_to_rest() {
  static Timer::time_point patient_again;
  bool patient = Timer::now() >= patient_again;
  Timer::duration patience = patient ? PATIENCE : 100us;
  bool at_rest = wait_for_idle(patience);
  if (at_rest) {
    held_back = EVERYTHING;
    wait_until(patience, [] { return !running; });
    at_rest = !running && !captures::any() && wait_for_idle(patience);
  }
  if (at_rest || patient) patient_again = Timer::now() + (at_rest ? 0s : REST);
  return at_rest;
}

static void pass_edge() {
  footprints::collect();
  waits::poll();
  modules::place_variables();
  for (CUcontext context : all_contexts()) order::waited(order::in_device(streams::number(context)));
  Message().add("window", !opened).send();
  opened = !opened;
}

void update() {
  if (!capture_range::given()) return;
  for (;; wait_while([] { return held_back != NOTHING; })) {
    bool wanted = capture_range::wanted();
    if (wanted == opened && (wanted || !patching::any_patched())) return;
    if (captures::any()) return void(late = true);  // a wait would spoil it
    if (Held none = NOTHING; !held_back.compare_exchange_strong(none, LAUNCHES)) continue;
    callbacks::unmute();
    if (!(late = !come_to_rest())) {
      patching::turn(wanted);
      if (patching::is_on()) graph_patching::mend();
      if (wanted != opened) pass_edge();
    }
    held_back = NOTHING;
    return;
  }
}

void on_entry(Call& call, bool queues) {
  if (!capture_range::given()) return;
  if (call.is("cuProfilerSt")) capture_range::on_profiler(call.name == "cuProfilerStart");
  if (queues || call.is("cuMemAlloc") || call.is("cuStreamBeginCapture")) update();
  Held least = call.is("cuLaunch") || call.is("cuGraph") ? LAUNCHES : EVERYTHING;
  // This thread may be inside one of NVIDIA's libraries, with a lock that patching needs.
  for (auto deadline = Timer::now() + REST; running++, held_back >= least && Timer::now() < deadline;) {
    running--;
    wait_until(deadline - Timer::now(), [&] { return held_back < least; });
  }
  call.in_window = opened;
}

void on_return() { running -= capture_range::given(); }

}  // namespace window
