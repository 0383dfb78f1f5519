// Copies, and what they wait for.
#include "shim.h"

namespace copies {

// What only the call's arguments tell of a copy.
struct Given {
  std::optional<std::pair<u64, u64>> heights;  // of a slice of the source, and of the destination
  CUmemcpySrcAccessOrder source = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  bool array = false;
};

// The driver announces a batch in order, as a rule, so the search starts at the last one found.
template <class Fits>
static std::optional<size_t> find_in_batch(Call& call, size_t count, Fits fits) {
  for (size_t i = 0; i < count; i++) {
    size_t at = (call.announced + i) % count;
    if (fits(at)) return call.announced = at + 1, at;
  }
  return {};
}

static Given in_batch(Call& call, const Sanitizer_MemcpyData& data) {
  auto at = find_in_batch(call, ARGUMENT(cuMemcpyBatchAsync, 3), [&](size_t i) {
    return ARGUMENT(cuMemcpyBatchAsync, 0)[i] == data.dstAddress &&
           ARGUMENT(cuMemcpyBatchAsync, 1)[i] == data.srcAddress;
  });
  if (!at) return {};
  size_t* firsts = ARGUMENT(cuMemcpyBatchAsync, 5);
  size_t group = std::upper_bound(firsts, firsts + ARGUMENT(cuMemcpyBatchAsync, 6), *at) - firsts;
  return group ? Given{{}, ARGUMENT(cuMemcpyBatchAsync, 4)[group - 1].srcAccessOrder} : Given();
}

static Given in_3d_batch(Call& call, const Sanitizer_MemcpyData& data) {
  auto* all = ARGUMENT(cuMemcpy3DBatchAsync, 1);
  auto at = find_in_batch(call, ARGUMENT(cuMemcpy3DBatchAsync, 0), [&](size_t i) {
    return all[i].src.op.ptr.ptr == data.srcAddress && all[i].dst.op.ptr.ptr == data.dstAddress;
  });
  if (!at) return {{}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, true};
  auto& own = all[*at];
  auto rows = [&](auto& end) { return end.op.ptr.layerHeight ?: own.extent.height; };
  return {{{rows(own.src), rows(own.dst)}}, own.srcAccessOrder};
}

static Given given_to(Call& call, const Sanitizer_MemcpyData& data) {
  auto heights = [](auto* copy) { return Given{{{copy->srcHeight, copy->dstHeight}}}; };
  if (call.name == "cuMemcpyBatchAsync") return in_batch(call, data);
  if (call.name == "cuMemcpy3DBatchAsync") return in_3d_batch(call, data);
  if (call.is("cuMemcpy3DPeer")) return heights(ARGUMENT(cuMemcpy3DPeer, 0));
  if (call.is("cuMemcpy3D")) return heights(ARGUMENT(cuMemcpy3D, 0));
  return {};
}

bool touches_array(const Call& call) {
  auto either = [](auto* copy) {
    return copy->srcMemoryType == CU_MEMORYTYPE_ARRAY || copy->dstMemoryType == CU_MEMORYTYPE_ARRAY;
  };
  if (call.name == "cuMemcpy3DBatchAsync") {
    auto* all = ARGUMENT(cuMemcpy3DBatchAsync, 1);
    return std::any_of(all, all + ARGUMENT(cuMemcpy3DBatchAsync, 0), [](auto& each) {
      return each.src.type != CU_MEMCPY_OPERAND_TYPE_POINTER ||
             each.dst.type != CU_MEMCPY_OPERAND_TYPE_POINTER;
    });
  }
  if (call.is("cuMemcpy2D")) return either(ARGUMENT(cuMemcpy2D, 0));
  if (call.is("cuMemcpy3DPeer")) return either(ARGUMENT(cuMemcpy3DPeer, 0));
  if (call.is("cuMemcpy3D")) return either(ARGUMENT(cuMemcpy3D, 0));
  return call.is("cuMemcpy") && (call.has("Ato") || call.has("toA"));
}

// A copy between contexts on the default stream is in order with the default streams of both.
static std::vector<Stream> peers_of(const Call& call, const Stream& stream,
                                    const Sanitizer_MemcpyData& data) {
  std::vector<CUcontext> contexts;
  if (call.name == "cuMemcpyPeer") {
    contexts = {ARGUMENT(cuMemcpyPeer, 1), ARGUMENT(cuMemcpyPeer, 3)};
  } else if (call.name == "cuMemcpy3DPeer") {
    contexts = {ARGUMENT(cuMemcpy3DPeer, 0)->srcContext, ARGUMENT(cuMemcpy3DPeer, 0)->dstContext};
  } else if (!call.graph && stream.handle == CU_STREAM_LEGACY &&
             data.direction == SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_DEVICE) {
    for (auto end : {memory::at(data.srcAddress), memory::at(data.dstAddress)})
      if (end && end->kind == memory::Kind::device) contexts.push_back(end->context);
  }
  std::vector<Stream> peers;
  for (CUcontext each : contexts) {
    each = streams::primary(each);
    if (each && each != stream.context) peers.push_back(streams::of(each, nullptr, nullptr));
  }
  return peers;
}

static void copy(Call& call, const Sanitizer_MemcpyData& data, const Stream& stream,
                 const Given& given) {
  auto source = memory::at(data.srcAddress), target = memory::at(data.dstAddress);
  bool from_host = data.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE;
  bool to_host = data.direction == SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST;
  bool within_host = data.direction == SANITIZER_MEMCPY_DIRECTION_HOST_TO_HOST;
  bool from_pageable = (from_host || within_host) && !source;
  bool to_pageable = (to_host || within_host) && !target;

  bool pitched = data.height > 1 || data.depth > 1, whole = given.heights || data.depth <= 1;
  auto touch = [&](Kind kind, u64 address, u64 pitch, u64 height) {
    Runs runs = {{address, address + (pitched ? data.width : data.size)}};
    whole &= repeat(runs, data.height, pitch) && repeat(runs, data.depth, pitch * height);
    return Access{kind, runs};
  };
  auto [source_height, target_height] = given.heights.value_or(std::pair<u64, u64>());
  // Pageable memory is not watched, unless it is pinned memory that has been freed.
  Accesses accesses;
  if (!from_pageable || memory::was_pinned(data.srcAddress)) {
    Access read = touch(READ, data.srcAddress, data.srcPitch, source_height);
    if (given.source != CU_MEMCPY_SRC_ACCESS_ORDER_STREAM) {  // it need not wait for the stream
      call.events.add("work", call.stack(), u64(0), "cpu", u64(0), Accesses{read}, u64(0));
    }
    if (given.source != CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) accesses.push_back(read);
  }
  if (!to_pageable || memory::was_pinned(data.dstAddress)) {
    accesses.push_back(touch(WRITE, data.dstAddress, data.dstPitch, target_height));
  }
  if (given.array) accesses.clear();
  else if (!whole) call.unjudged("too scattered");

  // These are the waits that "API synchronization behavior" in CUDA's manual promises.
  auto shared = [](auto& allocation) {
    return allocation && allocation->kind != memory::Kind::device;
  };
  bool batch = call.has("Batch"), blocking = !call.graph && !call.has("Async");
  bool waits = !batch && (within_host || to_pageable);
  waits |= blocking && (shared(source) || shared(target) ||
                        memory::syncs(call, {data.srcAddress, data.dstAddress}));
  bool staged = blocking && from_pageable && !waits;
  auto peers = peers_of(call, stream, data);
  for (auto& peer : peers) streams::order(call, peer, stream);
  if (staged) syncs::begin(call, stream);
  call.work(stream, staged ? "staged copy" : "copy", accesses, batch && call.stream.id);
  for (auto& peer : peers) streams::order(call, stream, peer);
  if (waits) call.wait_for_work();
}

void on_copy(Call& call, const Sanitizer_MemcpyData& data) {
  if (!data.size || call.graph) return;
  Stream stream = streams::of(data.apiContext, data.hApiStream, data.apiStream);
  copy(call, data, stream, given_to(call, data));
}

// What the sanitizer library says of a node leaves out the offsets.
static Sanitizer_MemcpyData announcement_of(const CUDA_MEMCPY3D& node) {
  bool from_host = node.srcMemoryType == CU_MEMORYTYPE_HOST;
  bool to_host = node.dstMemoryType == CU_MEMORYTYPE_HOST;
  Sanitizer_MemcpyData data = {};
  data.srcAddress = (from_host ? u64(node.srcHost) : node.srcDevice) + node.srcXInBytes +
                    (node.srcZ * node.srcHeight + node.srcY) * node.srcPitch;
  data.dstAddress = (to_host ? u64(node.dstHost) : node.dstDevice) + node.dstXInBytes +
                    (node.dstZ * node.dstHeight + node.dstY) * node.dstPitch;
  data.size = data.width = node.WidthInBytes, data.height = node.Height, data.depth = node.Depth;
  data.srcPitch = node.srcPitch, data.dstPitch = node.dstPitch;
  return data;
}

void on_node(Call& call, const CUDA_MEMCPY3D& node) {
  if (node.srcMemoryType == CU_MEMORYTYPE_ARRAY || node.dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    return call.unjudged("texture");
  }
  if (!node.WidthInBytes) return;
  // With no direction, pageable memory counts too: a graph reads it only when it runs.
  copy(call, announcement_of(node), call.stream, {{{node.srcHeight, node.dstHeight}}});
}

}  // namespace copies
