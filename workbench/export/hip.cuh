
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

char* round_up(char* pointer, size_t align) { return pointer + -(size_t)pointer % align; }

void* device_address(char* registered) {
  void* address;
  CHECK(hipHostGetDevicePointer(&address, registered, 0));
  return address;
}

hipError_t set_access(char* start, size_t size, int where, hipMemAccessFlags flags) {
  hipMemAccessDesc descriptor = {location(where), flags};
  return hipMemSetAccess(start, size, &descriptor, 1);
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

unsigned agent_info(hsa_agent_t agent, int attribute) {
  unsigned value = 0;
  CHECK_HSA(hsa_agent_get_info(agent, (hsa_agent_info_t)attribute, &value));
  return value;
}

// HIP can hide and reorder devices, so a GPU is found by its PCI address.
hsa_agent_t agent_at(int where) {
  std::vector<hsa_agent_t> agents;
  auto add = [](hsa_agent_t agent, void* list) {
    ((std::vector<hsa_agent_t>*)list)->push_back(agent);
    return (hsa_status_t)HSA_STATUS_SUCCESS;
  };
  CHECK_HSA(hsa_iterate_agents(add, &agents));
  char address[64] = "";
  unsigned domain = 0, bus = 0, device = 0, function = 0;
  if (where != HOST) CHECK(hipDeviceGetPCIBusId(address, sizeof address, where));
  sscanf(address, "%x:%x:%x.%x", &domain, &bus, &device, &function);
  for (hsa_agent_t agent : agents) {
    unsigned type = agent_info(agent, HSA_AGENT_INFO_DEVICE);
    if (where == HOST && type == HSA_DEVICE_TYPE_CPU) return agent;
    if (where != HOST && type == HSA_DEVICE_TYPE_GPU &&
        agent_info(agent, HSA_AMD_AGENT_INFO_DOMAIN) == domain &&
        agent_info(agent, HSA_AMD_AGENT_INFO_BDFID) == (bus << 8 | device << 3 | function))
      return agent;
  }
  call_failed("hsa_iterate_agents", __LINE__, "no agent for the device");
}

// One major release of HIP refuses some valid grants, which HSA, the layer under it, accepts.
void set_access_or_ask_hsa(char* start, size_t size, int where, hipMemAccessFlags flags, int release) {
  int version;
  CHECK(hipRuntimeGetVersion(&version));
  hipError_t status = set_access(start, size, where, flags);
  if (status == hipSuccess || version / 10000000 != release) return check(status, "hipMemSetAccess", __LINE__);
  hsa_amd_memory_access_desc_t descriptor = {(hsa_access_permission_t)flags, agent_at(where)};
  CHECK_HSA(hsa_amd_vmem_set_access(start, size, &descriptor, 1));
}

__device__ unsigned long long ticks() { return wall_clock64(); }
double ticks_per_second(int device) {
  int kilohertz;
  CHECK(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, device));
  return kilohertz ? 1e3 * kilohertz : 1e8;
}
