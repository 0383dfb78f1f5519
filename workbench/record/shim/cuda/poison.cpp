// For `workbench provoke`: filling memory when it is allocated or freed. The checker is not told.
#include "shim.h"

namespace poison {

constexpr unsigned char ALL_ONES = 0xff;  // a NaN in each IEEE type and in bfloat16, and -1 as an integer
constexpr Timer::duration PATIENCE = 5s;

static auto& lock = *new std::mutex;
static auto& live = *new std::unordered_map<u64, blocks::Block>;

// Work that is rightly still using the bytes must not see it, and the next must not come before it.
static bool fill_when_idle(u64 address, u64 size) {
  auto allocation = memory::at(address);
  CUcontext context = allocation ? allocation->context : nullptr;
  if (!context) CU(cuCtxGetCurrent)(&context);
  if (captures::any() || !window::wait_for_idle(PATIENCE)) return false;
  InContext current(context);
  watch::open_managed();
  bool filled = !CU(cuMemsetD8Async)(address, ALL_ONES, size, CU_STREAM_LEGACY) && window::wait_for_idle(PATIENCE);
  watch::close_managed();
  return filled;
}

static void fill(u64 address, u64 size, CUstream stream) {
  if (captures::of(stream)) {
    if (CU(cuMemsetD8Async)(address, ALL_ONES, size, stream)) return;
    graph_nodes::add_ours(stream);
  } else if (!fill_when_idle(address, size)) {
    return;
  }
  Message().note("filled").send();
}

void on_allocated(const blocks::Block& block, u32 stack) {
  if (!provoke::is_on() || provoke::is_selective()) return;
  if (provoke::roles(stack) & provoke::FILL_NEW && !block.written) fill(block.address, block.size, CUstream(block.stream));
  std::lock_guard held(lock);
  live[block.address] = block;
}

void on_freed(u64 address, u32 stack) {
  if (!provoke::is_on()) return;
  std::unique_lock held(lock);
  auto gone = live.extract(address);
  held.unlock();
  if (gone && provoke::roles(stack) & provoke::FILL_FREED) fill(address, gone.mapped().size, CUstream(gone.mapped().stream));
}

void on_allocated(Call& call, Run bytes) {
  if (call.graph || !(provoke::roles(call.stack()) & provoke::FILL_NEW)) return;
  call.afterwards.push_back([=] { fill(bytes.start, bytes.end - bytes.start, nullptr); });
}

void on_free(Call& call) {
  auto freed = provoke::is_on() ? memory::at(ARGUMENT(cuMemFree, 0)) : std::nullopt;
  if (freed && provoke::roles(call.stack()) & provoke::FILL_FREED) fill(freed->start, freed->end - freed->start, nullptr);
}

}  // namespace poison
