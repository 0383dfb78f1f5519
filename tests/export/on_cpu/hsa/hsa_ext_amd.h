// What an exported HIP program uses of HSA, for the stand-in for ROCm.
#pragma once
#include <cstddef>
#include <cstdint>

typedef int hsa_status_t, hsa_device_type_t, hsa_agent_info_t, hsa_access_permission_t;
struct hsa_agent_t { uint64_t handle; };
struct hsa_amd_memory_access_desc_t { int permissions; hsa_agent_t agent_handle; };
enum {
  HSA_STATUS_SUCCESS = 0, HSA_DEVICE_TYPE_CPU = 0, HSA_DEVICE_TYPE_GPU = 1,
  HSA_AGENT_INFO_DEVICE = 17, HSA_AMD_AGENT_INFO_BDFID = 0xA006, HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F,
};

extern "C" {
int hsa_init(), hsa_status_string(int, const char**);
int hsa_iterate_agents(int (*)(hsa_agent_t, void*), void*), hsa_agent_get_info(hsa_agent_t, int, void*);
int hsa_amd_vmem_set_access(void*, size_t, const hsa_amd_memory_access_desc_t*, size_t);
int hsa_amd_memory_fill(void*, uint32_t, size_t);
int hsa_amd_memory_lock(void*, size_t, hsa_agent_t*, int, void**), hsa_amd_memory_unlock(void*);
}

inline const int hsa_opened = hsa_init();  // as the real HIP does at its first call
