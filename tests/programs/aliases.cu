// stream-race: two streams write the same memory through two mappings of it.
#include <cuda.h>
#include "common.cuh"
#define DRIVER(name) ({ void* f; OK(cudaGetDriverEntryPointByVersion(#name, &f, 12000, 0)); (decltype(&name))f; })
int main(int argc, char** argv) {
  const size_t size = 2 << 20;
  cudaStream_t worker = new_stream();
  CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr base;
  OK(DRIVER(cuMemCreate)(&handle, size, &kind, 0));
  OK(DRIVER(cuMemAddressReserve)(&base, 2 * size, 0, 0, 0));
  for (CUdeviceptr at : {base, base + size}) OK(DRIVER(cuMemMap)(at, size, 0, handle, 0));
  OK(DRIVER(cuMemSetAccess)(base, 2 * size, &access, 1));
  produce<<<BLOCKS, 256, 0, worker>>>((int*)base);  // FIRST
  if (mended(argc, argv)) order(worker, 0);
  OK(cudaMemset((char*)base + size, 0, 4));  // SECOND
  OK(cudaDeviceSynchronize());
  OK(DRIVER(cuMemUnmap)(base, 2 * size));
}
