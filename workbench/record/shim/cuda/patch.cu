// The sanitizer library calls these before each access to global memory. A patch has 14 registers.
// Each further one is saved and restored for every access, which costs about 4% of a kernel's time.
#include "keys.h"

// Sanitizer_DeviceMemoryFlags, whose header NVRTC cannot read.
constexpr u32 READS = 1, WRITES = 2, PREFETCH = 8;
constexpr u32 BLOCK_SCOPE = 16 | 32, GPU_SCOPE = 64, SYSTEM_SCOPE = 4 | 128;
constexpr u32 PROBES = 64;

// Without `used`, NVRTC drops a function that no kernel calls.
#define PATCH extern "C" __device__ __noinline__ __attribute__((used)) int

INLINE Table* table_of(u64 launch) { return (Table*)(launch & ~u64(LAUNCHES - 1)); }

// The table's address plus the id of this launch.
INLINE u64 launch_of(u64 data) {
  return data % (1ull << SPAN_SHIFT) + (u32(grid_id()) & ~(~0u << (data >> SPAN_SHIFT)));
}

INLINE u32* flags_of(u64 launch) { return &table_of(launch)->launches[launch % LAUNCHES].flags; }

INLINE u32 ones(u32 count) { return ~0u >> (32 - count); }

// A fault ends the context, so some thread stores a sample before any has touched the page.
// That is rare, and meanwhile the caller's values lie on the stack, to spare registers.
INLINE void sample_page(Table* table, u64& key, u32& word, u32& mask) {
  u32 page = address_in(key, 0) >> PAGE_SHIFT, tag = ~(page / SAMPLES * LAUNCHES + u32(key >> 44));
  u32 at = (page + (tag * 0x9E3779B1 >> 16)) % SAMPLES;
  if (__ldca(&table->sampled[at]) == tag || __ldcg(&table->sampled[at]) == tag) return;
  if (atomicExch(&table->sampling[at], tag) == tag) return __nanosleep(2000);  // for its store
  volatile struct {
    u64 key;
    u32 word, mask, tag, at;
  } kept = {key, word, mask, tag, at};
  u64 own = kept.key, address = address_in(own, kept.word * 32 + __ffs(kept.mask) - 1);
  store(&table->ring->samples[kept.at], {address, 1ull << shift_in(own) << 32 | u32(own >> 44) << 8 | kind_in(own)});
  table->sampled[kept.at] = kept.tag;
  key = kept.key, word = kept.word, mask = kept.mask;
}

// Such an access faults, and has no bit in the table.
INLINE bool is_impossible(u64 launch, u32 kind, u64 address, u32 size) {
  bool misaligned = u32(address) & (size - 1);
  if (!misaligned && !(address >> ADDRESS_BITS)) return false;
  store(&table_of(launch)->ring->samples[misaligned ? SAMPLES : launch % SAMPLES],
        {address, u64(size) << 32 | u32(launch % LAUNCHES) << 8 | kind});
  set_bits(flags_of(launch), TOO_MUCH);
  return true;
}

// Its lowest bits count the probes.
INLINE u32 hash_of(u64 key) { return (u32(key >> 5) * 0x9E3779B1 + u32(key >> 37) * 0x85EBCA6B) & -PROBES; }

// Neighbours stay together, for the drain to merge.
INLINE u32 slot_at(u32 hash, u64 key) { return ((hash >> 11) + u32(key)) % SLOTS; }

// Calls `use` with the key's slot. Another launch's drain may free a slot on the way, or the L1 cache
// may be out of date. Then a key gets two, which is harmless.
template <class Use> INLINE void with_slot(Table* table, u64 key, Use use) {
  u32 hash = hash_of(key);
#pragma unroll 1
  do {
    u32 slot = slot_at(hash, key);
    u64 there = __ldca(&table->keys[slot]);
    if (!there) there = claim(&table->keys[slot], key);
    if (!there || there == key) return use(table->bits[slot]);
    hash = hash * 0x2C1B3C41 + 0x6A09E641;
  } while (hash % PROBES && (hash % PROBES != 4 || !__ldcg(&table->full)));
  table->full = true;
  set_bits(&table->launches[key >> 44].flags, TOO_MUCH);
}

// Some bits of one word. They are counted through all kinds and shifts, as in a key.
struct Bits {
  u64 first;
  u32 mask;
};

