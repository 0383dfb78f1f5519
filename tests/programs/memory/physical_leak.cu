// leak: physical memory is unmapped, and its handle is never released.
#include "driver.cuh"
int main(int argc, char** argv) {
  OK(cudaFree(0));
  size_t size = 8 << 20;
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr address;
  OK(DRV(cuMemAddressReserve)(&address, size, 0, 0, 0));
  for (int round = 0; round < 8; round++) {
    CUmemGenericAllocationHandle handle;
    OK(DRV(cuMemCreate)(&handle, size, &properties, 0));  // FIRST
    OK(DRV(cuMemMap)(address, size, 0, handle, 0));
    OK(DRV(cuMemSetAccess)(address, size, &access, 1));
    produce<<<BLOCKS, 256>>>((int*)address);
    OK(cudaDeviceSynchronize());
    OK(DRV(cuMemUnmap)(address, size));
    if (mended(argc, argv)) OK(DRV(cuMemRelease)(handle));
  }
}
