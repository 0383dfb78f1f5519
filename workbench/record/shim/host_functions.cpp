// A host function is work on its stream, and its accesses are measured while it runs.
#include "shim.h"

struct HostFunction {
  CUhostFn function = nullptr;
  CUstreamCallback callback = nullptr;
  void* data;
  u64 number;
  std::atomic<bool> logged = false;
  Accesses accesses;

  u64 event() const { return number << 1 | 1; }  // a real event's address is even
};

namespace host_functions {

using Shared = std::shared_ptr<HostFunction>;
static thread_local HostFunction* running;

bool inside() { return running; }
void note(Access access) { running->accesses.push_back(access); }

static void run(Shared* given, CUstream stream, CUresult status) {
  Shared self = *given;
  delete given;
  {
    InShim ours;
    // It may race with work that is about to be queued, whose pages are not yet protected.
    bool watched = !memory::on_host({0, ~0ull}).empty();
    wait_until(200ms, [&] { return self->logged && (!watched || calls::idle_for(2ms)); });
    // It can tell other threads that its stream has got this far.
    Message().add("sync event", self->event()).add("destroy event", self->event()).send();
    order::sync_event(self->event());
    order::forget(self->event());
    footprints::collect();
  }
  running = self.get();
  if (self->function) self->function(self->data);
  else self->callback(stream, status, self->data);
  running = nullptr;
  InShim ours;
  wait_until(200ms, [&] { return bool(self->logged); });
  Message().add("measured", self->number, self->accesses).send();
  watch::resume();
}

void on_entry(Call& call, CUstream stream) {
  CUstreamCaptureStatus capture;
  if (CU(cuStreamIsCapturing)(stream, &capture) || capture) return;
  bool plain = call.name == "cuLaunchHostFunc";
  if (!ARGUMENT(cuLaunchHostFunc, 1)) return;
  Shared self = call.host_function = std::make_shared<HostFunction>();
  self->number = footprints::reserve(1).first;
  self->data = std::exchange(ARGUMENT(cuLaunchHostFunc, 2), new Shared(self));
  if (plain) {
    self->function = std::exchange(
        ARGUMENT(cuLaunchHostFunc, 1),
        +[](void* given) { run((Shared*)given, nullptr, CUDA_SUCCESS); });
  } else {
    self->callback = std::exchange(
        ARGUMENT(cuStreamAddCallback, 1), +[](CUstream stream, CUresult status, void* given) {
          run((Shared*)given, stream, status);
        });
  }
}

void on_return(Call& call, CUstream given) {
  Stream stream = streams::named(call.context, given);
  HostFunction& self = *call.host_function;
  call.events.add("work", call.stack(), stream.id, "host function", u64(0), Accesses(),
                  self.number);
  call.events.add("record event", self.event(), stream.id).send();
  order::record(self.event(), stream.id);
  self.logged = true;
}

}  // namespace host_functions