INLINE u64 bit_of(u32 kind, u32 shift, u64 address) {
  return u64(kind * SHIFTS + shift) << ADDRESS_BITS | address >> shift;
}

INLINE void mark(u64 launch, Bits bits) {
  u64 key = opaque(launch << 44 | bits.first / SLOT_BITS);
  u32 word = bits.first % SLOT_BITS / 32, mask = bits.mask << bits.first % 32;
  auto set = [&](u32* slot) { set_bits(&slot[word], mask); };
  Table* table = table_of(launch);
  if (!mask) return;
  if (u32 slot = slot_at(hash_of(key), key); __ldca(&table->keys[slot]) == key) return set(table->bits[slot]);
  sample_page(table, key, word, mask);
  with_slot(table, key, set);
}

// Where the threads of a warp touch neighbouring bytes, the first marks for all.
INLINE Bits in_a_row(u32 kind, u64 address, u32 size) {
  u32 active = __activemask(), lane = lane_id();
  u64 bit = bit_of(kind, __ffs(size) - 1, address), step = bit - __shfl_up_sync(active, bit, 1);
  bool beside = active << 1 >> lane & 1, follows = beside && step == 1 && bit % 32;
  u32 count = __ffs(~(__ballot_sync(active, follows) >> lane >> 1));
  return {bit, follows || (beside && !step && count == 1) ? 0 : ones(count)};
}

// `bytes` has a bit for each byte of an access. If they are whole words, they take less room.
INLINE Bits some_of(u32 kind, u64 address, u32 bytes) {
  u32 words = bytes & 0x11111111;
  bool whole = words * 15 == bytes;
  words = (words | words >> 3) & 0x03030303, words = (words | words >> 6) & 0x000F000F;
  return {bit_of(kind, whole ? 2 : 0, address), whole ? (words | words >> 12) & 0xFF : bytes};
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
  u64 launch = launch_of(given);
  if (flags & READS && flags & SYSTEM_SCOPE) note_polling(launch);
  u32 kind = kind_of(flags);
  if (is_impossible(launch, kind, address, size)) return 0;
  // The compiler may widen a load over bytes that the kernel does not use.
  u32 all = ones(min(size, 32u)), used = (flags & WRITES || !data ? ~0u : *data) & all;
  mark(launch, size > 32     ? Bits{bit_of(kind, 5, address), ones(size / 32)}  // a tensor map
               : used == all ? in_a_row(kind, address, size)
                             : some_of(kind, address, used));
  return 0;
}

PATCH on_async_copy(u64 given, u64, u64 source, u32, u32 size, u32 zeros) {
  if (!given || !source || zeros >= size) return 0;
  u64 launch = launch_of(given);
  if (is_impossible(launch, READ, source, size)) return 0;
  mark(launch, zeros ? some_of(READ, source, ones(size - zeros)) : in_a_row(READ, source, size));
  return 0;
}

INLINE void mark_bulk(u64 given, u32 kind, u64 address, u32 blocks) {
  u32 left = blocks & 0xffff;
  if (!given || !left || is_impossible(launch_of(given), kind, address, 16)) return;
#pragma unroll 1
  for (u64 bit = bit_of(kind, 4, address); left;) {
    u32 count = min(left, 32 - u32(bit % 32));
    mark(launch_of(given), {bit, ones(count)});
    left -= count, bit += count;
  }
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
  u64 launch = launch_of(given), hash = u64(map);
  for (u32 i = 0; i < MAP_WORDS; i++) hash = (hash ^ map[i]) * 0x9E3779B97F4A7C15ull;
  u64 key = launch << 44 | bit_of(TENSOR_MAP, 0, hash >> (64 - ADDRESS_BITS)) / SLOT_BITS;
  with_slot(table_of(launch), key, [&](u32* slot) {
    if (__ldcg(&slot[MAP_WORDS])) return;
#pragma unroll 1
    for (u32 i = 0; i < MAP_WORDS; i++) slot[i] = map[i];
    slot[MAP_WORDS] = 1;
  });
  return 0;
}

PATCH on_malloc(u64 given, u64, u64, u64) {
  if (given) set_bits(flags_of(launch_of(given)), DEVICE_HEAP);
  return 0;
}
