
// The runtime finds the driver's own calls, so there is no library to link.
#define DRIVER(name) ((decltype(&name))driver_function(#name))
void* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableLegacyStream));
#else
  CHECK(cudaGetDriverEntryPoint(name, &function, cudaEnableLegacyStream));
#endif
  require(function, name);
  return function;
}

#define CHECK_DRIVER(call) check_driver(call, #call, __LINE__)
void check_driver(CUresult status, const char* call, int line) {
  if (status == CUDA_SUCCESS) return;
  const char* error = nullptr;
  DRIVER(cuGetErrorName)(status, &error);
  call_failed(call, line, error ? error : "an unknown error");
}

CUmemLocation location(int where) {
  if (where == HOST) return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  return {CU_MEM_LOCATION_TYPE_DEVICE, where};
}

CUmemAllocationProp memory_at(int where) {
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = location(where);
  return properties;
}

size_t granule(int where) {
  CUmemAllocationProp properties = memory_at(where);
  size_t size;
  CHECK_DRIVER(DRIVER(cuMemGetAllocationGranularity)(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return size;
}

CUmemGenericAllocationHandle create_handle(size_t size, int where) {
  CUmemAllocationProp properties = memory_at(where);
  CUmemGenericAllocationHandle handle;
  CHECK_DRIVER(DRIVER(cuMemCreate)(&handle, size, &properties, 0));
  return handle;
}

void set_access(char* start, size_t size, std::vector<int> places, CUmemAccess_flags flags) {
  std::vector<CUmemAccessDesc> descriptors;
  for (int where : places) descriptors.push_back({location(where), flags});
  CHECK_DRIVER(DRIVER(cuMemSetAccess)((CUdeviceptr)start, size, descriptors.data(), descriptors.size()));
}

unsigned long long access_of(char* start, int where) {
  CUmemLocation asked = location(where);
  unsigned long long flags;
  CHECK_DRIVER(DRIVER(cuMemGetAccess)(&flags, &asked, (CUdeviceptr)start));
  return flags;
}

void prefetch(char* start, size_t size, int where, cudaStream_t stream) {
#if CUDART_VERSION >= 13000
  cudaMemLocation to = {where == HOST ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, where};
  CHECK(cudaMemPrefetchAsync(start, size, to, 0, stream));
#else
  CHECK(cudaMemPrefetchAsync(start, size, where == HOST ? cudaCpuDeviceId : where, stream));
#endif
}

__device__ unsigned long long ticks() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}
double ticks_per_second(int) { return 1e9; }
