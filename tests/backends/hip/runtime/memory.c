// HIP: devices, peers, allocation, memsets and copies.
#include "machine.h"

#include <sys/mman.h>

#define IS_DEVICE(device) ((unsigned)(device) < DEVICES)

int hipRuntimeGetVersion(int* version) { return *version = release(), 0; }
int hipGetLastError(void) { return 0; }
int hipGetDeviceCount(int* count) { return *count = DEVICES, 0; }

int hipSetDevice(int device) {
  NEED(IS_DEVICE(device));
  return current = device, 0;
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  enum { NAME = 0, TOTAL_MEMORY = 288, ARCH_NAME = 1160 };
  NEED(IS_DEVICE(device));
  strcpy(properties + NAME, "Stand-in AMD GPU");
  strcpy(properties + ARCH_NAME, ARCH);
  return *(size_t*)(properties + TOTAL_MEMORY) = MEMORY, 0;
}

int hipDeviceGetPCIBusId(char* text, int size, int device) {
  NEED(IS_DEVICE(device) && size > 12);
  return sprintf(text, "0001:%02x:00.0", BUS(device)), 0;
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  NEED(IS_DEVICE(device));
  if (attribute == 60 && getenv("STAND_IN_NO_MEMORY_CLOCK")) return hipInvalidValue;
  switch (attribute) {
    case 19: return *value = 8 << 20, 0;     // L2 cache
    case 59: return *value = 4096, 0;        // memory bus width
    case 60: return *value = 1600000, 0;     // memory clock, kHz
    case 63: return *value = 2, 0;           // compute units
    case 74: return *value = 64 << 10, 0;    // shared memory
    case 24:                                 // managed memory
    case 88:                                 // pools
    case 89: return *value = !getenv("STAND_IN_PLAIN_MEMORY"), 0;  // mapping
    case 10017: return *value = 100000, 0;   // wall clock, kHz
  }
  return hipInvalidValue;
}

int hipDeviceCanAccessPeer(int* can, int device, int peer) {
  NEED(IS_DEVICE(device) && IS_DEVICE(peer));
  return *can = device != peer, 0;
}

int hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  NEED(IS_DEVICE(peer) && peer != current && !flags && !peers[current][peer]);
  return peers[current][peer] = true, 0;
}

int hipDeviceDisablePeerAccess(int peer) {
  NEED(IS_DEVICE(peer) && peers[current][peer]);
  return peers[current][peer] = false, 0;
}

int hipMemGetInfo(size_t* available, size_t* total) {
  return *available = MEMORY - used[current], *total = MEMORY, 0;
}

int allocate(void** pointer, size_t size, Kind kind, int home) {
  NEED(size);
  if (size > MEMORY - used[home]) return hipOutOfMemory;
  *pointer = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  if (*pointer == MAP_FAILED) return hipOutOfMemory;
  memset(*pointer, 0xA5, size < 1 << 16 ? size : 1 << 16);  // fresh memory is not zero
  add_region(*pointer, size, kind, home);
  return used[home] += size, 0;
}

int deallocate(void* pointer, int kinds) {
  Region* region = region_at(pointer, kinds);
  NEED(region && region->base == pointer);
  if (region->kind == GRAPHED) return 0;  // each launch has the same address
  drain();
  if (region->pool) region->pool->used -= region->size;
  munmap(pointer, region->size);
  used[region->home] -= region->size;
  return remove_region(region), 0;
}

int hipMalloc(void** pointer, size_t size) { return allocate(pointer, size, PLAIN, current); }
int hipFree(void* pointer) { return deallocate(pointer, PLAIN | POOLED | MANAGED | GRAPHED); }
int hipHostFree(void* pointer) { return deallocate(pointer, PINNED); }

int hipHostMalloc(void** pointer, size_t size, unsigned flags) {
  NEED(flags == 3);  // portable and mapped
  return allocate(pointer, size, PINNED, HOST);
}

int hipMallocManaged(void** pointer, size_t size, unsigned flags) {
  NEED(flags == 1 && !getenv("STAND_IN_PLAIN_MEMORY"));  // attached globally
  return allocate(pointer, size, MANAGED, HOST);
}

