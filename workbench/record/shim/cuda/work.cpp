// Kernels, fills, discards and stream memory operations.
#include "shim.h"

void Call::work(const Stream& on, const char* kind, const Accesses& known, bool early) {
  stream = on, queued = true;
  order::enqueue(on.id);
  events.add("work", stack(), on.id, kind, u64(0), known, u64(0), early);
  accesses.insert(accesses.end(), known.begin(), known.end());
}

void Call::send() {
  if (std::exchange(queued, false)) syncs::announce();
  can_wait ? events.send_with_next() : events.send();
}

void Call::wait_for_work() {
  send();
  syncs::begin(*this, stream);
  host_waits = true;
}

namespace work {

// CUlaunchAttributeID. Not among them is a node that the device can update.
static bool is_known(u32 attribute) {
  return attribute <= 18 && attribute != 15 &&
         attribute != CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE;
}

template <class Fits> static bool has_attribute(const Call& call, Fits fits) {
  if (call.name != "cuLaunchKernelEx") return false;
  auto* config = ARGUMENT(cuLaunchKernelEx, 0);
  return std::any_of(config->attrs, config->attrs + config->numAttrs, fits);
}

void on_return(Call& call) {
  if (has_attribute(call, [](auto& each) { return !is_known(each.id); })) {
    call.unjudged("unknown attribute");
  }
}

const char* port_of(const Call& call, CUevent event) {
  bool at_start = has_attribute(call, [&](auto& each) {
    return each.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT &&
           each.value.launchCompletionEvent.event == event;
  });
  return call.name != "cuLaunchKernelEx" ? "end" : at_start ? "start" : "trigger";
}

void launch(Call& call, const Sanitizer_LaunchData& data, const Stream& stream, Numbers numbers,
            Arguments arguments) {
  constexpr const char* WAITS[] = {"first", "maybe", "never"};
  bool early = has_attribute(call, [](auto& each) {
    return each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
           each.value.programmaticStreamSerializationAllowed;
  });
  bool wanted = provoke::measures(call, data.functionName) || call.graph;  // whose kernels share a table
  u64 number = patching::measure(data, wanted ? numbers : Numbers());
  Traits traits = {GridWait::first, false, true};  // an unmeasured kernel adds no doubt
  if (number) traits = modules::traits(data.module, data.functionName, call.stack());
  call.stream = stream, call.queued = true;
  order::enqueue(stream.id);
  call.events.add("work", call.stack(), stream.id, "kernel", stacks::kernel(data.functionName),
                  Accesses(), number, early, WAITS[int(traits.grid_wait)]);
  if (!number) return patching::wanted() ? call.unjudged("not patched") : void();
  call.launches.push_back({number, call.stack(), data.function, data.module, data.device,
                           arguments.pinned, tensor_maps::place(arguments.maps),
                           traits, patching::launches_kernels(data.module)});
}

// It can be in no finding, and the report names only the first, so the others need no stack.
static void unmeasured_launch(Call& call, const Sanitizer_LaunchData& data) {
  static std::atomic<bool> any;
  if (any.exchange(true)) {
    call.own_stack = 0, call.can_wait = true;
    if (!blocks::any_of_pytorch()) stacks::note_python();  // or they have shown where Python is
  }
  launch(call, data, streams::of(data.context, data.hStream, data.stream), {}, {});
}

void pass_over(Call& call, const Sanitizer_LaunchData* kernel) {
  if (kernel && patching::any_patched()) patching::measure(*kernel, {});
  if (window::is_late()) call.unjudged("late window");
}

void on_launch(Call& call, const Sanitizer_LaunchData& data) {
  if (!patching::wanted()) return unmeasured_launch(call, data);
  auto scan = [&](void** each, void** extra) {
    return tensor_maps::scan(data.function, each, extra);
  };
  Arguments arguments;
  if (call.name == "cuLaunchKernel") {
    arguments = scan(ARGUMENT(cuLaunchKernel, 9), ARGUMENT(cuLaunchKernel, 10));
  } else if (call.name == "cuLaunchKernelEx") {
    arguments = scan(ARGUMENT(cuLaunchKernelEx, 2), ARGUMENT(cuLaunchKernelEx, 3));
  } else if (call.name == "cuLaunchCooperativeKernel") {
    arguments = scan(ARGUMENT(cuLaunchCooperativeKernel, 9), nullptr);
  }
  // The drain follows when a call returns, and there is one for each call.
  Numbers numbers;
  if (!call.name.empty() && !call.stream.id) numbers = call.numbers = footprints::reserve(1);
  launch(call, data, streams::of(data.context, data.hStream, data.stream), numbers, arguments);
}

void on_fill(Call& call, const Sanitizer_MemsetData& data, const Stream& stream) {
  Runs runs = {{data.address, data.address + data.width * data.elementSize}};
  if (!repeat(runs, data.height, data.pitch)) call.unjudged("too scattered");
  merge(runs);
  call.work(stream, "fill", {{WRITE, runs}});
  if (call.graph || call.has("Async")) return;
  auto target = memory::at(data.address);
  if ((target && target->kind != memory::Kind::device) ||
      memory::syncs(call, {data.address})) {
    call.wait_for_work();
  }
}

// It leaves the bytes undefined, so it races as a write does.
void on_discard(Call& call, const Stream& stream) {
  Runs runs;
  for (size_t i = 0; i < ARGUMENT(cuMemDiscardBatchAsync, 2); i++) {
    u64 start = ARGUMENT(cuMemDiscardBatchAsync, 0)[i];
    runs.push_back({start, start + ARGUMENT(cuMemDiscardBatchAsync, 1)[i]});
  }
  merge(runs);
  call.work(stream, "discard", {{WRITE, runs}});
}

void on_value(Call& call, u32 id, const Sanitizer_BatchMemopData& data) {
  if (call.node && call.node->ours) return;
  Kind kind = id == SANITIZER_CBID_BATCH_MEMOP_WRITE        ? ATOMIC_STORE
              : id == SANITIZER_CBID_BATCH_MEMOP_WAIT_BEGIN ? ATOMIC_LOAD
                                                            : SYSTEM_ATOMIC;
  u64 size = data.type == SANITIZER_BATCH_MEMOP_TYPE_64B ? 8 : 4;
  Stream stream = call.graph ? call.stream : streams::of(data.context, data.hStream, data.stream);
  call.work(stream, "value", {{kind, {{data.address, data.address + size}}}});
}

}  // namespace work
