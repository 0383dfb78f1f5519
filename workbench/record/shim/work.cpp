// Kernels, copies, fills and stream memory operations.
#include "shim.h"

void Call::work(const Stream& on, const char* kind, const Accesses& known, u32 kernel, u64 number) {
  stream = on;
  order::enqueue(on.id);
  events.add("work", stack(), on.id, kind, kernel, known, number);
  accesses.insert(accesses.end(), known.begin(), known.end());
}

namespace work {

void launch(Call& call, const Sanitizer_LaunchData& data, const Stream& stream, Numbers numbers,
            Arguments arguments) {
  u64 number = patching::measure(data, numbers);
  call.work(stream, "kernel", {}, stacks::kernel(data.functionName), number);
  if (number)
    call.launches.push_back({number, call.stack(), data.function, data.module, arguments,
                             patching::launches_kernels(data.module)});
  else call.unjudged(patching::wanted() ? "not patched" : "calls only");
}

// It can be in no finding, and the report names only the first, so the others need no stack.
static void unmeasured_launch(Call& call, const Sanitizer_LaunchData& data) {
  static std::atomic<bool> any;
  if (any.exchange(true)) stacks::note_python(), call.own_stack = 0, call.can_wait = true;
  launch(call, data, streams::of(data.context, data.hStream, data.stream), {}, {});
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

// The rows in a slice of the source and of the destination, which only the call's arguments have.
using Heights = std::optional<std::pair<u64, u64>>;

static Heights slice_heights(const Call& call, const Sanitizer_MemcpyData& data) {
  if (call.name == "cuMemcpy3DBatchAsync") {
    auto* copies = ARGUMENT(cuMemcpy3DBatchAsync, 1);
    for (auto* each = copies; each < copies + ARGUMENT(cuMemcpy3DBatchAsync, 0); each++) {
      auto &source = each->src.op.ptr, &target = each->dst.op.ptr;
      auto rows = [&](u64 given) { return given ? given : each->extent.height; };
      if (source.ptr == data.srcAddress && target.ptr == data.dstAddress) {
        return {{rows(source.layerHeight), rows(target.layerHeight)}};
      }
    }
  }
  if (call.is("cuMemcpy3DPeer")) {
    return {{ARGUMENT(cuMemcpy3DPeer, 0)->srcHeight, ARGUMENT(cuMemcpy3DPeer, 0)->dstHeight}};
  }
  if (call.name != "cuMemcpy3D" && call.name != "cuMemcpy3DAsync") return {};
  return {{ARGUMENT(cuMemcpy3D, 0)->srcHeight, ARGUMENT(cuMemcpy3D, 0)->dstHeight}};
}

static void copy(Call& call, const Sanitizer_MemcpyData& data, const Stream& stream,
                 Heights heights) {
  auto source = memory::at(data.srcAddress), target = memory::at(data.dstAddress);
  bool from_host = data.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE;
  bool to_host = data.direction == SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST;
  bool within_host = data.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_HOST;
  bool from_pageable = (from_host || within_host) && !source;
  bool to_pageable = (to_host || within_host) && !target;

  bool pitched = data.height > 1 || data.depth > 1, whole = heights || data.depth <= 1;
  Accesses accesses;
  auto touch = [&](Kind kind, u64 address, u64 pitch, u64 height) {
    Runs runs = {{address, address + (pitched ? data.width : data.size)}};
    whole &= repeat(runs, data.height, pitch) && repeat(runs, data.depth, pitch * height);
    accesses.push_back({kind, runs});
  };
  // The driver is done with pageable memory when the call returns.
  if (!from_pageable) touch(READ, data.srcAddress, data.srcPitch, heights ? heights->first : 0);
  if (!to_pageable) touch(WRITE, data.dstAddress, data.dstPitch, heights ? heights->second : 0);
  if (!whole) call.unjudged("too scattered");

  // These are the waits that "API synchronization behavior" in CUDA's manual promises.
  auto shared = [](auto& allocation) {
    return allocation && allocation->kind != memory::Kind::device;
  };
  bool blocking = !call.graph && !call.has("Async");
  bool waits = within_host || to_pageable || (blocking && (shared(source) || shared(target)));
  bool staged = blocking && from_pageable && !waits;
  if (staged) streams::sync(call, stream);
  call.work(stream, staged ? "staged copy" : "copy", accesses);
  call.host_waits |= waits;
}

void on_copy(Call& call, const Sanitizer_MemcpyData& data) {
  if (!data.size || call.graph) return;
  Stream stream = streams::of(data.apiContext, data.hApiStream, data.apiStream);
  copy(call, data, stream, slice_heights(call, data));
}

// What the sanitizer library says of a node leaves out the offsets.
void on_copy_node(Call& call, const CUDA_MEMCPY3D& given) {
  if (given.srcMemoryType == CU_MEMORYTYPE_ARRAY || given.dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    return call.unjudged("texture");
  }
  bool from_host = given.srcMemoryType == CU_MEMORYTYPE_HOST;
  bool to_host = given.dstMemoryType == CU_MEMORYTYPE_HOST;
  Sanitizer_MemcpyData data = {};
  data.srcAddress = (from_host ? u64(given.srcHost) : given.srcDevice) + given.srcXInBytes +
                    (given.srcZ * given.srcHeight + given.srcY) * given.srcPitch;
  data.dstAddress = (to_host ? u64(given.dstHost) : given.dstDevice) + given.dstXInBytes +
                    (given.dstZ * given.dstHeight + given.dstY) * given.dstPitch;
  data.size = data.width = given.WidthInBytes, data.height = given.Height, data.depth = given.Depth;
  data.srcPitch = given.srcPitch, data.dstPitch = given.dstPitch;
  // With no direction, pageable memory counts too: a graph reads it only when it runs.
  copy(call, data, call.stream, {{given.srcHeight, given.dstHeight}});
}

void on_fill(Call& call, const Sanitizer_MemsetData& data, const Stream& stream) {
  Runs runs = {{data.address, data.address + data.width * data.elementSize}};
  if (!repeat(runs, data.height, data.pitch)) call.unjudged("too scattered");
  merge(runs);
  call.work(stream, "fill", {{WRITE, runs}});
  auto target = memory::at(data.address);
  call.host_waits |=
      !call.graph && !call.has("Async") && target && target->kind != memory::Kind::device;
}

void on_value(Call& call, u32 id, const Sanitizer_BatchMemopData& data) {
  Kind kind = id == SANITIZER_CBID_BATCH_MEMOP_WRITE        ? ATOMIC_STORE
              : id == SANITIZER_CBID_BATCH_MEMOP_WAIT_BEGIN ? ATOMIC_LOAD
                                                            : SYSTEM_ATOMIC;
  u64 size = data.type == SANITIZER_BATCH_MEMOP_TYPE_64B ? 8 : 4;
  Stream stream = call.graph ? call.stream : streams::of(data.context, data.hStream, data.stream);
  call.work(stream, "value", {{kind, {{data.address, data.address + size}}}});
}

}  // namespace work
