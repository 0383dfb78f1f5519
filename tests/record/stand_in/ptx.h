// In place of the shim's ptx.h: with it, the patch and the drain kernel run on the CPU, as one
// thread.
#pragma once
#include <sched.h>

#include <algorithm>
#include <utility>

#include "table.h"

#define INLINE static inline
#define __device__
#define __global__
#define __noinline__

using std::min;
struct uint4 {
  u32 x, y, z, w;
};
constexpr struct {
  u32 x;
} threadIdx = {0}, blockIdx = {0}, blockDim = {1}, gridDim = {1};
inline u64 running_grid;

INLINE u64 grid_id() { return running_grid; }
INLINE u32 lane_id() { return 0; }
INLINE void store(Entry* place, Entry entry) {
  __atomic_store_n(&place->address, entry.address, __ATOMIC_RELEASE);
  __atomic_store_n(&place->rest, entry.rest, __ATOMIC_RELEASE);
}

INLINE void set_bits(u32* word, u32 mask) { *word |= mask; }
INLINE u64 claim(u64* place, u64 key) { return std::exchange(*place, *place ?: key); }
INLINE u64 opaque(u64 value) { return value; }

template <class T> T __ldca(T* place) { return *place; }
template <class T> T __ldcg(T* place) { return *place; }
template <class T, class V> T atomicExch(T* place, V value) { return std::exchange(*place, value); }
template <class T, class V> T atomicOr(T* place, V value) {
  return atomicExch(place, *place | value);
}
template <class T, class V> T atomicAdd(T* place, V value) {
  return atomicExch(place, *place + value);
}
INLINE u64 atomicMax(u64* place, u64 value) { return atomicExch(place, std::max(*place, value)); }
template <class T> T __shfl_up_sync(u32, T own, int) { return own; }
INLINE u32 __activemask() { return 1; }
INLINE u32 __ballot_sync(u32, bool own) { return own; }
INLINE bool __any_sync(u32, bool own) { return own; }
INLINE bool __syncthreads_or(bool own) { return own; }
INLINE u32 __ffs(u32 bits) { return __builtin_ffs(bits); }
INLINE u32 __popc(u32 bits) { return __builtin_popcount(bits); }
INLINE void __syncthreads() {}
INLINE void __threadfence() {}
INLINE void __nanosleep(u32) { sched_yield(); }
