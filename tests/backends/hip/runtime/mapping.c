// HIP: mapping, and the access descriptors that pools take too.
#include "machine.h"

#include <sys/mman.h>
#include <unistd.h>

typedef struct Handle { int file, home, holders; size_t size; } Handle;

#define WHOLE(size) ((size) && (size_t)(size) % GRANULE == 0)

// A device or HOST, or -1 for what this release does not know.
int home_of(Location location) {
  if (location.type == 1 && (unsigned)location.id < DEVICES) return location.id;
  return location.type == 2 && release() >= 70200000 ? HOST : -1;
}

int check_descriptors(const Descriptor* descriptors, size_t count) {
  bool repeated[HOST + 1] = {0};
  NEED(descriptors && count);
  for (size_t at = 0; at < count; at++) {
    int home = home_of(descriptors[at].location), flags = descriptors[at].flags;
    NEED(home >= 0 && (flags == 0 || flags == READ || flags == (READ | WRITE)));
    NEED(!repeated[home]);
    repeated[home] = true;
  }
  return 0;
}

int hipMemGetAllocationGranularity(size_t* granule, const Properties* properties, int option) {
  NEED(properties->type == 1 && option == 0);
  return *granule = GRANULE, home_of(properties->location) < 0 ? hipInvalidValue : 0;
}

static void* unusable_pages(void* at, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  return mmap(at, size, PROT_NONE, flags, -1, 0);
}

int hipMemAddressReserve(void** pointer, size_t size, size_t align, void* hint, uint64_t flags) {
  NEED(WHOLE(size) && align <= GRANULE && !hint && !flags);
  if ((*pointer = unusable_pages(NULL, size)) == MAP_FAILED) return hipOutOfMemory;
  return add_region(*pointer, size, RESERVED, HOST), 0;
}

int hipMemAddressFree(void* pointer, size_t size) {
  Region* region = region_at(pointer, RESERVED);
  NEED(region && region->base == pointer && region->size == size);
  return munmap(pointer, size), remove_region(region), 0;
}

int hipMemCreate(Handle** handle, size_t size, const Properties* properties, uint64_t flags) {
  int home = home_of(properties->location);
  NEED(WHOLE(size) && home >= 0 && properties->type == 1 && !flags);
  if (size > MEMORY - used[home]) return hipOutOfMemory;
  int file = memfd_create("stand-in", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, size)) return hipOutOfMemory;
  *handle = malloc(sizeof(Handle));
  **handle = (Handle){file, home, 1, size};
  return used[home] += size, 0;
}

int hipMemRelease(Handle* handle) {
  NEED(handle && handle->holders > 0);
  if (!--handle->holders) close(handle->file), used[handle->home] -= handle->size;
  return 0;
}

int hipMemMap(char* pointer, size_t size, size_t offset, Handle* handle, uint64_t flags) {
  Region* reserved = region_at(pointer, RESERVED);
  NEED(handle && handle->holders > 0 && size == handle->size && !offset && !flags);
  NEED(WHOLE(pointer) && reserved && pointer + size <= reserved->base + reserved->size);
  NEED(!region_at(pointer, MAPPED) && !region_at(pointer + size - 1, MAPPED));
  mmap(pointer, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, handle->file, 0);
  add_region(pointer, size, MAPPED, handle->home)->handle = handle;
  return handle->holders++, 0;
}

int hipMemUnmap(void* pointer, size_t size) {
  Region* region = region_at(pointer, MAPPED);
  NEED(region && region->base == pointer && region->size == size);
  unusable_pages(pointer, size);
  hipMemRelease(region->handle);
  return remove_region(region), 0;
}

int hipMemSetAccess(void* pointer, size_t size, const Descriptor* descriptors, size_t count) {
  Region* region = region_at(pointer, MAPPED);
  NEED(region && region->base == pointer && region->size == size);
  NEED(!check_descriptors(descriptors, count));
  NEED(count == 1 || release() >= 60200000);
  // These count from the range's first mapping. It is silent, as the back end expects it.
  Region* first = region_at(region_at(pointer, RESERVED)->base, MAPPED);
  if (release() >= 70000000 && release() < 70300000 && first && first->size != size)
    return hipInvalidValue;
  for (size_t at = 0; at < count; at++)
    region->grants[home_of(descriptors[at].location)] = descriptors[at].flags;
  return 0;
}

int hipMemGetAccess(uint64_t* flags, const Location* location, void* pointer) {
  Region* region = region_at(pointer, MAPPED);
  NEED(region && (unsigned)home_of(*location) < DEVICES);
  return *flags = region->grants[location->id], 0;
}
