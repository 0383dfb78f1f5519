// The sanitizer library calls these before each access to global memory.
#include "ptx.h"

// Sanitizer_DeviceMemoryFlags, whose header NVRTC cannot read.
constexpr u32 READS = 1, WRITES = 2, PREFETCH = 8;
constexpr u32 BLOCK_SCOPE = 16 | 32, GPU_SCOPE = 64, SYSTEM_SCOPE = 4 | 128;
constexpr u32 PROBES = 48;

// Without `used`, NVRTC drops a function that no kernel calls.
#define PATCH extern "C" __device__ __noinline__ __attribute__((used)) int

INLINE Table* table_of(u64 launch) { return (Table*)(launch & ~u64(LAUNCHES - 1)); }

// The table's address plus the id of this launch.
INLINE u64 launch_of(u64 data) {
  return data % (1ull << SPAN_SHIFT) + (u32(grid_id()) & ~(~0u << (data >> SPAN_SHIFT)));
}

INLINE u32* flags_of(u64 launch) { return &table_of(launch)->launches[launch % LAUNCHES].flags; }

// A fault takes far longer to end the context than this store takes to reach the host. A patch has
// no register to spare: inside `mark`, or for partly used loads too, this would slow every access.
INLINE void sample(u64 launch, u32 kind, u64 address, u32 size, bool misaligned = false) {
  Table* table = table_of(launch);
  u32 page = address >> PAGE_SHIFT, tag = ~(page / SAMPLES * LAUNCHES + u32(launch % LAUNCHES));
  u32 at = misaligned ? SAMPLES : (page + (tag * 0x9E3779B1 >> 16)) % SAMPLES;
  u32* last = &table->sampled[at];
  if (__ldca(last) == tag || __ldcg(last) == tag || atomicExch(last, tag) == tag) return;
  store(&table->ring->samples[at], {address, u64(size) << 32 | u32(launch % LAUNCHES) << 8 | kind});
}

// Another launch's drain may free a slot on the way, and then a key gets two. That is harmless.
INLINE u32* slot_of(u64 launch, u32 kind, u32 shift, u64 part) {
  Table* table = table_of(launch);
  u64 key = launch << 44 | u64(kind * SHIFTS + shift) << 38 | (part & ((1ull << 38) - 1));
  u64 hash = (key >> 5) * 0x9E3779B97F4A7C15ull;
  hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93ull;
  u32 slot = u32(hash >> 43) + (key & 31);  // neighbours stay together, for the drain to merge
#pragma unroll 1
  for (u32 probe = 0; probe < PROBES; probe++, slot += u32(hash >> 20) | 1) {
    u64* place = &table->keys[slot % SLOTS];
    u64 there = __ldcg(place);
    if (!there) there = atomicCAS(place, 0, key);
    if (!there || there == key) return table->bits[slot % SLOTS];
    if (probe == 2 && __ldcg(flags_of(launch)) & TOO_MUCH) return nullptr;
  }
  atomicOr(flags_of(launch), TOO_MUCH);
  return nullptr;
}

INLINE void mark(u64 launch, u32 kind, u64 address, u32 size, u32 times = 1) {
  u32 shift = __ffs(u32(address) | size | 32) - 1;
  u64 bit = address >> shift;
#pragma unroll 1
  for (u32 left = (size >> shift) * times, count; left; left -= count, bit += count) {
    count = min(left, 32 - u32(bit % 32));
    u32 mask = ~0u >> (32 - count) << bit % 32;
    if (u32* bits = slot_of(launch, kind, shift, bit / SLOT_BITS)) {
      u32* word = &bits[bit % SLOT_BITS / 32];
      if (~__ldcg(word) & mask) atomicOr(word, mask);
    }
  }
}

// Where the threads of a warp touch neighbouring bytes, the first marks for all. This is how many
// accesses the thread is to mark. Only those with the same `what` go together.
INLINE u32 in_a_row(u64 address, u32 size, u32 what) {
  u32 active = __activemask(), lane = lane_id();
  u64 step = address - __shfl_up_sync(active, address, 1);
  bool alike = (__shfl_up_sync(active, what, 1) == what) & (active << 1 >> lane & 1);
  u32 followers = __ballot_sync(active, alike && step == size);
  u32 after = __ffs(~(followers >> lane >> 1)) - 1;
  return alike && (step == size || (!step && !after)) ? 0 : 1 + after;
}

