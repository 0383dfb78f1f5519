// What HIP and HSA both know: which memory exists, and who can reach it.
#include "machine.h"

int current;
size_t used[HOST + 1];
bool peers[DEVICES][DEVICES];
static Region* regions;

int release(void) {
  const char* chosen = getenv("STAND_IN_HIP_VERSION");
  return chosen ? atoi(chosen) : 70200000;
}

Region* add_region(void* base, size_t size, Kind kind, int home) {
  Region* region = malloc(sizeof *region);
  *region = (Region){base, size, kind, home, .next = regions};
  return regions = region;
}

void remove_region(Region* region) {
  Region** link = &regions;
  while (*link != region) link = &(*link)->next;
  *link = region->next;
  free(region);
}

Region* region_at(const void* pointer, int kinds) {
  for (Region* region = regions; region; region = region->next)
    if (region->kind & kinds && (size_t)((char*)pointer - region->base) < region->size)
      return region;
  return NULL;
}

bool within_one(const void* pointer, size_t size) {
  Region* region = region_at(pointer, USABLE);
  return region && size <= (size_t)(region->base + region->size - (char*)pointer);
}

static bool allows(const Region* region, int device, int access) {
  if (region->kind == MAPPED) return (region->grants[device] & access) == access;
  if (region->home == HOST || region->home == device) return true;
  return region->pool ? region->pool->peers[device] : peers[device][region->home];
}

// A range lies in one allocation, or in mappings that adjoin. No access means any memory will do.
bool reaches(int device, const void* pointer, size_t size, int access) {
  Region* region = region_at(pointer, USABLE);
  while (region && (!access || allows(region, device, access))) {
    char* end = region->base + region->size;
    if (size <= (size_t)(end - (char*)pointer)) return true;
    region = region->kind == MAPPED ? region_at(end, MAPPED) : NULL;
  }
  return false;
}

bool covered(const void* pointer, size_t size) { return reaches(0, pointer, size, 0); }
