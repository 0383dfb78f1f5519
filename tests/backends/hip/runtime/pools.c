// HIP: stream-ordered memory and its pools.
#include "machine.h"

static Pool defaults[DEVICES], *created;

int hipDeviceGetDefaultMemPool(Pool** pool, int device) {
  NEED((unsigned)device < DEVICES);
  return defaults[device].device = device, *pool = &defaults[device], 0;
}

int hipMemPoolCreate(Pool** pool, const Properties* properties) {
  int device = home_of(properties->location);
  NEED(properties->type == 1 && (unsigned)device < DEVICES && !getenv("STAND_IN_PLAIN_MEMORY"));
  *pool = malloc(sizeof(Pool));
  return **pool = (Pool){.device = device, .next = created}, created = *pool, 0;
}

int hipMemPoolDestroy(Pool* pool) {
  NEED(!pool->destroyed && pool != &defaults[pool->device]);
  return pool->destroyed = true, 0;
}

int hipMemPoolSetAttribute(Pool* pool, int attribute, const uint64_t* value) {
  NEED(!pool->destroyed && attribute == 4);  // release threshold
  return pool->threshold = *value, 0;
}

int hipMemPoolGetAttribute(Pool* pool, int attribute, uint64_t* value) {
  NEED(!pool->destroyed && attribute == 5);  // reserved now
  return *value = pool->held, 0;
}

int hipMemPoolTrimTo(Pool* pool, size_t keep) {
  NEED(!pool->destroyed);
  if (keep < pool->held) pool->held = keep < pool->used ? pool->used : keep;
  return 0;
}

void trim_pools(void) {
  for (Pool* pool = created; pool; pool = pool->next)
    if (!pool->destroyed) hipMemPoolTrimTo(pool, pool->threshold);
}

int hipMemPoolSetAccess(Pool* pool, const Descriptor* descriptors, size_t count) {
  NEED(!pool->destroyed && !check_descriptors(descriptors, count));
  for (size_t at = 0; at < count; at++) {
    int device = home_of(descriptors[at].location);
    NEED(device < DEVICES && device != pool->device);
    NEED(descriptors[at].flags);  // access cannot be taken back
    pool->peers[device] = true;
  }
  return 0;
}

int hipMallocFromPoolAsync(void** pointer, size_t size, Pool* pool, Stream* stream) {
  NEED(on_current_device(stream) && !pool->destroyed && !getenv("STAND_IN_PLAIN_MEMORY"));
  int status = allocate(pointer, size, capture_of(stream) ? GRAPHED : POOLED, pool->device);
  if (status) return status;
  region_at(*pointer, USABLE)->pool = pool;
  if (capture_of(stream)) return used[pool->device] -= size, 0;
  if ((pool->used += size) > pool->held) pool->held = pool->used;
  return 0;
}

int hipMallocAsync(void** pointer, size_t size, Stream* stream) {
  Pool* pool;
  hipDeviceGetDefaultMemPool(&pool, current);
  return hipMallocFromPoolAsync(pointer, size, pool, stream);
}

int hipFreeAsync(void* pointer, Stream* stream) {
  NEED(on_current_device(stream) && !getenv("STAND_IN_PLAIN_MEMORY"));
  return deallocate(pointer, capture_of(stream) ? GRAPHED : PLAIN | POOLED | GRAPHED);
}
