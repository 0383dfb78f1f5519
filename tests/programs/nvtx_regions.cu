// out-of-bounds: an arena declares its regions to NVTX, and a kernel runs past the end of one.
#include <nvtx3/nvToolsExtMem.h>
#include "common.cuh"
int* take(nvtxMemHeapHandle_t heap, char* at, size_t size) {
  nvtxMemVirtualRangeDesc_t range = {size, at};
  nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
  nvtxMemRegionsRegister(nullptr, &batch);
  return (int*)at;
}
int main(int argc, char** argv) {
  char* arena;
  OK(cudaMalloc(&arena, 4 * BYTES));
  nvtxMemVirtualRangeDesc_t whole = {4 * BYTES, arena};
  nvtxMemHeapDesc_t description = {NVTX_EXT_COMPATID_MEM, sizeof description, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
  nvtxMemHeapHandle_t heap = nvtxMemHeapRegister(nullptr, &description);
  int *a = take(heap, arena, BYTES), *b = take(heap, arena + 2 * BYTES, BYTES);
  produce<<<BLOCKS + !mended(argc, argv), 256>>>(a);  // FIRST
  consume<<<BLOCKS, 256>>>(a, b);
  nvtxMemHeapUnregister(nullptr, heap);
  OK(cudaMemset(arena + BYTES, 0, BYTES));
  OK(cudaDeviceSynchronize());
}
