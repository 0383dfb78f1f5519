
hipMemLocation location(int where) {
  if (where == HOST) return {(hipMemLocationType)2, 0};  // older headers have no name for it
  return {hipMemLocationTypeDevice, where};
}

hipMemAllocationProp memory_at(int where) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location = location(where);
  return properties;
}

size_t granule(int where) {
  hipMemAllocationProp properties = memory_at(where);
  size_t size;
  CHECK(hipMemGetAllocationGranularity(&size, &properties, hipMemAllocationGranularityMinimum));
  return size;
}

hipMemGenericAllocationHandle_t create_handle(size_t size, int where) {
  hipMemAllocationProp properties = memory_at(where);
  hipMemGenericAllocationHandle_t handle;
  CHECK(hipMemCreate(&handle, size, &properties, 0));
  return handle;
}

void set_access(char* start, size_t size, std::vector<int> places, hipMemAccessFlags flags) {
  for (int where : places) {  // one at a time, for ROCm 6.1
    hipMemAccessDesc descriptor = {location(where), flags};
    CHECK(hipMemSetAccess(start, size, &descriptor, 1));
  }
}

unsigned long long access_of(char* start, int where) {
  hipMemLocation asked = location(where);
  unsigned long long flags;
  CHECK(hipMemGetAccess(&flags, &asked, start));
  return flags;
}

void prefetch(char* start, size_t size, int where, hipStream_t stream) {
  CHECK(hipMemPrefetchAsync(start, size, where == HOST ? hipCpuDeviceId : where, stream));
}

#define CHECK_HSA(call) check_hsa(call, #call, __LINE__)
void check_hsa(hsa_status_t status, const char* call, int line) {
  if (status == HSA_STATUS_SUCCESS) return;
  const char* error = "an unknown error";
  hsa_status_string(status, &error);
  call_failed(call, line, error);
}

__device__ unsigned long long ticks() { return wall_clock64(); }
double ticks_per_second(int device) {
  int kilohertz;
  CHECK(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, device));
  return kilohertz ? 1e3 * kilohertz : 1e8;
}