int hipMemPrefetchAsync(void* pointer, size_t size, int device, Stream* stream) {
  NEED(on_current_device(stream) && !capture_of(stream) && (IS_DEVICE(device) || device == -1));
  NEED(region_at(pointer, MANAGED) && within_one(pointer, size));
  return 0;
}

int hipHostRegister(void* pointer, size_t size, unsigned flags) {
  NEED(flags == 3 && size && !region_at(pointer, ~0));  // portable and mapped
  return add_region(pointer, size, REGISTERED, HOST), 0;
}

int hipHostGetDevicePointer(void** seen, void* pointer, unsigned flags) {
  NEED(region_at(pointer, PINNED | REGISTERED) && !flags);
  return *seen = (char*)pointer + (getenv("STAND_IN_OWN_ADDRESSES") ? GRANULE : 0), 0;
}

int hipHostUnregister(void* pointer) {
  Region* region = region_at(pointer, REGISTERED);
  NEED(region && region->base == pointer);
  return drain(), remove_region(region), 0;
}

typedef struct { int type, device; } Attributes;

int hipPointerGetAttributes(Attributes* found, void* pointer) {
  Region* region = region_at(pointer, USABLE);
  found->type = !region ? 0 : region->home == HOST ? 1 : 2;
  found->device = !region ? -2 : region->home % HOST;
  return 0;
}

typedef struct { char* to; const char* from; size_t size; uint32_t value; int width; } Move;

static void set(void* data) {
  Move move = *(Move*)data;
  if (move.width == 1) memset(move.to, move.value, move.size);
  if (move.width == 2)
    for (size_t at = 0; at < move.size / 2; at++) ((uint16_t*)move.to)[at] = move.value;
  if (move.width == 4)
    for (size_t at = 0; at < move.size / 4; at++) ((uint32_t*)move.to)[at] = move.value;
}

static int queue_set(void* to, uint32_t value, int width, size_t count, void* stream) {
  NEED(on_current_device(stream));
  NEED((uintptr_t)to % width == 0);
  NEED(reaches(current, to, width * count, WRITE));
  return enqueue(stream, set, &(Move){to, NULL, width * count, value, width}, sizeof(Move)), 0;
}

int hipMemsetD8Async(void* to, uint8_t value, size_t count, void* stream) {
  return queue_set(to, value, 1, count, stream);
}

int hipMemsetD16Async(void* to, uint16_t value, size_t count, void* stream) {
  return queue_set(to, value, 2, count, stream);
}

int hipMemsetD32Async(void* to, int value, size_t count, void* stream) {
  return queue_set(to, value, 4, count, stream);
}

static void copy(void* data) {
  Move* move = data;
  memmove(move->to, move->from, move->size);
}

int hipMemcpyAsync(void* to, const void* from, size_t size, int kind, void* stream) {
  enum { DEFAULT = 4, NO_COMPUTE_UNITS = 1024 };
  NEED(on_current_device(stream) && to && from && (kind == DEFAULT || kind == NO_COMPUTE_UNITS));
  if (!size) return 0;
  bool to_known = region_at(to, ~0), from_known = region_at(from, ~0);
  NEED(!to_known || covered(to, size));
  NEED(!from_known || covered(from, size));
  if (kind == NO_COMPUTE_UNITS && getenv("STAND_IN_LOG"))
    fprintf(stderr, "stand-in: any engine of device %d\n", current);
  enqueue(stream, copy, &(Move){to, from, size, 0, 1}, sizeof(Move));
  return 0;
}

int hipMemset2DAsync(char* to, size_t pitch, int value, size_t size, size_t rows, void* stream) {
  NEED(size <= pitch && within_one(to, (rows - 1) * pitch + size));
  for (size_t row = 0; row < rows; row++) NEED(!queue_set(to + row * pitch, value, 1, size, stream));
  return 0;
}

int hipMemcpy2DAsync(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t size,
                     size_t rows, int kind, void* stream) {
  NEED(size <= to_pitch && size <= from_pitch);
  for (size_t row = 0; row < rows; row++)
    NEED(!hipMemcpyAsync(to + row * to_pitch, from + row * from_pitch, size, kind, stream));
  return 0;
}
