// HSA. Agent 1 is the CPU; the GPUs come in the reverse of HIP's order.
#include "machine.h"

enum { CPU = 1, FIRST_GPU = 100, ARGUMENT = 0x1001, ALLOCATION = 0x1003, UNOPENED = 0x100B };
#define VALID(holds) REFUSE_UNLESS(holds, ARGUMENT)
#define DEVICE(agent) ((int)(agent) - FIRST_GPU)
// GPUs see locked memory at another address than the host does.
#define GPU_VIEW ((uintptr_t)1 << 60)

static bool opened;
static struct { char* base; size_t size; } locks[2];

int hsa_init(void) { return opened = true, 0; }

int hsa_status_string(int status, const char** text) {
  *text = status == ALLOCATION ? "HSA_STATUS_ERROR_INVALID_ALLOCATION: no such memory"
          : status == ARGUMENT ? "HSA_STATUS_ERROR_INVALID_ARGUMENT: a bad argument"
                               : "HSA_STATUS_ERROR_NOT_INITIALIZED: call hsa_init";
  return 0;
}

int hsa_iterate_agents(int (*visit)(uint64_t, void*), void* data) {
  REFUSE_UNLESS(opened, UNOPENED);
  int status = visit(CPU, data);
  for (int device = DEVICES; device-- && !status;) status = visit(FIRST_GPU + device, data);
  return status;
}

static bool is_agent(uint64_t agent) { return agent == CPU || agent - FIRST_GPU < DEVICES; }

int hsa_agent_get_info(uint64_t agent, int attribute, uint32_t* value) {
  VALID(is_agent(agent));
  if (attribute == 17) return *value = agent != CPU, 0;
  VALID(agent != CPU);
  switch (attribute) {
    case 0xA006: return *value = BUS(DEVICE(agent)) << 8, 0;
    case 0xA00F: return *value = 1, 0;
    case 0xA10A: return *value = 2, 0;
    case 0xA10B: return *value = ENGINES - 2, 0;
  }
  VALID(!"a known attribute");
  return 0;
}

int hsa_amd_memory_lock(char* pointer, size_t size, void* agents, int count, uintptr_t* seen) {
  int slot = locks[0].base != NULL;
  VALID(size && !agents && !count && !region_at(pointer, USABLE) && !locks[slot].base);
  locks[slot].base = pointer, locks[slot].size = size;
  return *seen = (uintptr_t)pointer | GPU_VIEW, 0;
}

int hsa_amd_memory_unlock(char* pointer) {
  int slot = locks[0].base != pointer;
  VALID(locks[slot].base == pointer);
  return locks[slot].base = NULL, 0;
}

static void* host_view(const void* pointer) { return (void*)((uintptr_t)pointer & ~GPU_VIEW); }

static bool locked(const void* pointer, size_t size) {
  for (int slot = 0; slot < 2; slot++)
    if (((uintptr_t)locks[slot].base | GPU_VIEW) == (uintptr_t)pointer)
      return size <= locks[slot].size;
  return false;
}

int hsa_amd_memory_fill(uint32_t* pointer, uint32_t value, size_t words) {
  REFUSE_UNLESS(opened, UNOPENED);
  VALID(pointer && (uintptr_t)pointer % 4 == 0);
  REFUSE_UNLESS(within_one(pointer, 4 * words) || locked(pointer, 4 * words), ALLOCATION);
  for (pointer = host_view(pointer); words--;) *pointer++ = value;
  return 0;
}

typedef struct { int permissions; uint64_t agent; } Access;

int hsa_amd_vmem_set_access(void* pointer, size_t size, const Access* access, size_t count) {
  Region* region = region_at(pointer, MAPPED);
  REFUSE_UNLESS(region && region->base == pointer && region->size == size, ALLOCATION);
  VALID(count == 1 && is_agent(access->agent));
  region->grants[access->agent == CPU ? HOST : DEVICE(access->agent)] = access->permissions;
  return 0;
}

// As on gfx90a: engine 0 only uploads, and the first two do not reach other GPUs.
static unsigned engines(uint64_t to_agent, uint64_t from_agent) {
  int first = from_agent == CPU || to_agent == from_agent ? 0 : to_agent == CPU ? 1 : 2;
  return (1u << ENGINES) - (1u << first);
}

int hsa_amd_memory_copy_engine_status(uint64_t to_agent, uint64_t from_agent, uint32_t* mask) {
  VALID(is_agent(to_agent) && is_agent(from_agent) && to_agent != from_agent);
  return *mask = engines(to_agent, from_agent), 0;
}

// A copy happens only once it is waited for, and the first wait ends early, as a real one may.
typedef struct { int64_t value; void *to, *from; size_t size; int waits; } Signal;

int hsa_signal_create(int64_t value, uint32_t count, void* consumers, Signal** signal) {
  VALID(!count && !consumers);
  *signal = calloc(1, sizeof(Signal));
  return (*signal)->value = value, 0;
}

int hsa_signal_destroy(Signal* signal) {
  VALID(!signal->size);
  return free(signal), 0;
}

int64_t hsa_signal_wait_scacquire(Signal* signal, int condition, int64_t bound, uint64_t timeout,
                                  int state) {
  REFUSE_UNLESS(condition == 2 && bound == 1 && timeout && state < 2 && signal->size, -1);
  if (!signal->waits++) return signal->value;
  memmove(signal->to, signal->from, signal->size);
  return signal->size = 0, --signal->value;
}

int hsa_amd_memory_async_copy_on_engine(void* to, uint64_t to_agent, void* from,
                                        uint64_t from_agent, size_t size, uint32_t count,
                                        void* after, Signal* done, unsigned engine, bool force) {
  VALID(is_agent(to_agent) && is_agent(from_agent) && (to_agent != CPU || from_agent != CPU));
  VALID(!count && !after && done && done->value == 1);
  VALID(__builtin_popcount(engine) == 1 && engine & engines(to_agent, from_agent));
  VALID(force || to_agent != from_agent);
  int device = DEVICE(from_agent == CPU ? to_agent : from_agent);
  VALID(locked(to, size) || reaches(device, to, size, WRITE));
  VALID(locked(from, size) || reaches(device, from, size, READ));
  if (getenv("STAND_IN_LOG"))
    fprintf(stderr, "stand-in: engine %d of device %d\n", __builtin_ctz(engine), device);
  *done = (Signal){1, host_view(to), host_view(from), size, 0};
  return 0;
}
