// What the patch, the drain kernel and the host share. NVRTC reads it too, so it includes nothing.
#pragma once

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 LAUNCHES = 1 << 20;  // a launch's id counts up to this, and starts again
constexpr u32 SLOTS = 1 << 21;
constexpr u32 SLOT_BITS = 1024;
constexpr u32 RING = 1 << 20;
constexpr u32 SPAN_SHIFT = 56;
constexpr u32 ADDRESS_BITS = 48;
constexpr u32 MAP_WORDS = 16;       // the part of a tensor map that holds anything
constexpr u32 PAGE_SHIFT = 21;      // of the device's pages
constexpr u32 SAMPLES = 1 << 16;
constexpr u32 SHIFTS = 6;

// The first nine fit in a key.
enum Kind : u32 {
  READ = 1,
  WRITE,
  ATOMIC,
  ATOMIC_LOAD,
  ATOMIC_STORE,
  SYSTEM_ATOMIC,
  BLOCK_ATOMIC,
  TENSOR_MAP,
  FLAGS,
  DRAINED,
  MAY_READ,
  MAY_WRITE,
  CONSTANT,
  REDUCTION,
  KINDS = 16,
};
enum Flag : u32 { TOO_MUCH = 1, DEVICE_HEAP = 2, POLLS = 4 };

// A hash table of bitmaps. A bit stands for one aligned access of 1 << shift bytes, so the
// result is exact to the byte, and wide accesses take little room.
//
// The table lies at a multiple of LAUNCHES, and a launch's callback data is that plus its id.
// The kernels of a graph cannot each be given their own, so there the top byte says how many
// bits of a kernel's grid id to add.
struct Table {
  u64 keys[SLOTS];  // id << 44 | (kind * SHIFTS + shift) << 38 | (address >> shift) / SLOT_BITS
  u32 bits[SLOTS][SLOT_BITS / 32];
  struct {
    u32 flags, blocks;
  } launches[LAUNCHES];
  u32 sampled[SAMPLES + 1];  // which launch and page each sample is of
  u32 sampling[SAMPLES];     // the same, as soon as a thread has begun to store it
  u32 full;                  // since the last drain, so that a search gives up early
  struct Ring* ring;
  u64 head, tail;  // of the ring; this tail may lag
};

// In host memory. Neither half of an entry is ever 0, so the host sees when it has arrived.
// An entry is a run, or a word of a bitmap. That has its bits as the size, (1 + shift) * KINDS added
// to the kind, and added to the address how many times it then repeats, which is less than 32.
struct alignas(16) Entry {
  u64 address;
  u64 rest;  // size << 32 | id << 8 | kind
};
struct Ring {
  Entry entries[RING];
  // An access to each page by each launch, which outlives a fault. The last is a misaligned one.
  Entry samples[SAMPLES + 1];
  u64 tail;
  u32 poller;  // 1 + the id of the latest launch that may be waiting for a flag
};
