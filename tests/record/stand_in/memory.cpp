// Allocations, copies and fills. No bytes move.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "driver.h"

constexpr u64 DEVICE_PAGE = 2 << 20, DEVICE = 0x5000'0000'0000, VARIABLE = DEVICE - DEVICE_PAGE;
static auto& live = *new std::map<u64, u64>;  // each start and end
static u64 next_address = DEVICE;

bool is_mapped(u64 address) {
  u64 page = address & -DEVICE_PAGE;
  auto after = live.lower_bound(page + DEVICE_PAGE);
  return page == VARIABLE || (after != live.begin() && std::prev(after)->second > page);
}

static void tell_of_memory(const char* name, uint32_t id, u64 address, u64 size) {
  Sanitizer_ResourceMemoryData data = {};
  data.address = address, data.size = size, data.context = CONTEXT;
  call(name, DOES(tell(SANITIZER_CB_DOMAIN_RESOURCE, id, &data)), address);
}

static Sanitizer_MemcpyData copy_data(u64 to, u64 from, size_t size, CUstream stream) {
  auto on_device = [](u64 address) { return address >> 40 == DEVICE >> 40; };
  Sanitizer_MemcpyData data = {};
  data.srcAddress = from, data.dstAddress = to, data.size = size;
  data.direction = Sanitizer_MemcpyDirection(1 + on_device(to) + 2 * on_device(from));
  data.apiContext = CONTEXT, data.apiStream = stream, data.hApiStream = handle_of(stream);
  return data;
}

extern "C" {

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule, const char*) {
  return *address = VARIABLE, *size = 256, CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void*, CUpointer_attribute, CUdeviceptr address) {
  return is_mapped(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* found,
                                                CUmemGenericAllocationHandle handle) {
  bool on_device = handle >> 40 == DEVICE >> 40;
  found->location.type = on_device ? CU_MEM_LOCATION_TYPE_DEVICE : CU_MEM_LOCATION_TYPE_HOST_NUMA;
  return CUDA_SUCCESS;
}

static u64 take(size_t size) {
  u64 alignment = size >= DEVICE_PAGE ? DEVICE_PAGE : 512,
      start = (next_address + alignment - 1) & -alignment;
  live[start] = next_address = start + size;
  return start;
}

static u64 take_from_host(size_t size) {
  u64 start = u64(
      mmap(0, size + 2 * DEVICE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  start = (start + DEVICE_PAGE - 1) & -DEVICE_PAGE;
  live[start] = start + size;
  return start;
}

u64 allocate(size_t size) {
  u64 address = take(size);
  tell_of_memory("cuMemAlloc_v2", SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC, address, size);
  return address;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return *free = 3 << 20, *total = 1 << 30, CUDA_SUCCESS;
}

void fail_to_allocate(size_t size) {
  call("cuMemAlloc_v2", [](void**) { return CUDA_ERROR_OUT_OF_MEMORY; }, &size, size);
}

u64 pinned(size_t size) {
  u64 address = take_from_host(size);
  tell_of_memory("cuMemHostAlloc", SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC, address, size);
  return address;
}

void host_register(u64 address, size_t size) {
  live[address] = address + size;
  tell_of_memory("cuMemHostRegister_v2", SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC, address, size);
}

void release(u64 address) {
  live.erase(address);
  if (address >> 40 == DEVICE >> 40) {
    tell_of_memory("cuMemFree_v2", SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE, address, 0);
  } else {
    tell_of_memory("cuMemFreeHost", SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE, address, 0);
  }
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  auto [start, end] = *std::prev(live.upper_bound(address));
  return *base = start, *size = end - start, CUDA_SUCCESS;
}

// A handle has the exporter's process id, and then the address and the size, or the event.
void export_memory(u64* handle, u64 address) {
  handle[0] = getpid(), handle[1] = address, handle[2] = live[address] - address;
  call("cuIpcGetMemHandle", DOES(), handle, address);
}

u64 import_memory(CUipcMemHandle* handle) {
  u64 address = take(((u64*)handle)[2]);
  call("cuIpcOpenMemHandle_v2", DOES(), &address, *handle);
  return address;
}

void close_memory(u64 address) {
  live.erase(address);
  call("cuIpcCloseMemHandle", DOES(), address);
}

// A page for each handle, whose number is its address.
u64 mapped(size_t pages, bool on_host) {
  u64 size = pages * DEVICE_PAGE, start = on_host ? take_from_host(size) : take(size);
  CUmemAllocationProp properties = {};
  cuMemGetAllocationPropertiesFromHandle(&properties, start);
  call("cuMemAddressReserve", DOES(), &start, size);
  for (u64 at = start; at < start + size; at += DEVICE_PAGE) {
    call("cuMemCreate", DOES(), &at, DEVICE_PAGE, &properties);
    call("cuMemMap", DOES(), at, DEVICE_PAGE, u64(0), at);
  }
  call("cuMemSetAccess", DOES(), start, size);
  return start;
}

void sync_memops(u64 address) {
  unsigned on = 1;
  call("cuPointerSetAttribute", DOES(), &on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
}

void copy(u64 to, u64 from, size_t size, CUstream stream, bool async) {
  auto data = copy_data(to, from, size, stream);
  call(async ? "cuMemcpyAsync" : "cuMemcpy",
       DOES(tell(SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CBID_MEMCPY_STARTING, &data)), to, from, size, stream);
}

void copy_batch(u64* to, u64* from, size_t* sizes, size_t count, CUmemcpySrcAccessOrder order,
                CUstream stream) {
  CUmemcpyAttributes attributes = {};
  attributes.srcAccessOrder = order;
  size_t first = 0;
  auto body = DOES(for (size_t i = 0; i < count; i++) {
    auto data = copy_data(to[i], from[i], sizes[i], stream);
    tell(SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CBID_MEMCPY_BATCH_ITEM_STARTING, &data);
  });
  call("cuMemcpyBatchAsync_v2", body, to, from, sizes, count, &attributes, &first, size_t(1),
       stream);
}

void fill(u64 address, size_t size, CUstream stream) {
  Sanitizer_MemsetData data = {CONTEXT, stream, handle_of(stream), address, size, 1, 0, 1, 0, 1};
  call("cuMemsetD8Async", DOES(tell(SANITIZER_CB_DOMAIN_MEMSET, 1, &data)), address, '\0', size, stream);
}

void discard(u64 address, size_t size, CUstream stream) {
  call("cuMemDiscardBatchAsync", DOES(), &address, &size, size_t(1), u64(0), stream);
}

}  // extern "C"
