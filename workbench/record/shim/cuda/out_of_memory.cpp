// Allocations that fail. Programs often recover, so the way in which the process ends is sent too.
#include "shim.h"

namespace out_of_memory {

static std::atomic<bool> happened;
static std::atomic<const char*> uncaught = "";

void send(u32 stack, const char* allocator, u64 size, u64 stream, bool on_host) {
  size_t free = 0, total = 0;
  if (CUcontext context = nullptr; !on_host && !CU(cuCtxGetCurrent)(&context) && context) {
    InContext current(context);
    CU(cuMemGetInfo)(&free, &total);
    if (!calling) calling = {Timer::now(), streams::device(context)};
  }
  Message().add("out of memory", stack, allocator, size, stream, on_host, free, total).send();
  if (!current_call) calling.reset();
  if (!happened.exchange(true)) ::on_exit([](int status, void*) { before_exit(status); }, nullptr);
}

// 0 if the call needs memory for something else, such as a context or a kernel's stack.
static u64 size_of(const Call& call) {
  if (call.name == "cuMemAllocPitch") return ARGUMENT(cuMemAllocPitch, 2) * ARGUMENT(cuMemAllocPitch, 3);
  bool second = call.is("cuMemAlloc") || call.is("cuMemHostAlloc") || call.is("cuMemHostRegister") ||
                call.name == "cuMemCreate";
  return second ? ARGUMENT(cuMemAlloc, 1) : 0;
}

void on_failure(Call& call) {
  send(call.stack(), "", size_of(call), 0, call.is("cuMemHost") || call.is("cuMemAllocHost"));
}

void before_exit(int status) {
  if (!happened || !status || forked) return;
  InShim ours;
  Message().add("exit", uncaught.load()).send();
}

}  // namespace out_of_memory

// For record/startup/sitecustomize.py.
extern "C" __attribute__((visibility("default"))) void workbench_uncaught(bool out_of_memory) {
  out_of_memory::uncaught = out_of_memory ? "out of memory" : "other";
}
