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
