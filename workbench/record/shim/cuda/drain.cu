// Queued behind each launch, so that the host need never wait: it hands the launch's bitmaps to
// the host, as runs where those are shorter, and frees their slots.
#include "keys.h"

constexpr u32 WORDS = SLOT_BITS / 32;

static __device__ void emit(Table* table, u32 id, u32 kind, u64 address, u32 size) {
  Ring* ring = table->ring;
  u64 at = atomicAdd(&table->head, 1);
  while (at >= *(volatile u64*)&table->tail + RING) {
    atomicMax(&table->tail, *(volatile u64*)&ring->tail);
    __nanosleep(2000);
  }
  store(&ring->entries[at % RING], {address, u64(size) << 32 | id << 8 | kind});
}

static __device__ void emit_run(Table* table, u64 key, u32 first, u32 count) {
  u64 address = address_in(key, first);
  if (address) emit(table, key >> 44, kind_in(key), address, count << shift_in(key));
}

// The bits of this word at which a run begins or ends.
INLINE u32 edges_in(const u32* bits, u32 word) {
  u32 own = word < WORDS ? bits[word] : 0;
  return own ^ (own << 1 | (word ? bits[word - 1] >> 31 : 0));
}

static __device__ void emit_runs(Table* table, u64 key, const u32* bits) {
  for (u32 word = 0, start = 0, inside = 0; word <= WORDS; word++) {
    for (u32 edges = edges_in(bits, word); edges; edges &= edges - 1) {
      u32 at = word * 32 + __ffs(edges) - 1;
      if ((inside ^= 1)) start = at;
      else emit_run(table, key, start, at - start);
    }
  }
}

// Every bit that stands for `1 << coarser` of the slot's, from `first` on.
INLINE u32 word_at(const u32* bits, u32 first, u32 coarser) {
  if (!coarser) return bits[first / 32];
  u32 word = 0;
  for (u32 i = 0, at = first; i < 32; i++, at += 1 << coarser) word |= (bits[at / 32] >> at % 32 & 1) << i;
  return word;
}

// A gather takes whole rows, so a bit can often stand for many. A stride makes the words repeat.
static __device__ void emit_bitmap(Table* table, u64 key, const u32* bits) {
  u32 count = 0, places = 0, coarser = 5;
  for (u32 word = 0; word <= WORDS; word++) {
    count += __popc(edges_in(bits, word)), places |= edges_in(bits, word);
  }
  for (; places; places &= places - 1) coarser = min(coarser, u32(__ffs((__ffs(places) - 1) | 32) - 1));
  if (count / 2 <= WORDS >> coarser) return emit_runs(table, key, bits);
  u32 kind = kind_in(key) + (1 + shift_in(key) + coarser) * KINDS, step = 32 << coarser;
  for (u32 first = 0, end; first < SLOT_BITS; first = end) {
    u32 word = word_at(bits, first, coarser);
    for (end = first + step; end < SLOT_BITS && word_at(bits, end, coarser) == word;) end += step;
    u64 address = address_in(key, first);
    if (word && address) emit(table, key >> 44, kind, address + (end - first) / step - 1, word);
  }
}

// A whole warp calls it, with neighbouring slots. A key of 0 is a slot to leave alone.
static __device__ void drain_slot(Table* table, u32 slot, u64 key) {
  uint4* quads = (uint4*)table->bits[slot];
  u32 all = key ? ~0u : 0, lane = threadIdx.x % 32;
  for (u32 i = 0; all && i < SLOT_BITS / 128; i++) {
    all &= quads[i].x & quads[i].y & quads[i].z & quads[i].w;
  }
  u64 full = all == ~0u ? key : 0, before = __shfl_up_sync(~0u, full, 1);
  bool follows = full && before + 1 == full;
  u32 followers = __ballot_sync(~0u, follows);
  if (!key) return;
  if (kind_in(key) == TENSOR_MAP) {
    for (u32 i = 0; i < MAP_WORDS; i++) {
      emit(table, key >> 44, TENSOR_MAP, (slot + 1) * MAP_WORDS + i, table->bits[slot][i]);
    }
  } else if (!full) {
    emit_bitmap(table, key, table->bits[slot]);
  } else if (!follows) {
    emit_run(table, key, 0, __ffs(~(followers >> lane >> 1)) * SLOT_BITS);
  }
  for (u32 i = 0; i < SLOT_BITS / 128; i++) quads[i] = {};
  __threadfence();
  *(volatile u64*)&table->keys[slot] = 0;
}

// For the launches with ids from `first` on. A graph has several.
extern "C" __global__ void workbench_drain(Table* table, u32 first, u32 count) {
  u32 threads = gridDim.x * blockDim.x;
  for (u32 slot = blockIdx.x * blockDim.x + threadIdx.x; slot < SLOTS; slot += threads) {
    u64 key = __ldcg(&table->keys[slot]);
    if (u32(key >> 44) - first >= count) key = 0;
    if (__any_sync(~0u, key != 0)) drain_slot(table, slot, key);
  }
  __threadfence();
  __syncthreads();
  bool last = !threadIdx.x && atomicAdd(&table->launches[first].blocks, 1) + 1 == gridDim.x;
  if (!__syncthreads_or(last)) return;
  for (u32 id = first + threadIdx.x; id < first + count; id += blockDim.x) {
    if (u32 flags = __ldcg(&table->launches[id].flags)) emit(table, id, FLAGS, 1, flags);
    table->launches[id] = {};
  }
  __syncthreads();
  table->full = false;
  if (last) emit(table, first, DRAINED, 1, 0);
}
