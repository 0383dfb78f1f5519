// The instructions that CUDA C++ has no words for.
#pragma once
#include "table.h"

#define INLINE static __device__ __forceinline__

INLINE u64 grid_id() {
  u64 grid;
  asm("mov.u64 %0, %%gridid;" : "=l"(grid));
  return grid;
}

INLINE u32 lane_id() {
  u32 lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// In one piece, for the host to read at any time.
INLINE void store(Entry* place, Entry entry) {
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(place), "l"(entry.address),
               "l"(entry.rest)
               : "memory");
}

// atomicOr and atomicCAS, without their code for other memory than global.
INLINE void set_bits(u32* word, u32 mask) {
  asm volatile("red.global.or.b32 [%0], %1;" ::"l"(word), "r"(mask) : "memory");
}

INLINE u64 claim(u64* place, u64 key) {
  u64 there;
  asm volatile("atom.global.cas.b64 %0, [%1], 0, %2;" : "=l"(there) : "l"(place), "l"(key) : "memory");
  return there;
}

// Or the compiler would keep its parts in registers too.
INLINE u64 opaque(u64 value) {
  asm("" : "+l"(value));
  return value;
}