INLINE u32 kind_of(u32 flags) {
  bool coherent = flags & (GPU_SCOPE | SYSTEM_SCOPE);  // volatile, or an atomic load or store
  if (!(flags & WRITES)) return coherent ? ATOMIC_LOAD : READ;
  if (!(flags & READS)) return coherent ? ATOMIC_STORE : WRITE;
  return flags & SYSTEM_SCOPE ? SYSTEM_ATOMIC : flags & BLOCK_SCOPE ? BLOCK_ATOMIC : ATOMIC;
}

// The host must not sit waiting for a kernel that may be waiting for the host.
INLINE void note_polling(u64 launch) {
  if (__ldcg(flags_of(launch)) & POLLS || atomicOr(flags_of(launch), POLLS) & POLLS) return;
  *(volatile u32*)&table_of(launch)->ring->poller = launch % LAUNCHES + 1;
}

PATCH on_access(u64 given, u64, u64 address, u32 size, u32 flags, const u32* data) {
  if (!given || flags & PREFETCH || !size) return 0;
  if (flags & READS && flags & SYSTEM_SCOPE) note_polling(launch_of(given));
  // The compiler may widen a load over bytes that the kernel does not use.
  u32 all = ~0u >> (32 - size), used = (flags & WRITES || !data ? ~0u : *data) & all;
  if (used == all) {
    u32 kind = kind_of(flags), times = in_a_row(address, size, size << 8 | kind);
    if (times || u32(address) % (1 << PAGE_SHIFT) < size) {  // a row can run into the next page
      bool misaligned = u32(address) & (size - 1);
      sample(launch_of(given), flags & WRITES ? WRITE : READ, address, size, misaligned);
    }
    if (times) mark(launch_of(given), kind, address, size, times);
    return 0;
  }
#pragma unroll 1
  while (used) {
    u32 lowest = used & -used, after = used + lowest;
    mark(launch_of(given), kind_of(flags), address + __ffs(used) - 1, __popc(used & ~after));
    used &= after;
  }
  return 0;
}

PATCH on_async_copy(u64 given, u64, u64 source, u32, u32 size, u32 zeros) {
  if (!given || !source || zeros >= size) return 0;
  size -= zeros;
  sample(launch_of(given), READ, source, size);
  if (u32 times = in_a_row(source, size, size)) mark(launch_of(given), READ, source, size, times);
  return 0;
}

INLINE void mark_bulk(u64 given, u32 kind, u64 address, u32 blocks) {
  u32 size = (blocks & 0xffff) * 16;
  if (!given || !size) return;
  sample(launch_of(given), kind, address, 16);
  sample(launch_of(given), kind, address + size - 16, 16);
  mark(launch_of(given), kind, address, size);
}

PATCH on_bulk_load(u64 given, u64, u64 source, u32, u32, u32 blocks, u32) {
  mark_bulk(given, READ, source, blocks);
  return 0;
}

PATCH on_bulk_store(u64 given, u64, u64 target, u32, u32 blocks, u32) {
  mark_bulk(given, WRITE, target, blocks);
  return 0;
}

PATCH on_bulk_reduction(u64 given, u64, u64 target, u32, u32 blocks) {
  mark_bulk(given, ATOMIC, target, blocks);
  return 0;
}

// The slot keeps the map itself. A kernel can rewrite a map, so its words are part of the key.
PATCH on_tensor_load(u64 given, u64, const u32* map) {
  if (!given) return 0;
  u64 hash = u64(map);
  for (u32 i = 0; i < MAP_WORDS; i++) hash = (hash ^ map[i]) * 0x9E3779B97F4A7C15ull;
  u32* bits = slot_of(launch_of(given), TENSOR_MAP, 0, hash >> 26);
  if (bits && !__ldcg(&bits[MAP_WORDS])) {
    for (u32 i = 0; i < MAP_WORDS; i++) bits[i] = map[i];
    bits[MAP_WORDS] = 1;
  }
  return 0;
}

PATCH on_malloc(u64 given, u64, u64, u64) {
  if (given) atomicOr(flags_of(launch_of(given)), DEVICE_HEAP);
  return 0;
}
