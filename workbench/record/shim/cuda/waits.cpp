// What follows a call that queued work. The CPU can be watched only where we know what the work
// touches, so we wait for kernels that may touch its memory. Managed memory needs the GPU idle
// too, since a protected page would stop the GPU as well. Work may itself be waiting for the
// CPU, so each wait has a limit, which halves whenever it is reached, and is short while a
// kernel polls.
#include "shim.h"

namespace waits {

constexpr Timer::duration LEAST_PATIENCE = 20ms;

struct Running {
  CUcontext context;
  CUevent end;
};

static auto& lock = *new std::mutex;
static auto& running = *new std::map<u64, Running>;  // what we gave up waiting for, by stream
static std::atomic<Timer::duration> patience = Timer::duration(2s);

static bool may_touch_host(const Launch& launch) {
  return launch.given_pinned || footprints::touches_pinned(launch.function);
}

static void release(Running work) {
  InContext current(work.context);
  CU(cuEventDestroy)(work.end);
  watch::close_managed();
}

static void keep(u64 stream, Running work) {
  std::unique_lock held(lock);
  auto [it, made] = running.try_emplace(stream, work);
  if (made) return;
  std::swap(it->second, work);
  held.unlock();
  release(work);
}

static void wait_for_stream(Call& call, std::function<bool()> patient) {
  InContext current(call.stream.current);
  bool busy;
  wait_while([&] {
    return (busy = CU(cuStreamQuery)(call.stream.handle) == CUDA_ERROR_NOT_READY) && patient();
  });
  if (!busy) return;
  Running work = {call.stream.context, nullptr};
  CU(cuEventCreate)(&work.end, CU_EVENT_DISABLE_TIMING);
  CU(cuEventRecord)(work.end, call.stream.handle);
  watch::open_managed();
  keep(call.stream.id, work);
  Message().add("unjudged", call.stack(), "cpu unwatched").send();
}

void after_work(Call& call) {
  Timer::duration limit = patience;
  std::function<bool()> patient = [limit, began = Timer::now()] {
    auto waited = Timer::now() - began;
    if (waited > limit) patience = std::max(limit / 2, LEAST_PATIENCE);
    return waited <= (footprints::any_polling() ? LEAST_PATIENCE : limit);
  };
  bool may_wait = faults::handled() && !provoke::is_selective();  // a wait would outlast a hold
  bool managed = memory::any_managed() && may_wait;
  // A graph's host nodes start once its pages are protected, unless we have to wait for the graph.
  bool has_host_nodes = !call.host_functions.empty();
  if (managed && has_host_nodes) {
    host_functions::release(call);
    Message().add("unjudged", call.stack(), "cpu unwatched").send();
  }
  if (!call.launches.empty()) {
    bool pinned = std::any_of(call.launches.begin(), call.launches.end(), may_touch_host);
    footprints::drain(
        call, managed || (pinned && !has_host_nodes && may_wait) ? patient : nullptr);
  }
  if (call.host_waits) return;
  if (managed) wait_for_stream(call, patient);
  watch::add(call.stream.id, call.stack(), call.accesses);
}

static std::map<u64, Running> take_all() {
  std::lock_guard held(lock);
  return std::exchange(running, {});
}

void poll() {
  for (auto [stream, work] : take_all()) {
    InContext current(work.context);
    if (CU(cuEventQuery)(work.end) != CUDA_ERROR_NOT_READY) {
      release(work);
      continue;
    }
    std::unique_lock held(lock);
    if (running.try_emplace(stream, work).second) continue;
    held.unlock();
    release(work);  // later work on its stream has taken its place
  }
}

void on_context_end(CUcontext context) {
  for (auto [stream, work] : take_all()) {
    if (work.context == context) watch::close_managed();
    else keep(stream, work);
  }
}

}  // namespace waits
