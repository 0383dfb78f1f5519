// A stand-in for ROCm's libraries, on host memory. It checks what it is handed, and says on
// stderr why it refuses a call. It is no evidence of what AMD's hardware does.
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 4, HOST = DEVICES, GRANULE = 4096, ENGINES = 8, READ = 1, WRITE = 2 };
#define MEMORY (16ull << 30)
#define ARCH "gfx90a:sramecc+:xnack-"
#define BUS(device) (0x90 - 0x10 * (device))

#define REFUSE_UNLESS(holds, status)                                   \
  do {                                                                 \
    if (!(holds)) {                                                    \
      fprintf(stderr, "stand-in: %s needs %s\n", __func__, #holds);    \
      return status;                                                   \
    }                                                                  \
  } while (0)

enum { hipInvalidValue = 1, hipOutOfMemory = 2, hipNotReady = 600 };
#define NEED(holds) REFUSE_UNLESS(holds, hipInvalidValue)

typedef enum {
  PLAIN = 1, POOLED = 2, PINNED = 4, MAPPED = 8, RESERVED = 16, MANAGED = 32, REGISTERED = 64,
  GRAPHED = 128,
} Kind;
#define USABLE (~RESERVED)

typedef struct { int type, id; } Location;
typedef struct { Location location; int flags; } Descriptor;
typedef struct { int type, handle_types; Location location; } Properties;

typedef struct Pool {
  int device;
  bool destroyed, peers[DEVICES];
  size_t used, held, threshold;
  struct Pool* next;
} Pool;

enum { STREAM = 0x57EA, EVENT = 0xE7E7, GRAPH = 0x6EA9, INSTANCE = 0x1257 };
typedef struct { void (*work)(void*); void* data; size_t size; } Node;
typedef struct { int kind, device; void* origin; size_t count; Node* nodes; } Graph;
typedef struct { int kind, device; Graph* graph; } Stream;

typedef struct Region {
  char* base;
  size_t size;
  Kind kind;
  int home;               // a device, or HOST
  int grants[HOST + 1];   // of a mapping
  struct Handle* handle;  // of a mapping
  Pool* pool;
  struct Region* next;
} Region;

// machine.c
extern int current;
extern size_t used[HOST + 1];
extern bool peers[DEVICES][DEVICES];
Region* add_region(void* base, size_t size, Kind kind, int home);
void remove_region(Region* region);
Region* region_at(const void* pointer, int kinds);
bool within_one(const void* pointer, size_t size);
bool covered(const void* pointer, size_t size);
bool reaches(int device, const void* pointer, size_t size, int access);
int release(void);

// streams.c. Work waits in one queue until the host waits, so a forgotten wait shows.
bool on_current_device(const void* stream);
void enqueue(Stream* stream, void (*work)(void*), const void* data, size_t size);
void drain(void);

// graphs.c
Graph* capture_of(const Stream* stream);

// memory.c
int allocate(void** pointer, size_t size, Kind kind, int home);
int deallocate(void* pointer, int kinds);

// mapping.c
int home_of(Location location);
int check_descriptors(const Descriptor* descriptors, size_t count);

// pools.c
void trim_pools(void);
