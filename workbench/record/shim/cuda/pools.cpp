// How much the driver's pools have reserved. The sanitizer library announces only what they hand out.
#include "shim.h"

namespace pools {

static auto& lock = *new std::mutex;
static auto& reserved = *new std::map<std::pair<CUdevice, CUmemoryPool>, u64>;  // null is the graphs'

static void note(CUdevice device, CUmemoryPool pool, u64 size) {
  std::lock_guard held(lock);
  if (std::exchange(reserved[{device, pool}], size) != size) {
    Message().add("pool size", u64(pool), size, u64(device)).send_with_next();
  }
}

void on_allocation(Call& call, CUdevice device, CUmemoryPool pool) {
  if (call.name.empty()) return;  // it has no return
  call.afterwards.push_back([=] {
    cuuint64_t size = 0;
    if (captures::any()) return;
    bool failed = pool ? CU(cuMemPoolGetAttribute)(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &size)
                       : CU(cuDeviceGetGraphMemAttribute)(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &size);
    if (!failed) note(device, pool, size);
  });
}

void on_destroy(const Sanitizer_ResourceMempoolData& data) {
  note(data.device, data.memoryPool, 0);
  std::lock_guard held(lock);
  reserved.erase({data.device, data.memoryPool});
}

}  // namespace pools
