// The workbench's own kernels for bytes. No headers and no warp size, so they suit CUDA and HIP.
//
// A range is cut into 16-byte chunks at aligned addresses; the first and last may be partial.
// A pattern is given as it lies from the first chunk on: one chunk by value, or a table of
// `period` chunks.

struct alignas(16) Chunk { unsigned word[4]; };

WB_INLINE Chunk chunk_of(u64 low, u64 high) {
  return {{(unsigned)low, (unsigned)(low >> 32), (unsigned)high, (unsigned)(high >> 32)}};
}

WB_INLINE unsigned char byte_of(Chunk chunk, int at) {
  unsigned word = at < 4 ? chunk.word[0] : at < 8 ? chunk.word[1] : at < 12 ? chunk.word[2]
                                                                            : chunk.word[3];
  return word >> 8 * (at & 3);
}

WB_INLINE Chunk pattern_at(i64 chunk, u64 low, u64 high, const Chunk* table, i64 period) {
  return table ? table[wb_mod(chunk, period)] : chunk_of(low, high);
}

// Bytes [begin, end) from `base` on.
extern "C" __global__ void fill_pattern(Chunk* base, i64 begin, i64 end, u64 low, u64 high,
                                        const Chunk* table, i64 period) {
  WB_EACH_TILE(tile, (end + 15) / 16, WB_FILL_ITEMS) {
#pragma unroll
    for (int item = 0; item < WB_FILL_ITEMS; item++) {
      i64 chunk = tile + item * WB_THREADS, start = chunk * 16;
      if (start >= end) break;
      Chunk value = pattern_at(chunk, low, high, table, period);
      if (start >= begin && start + 16 <= end) {
        base[chunk] = value;
      } else {
        for (i64 at = wb_max(start, begin); at < wb_min(start + 16, end); at++)
          ((unsigned char*)base)[at] = byte_of(value, at - start);
      }
    }
  }
}

extern "C" __global__ void check_pattern(const Chunk* base, i64 begin, i64 end, u64 low, u64 high,
                                         const Chunk* table, i64 period, int unit, Tally* total) {
  Tally mine = wb_no_faults();
  WB_EACH_TILE(tile, (end + 15) / 16, WB_CHECK_ITEMS) {
    i64 last = tile + (WB_CHECK_ITEMS - 1) * WB_THREADS;
    if (tile * 16 >= begin && last * 16 + 16 <= end) {
      Chunk got[WB_CHECK_ITEMS];
      unsigned differs = 0;
#pragma unroll
      for (int item = 0; item < WB_CHECK_ITEMS; item++) got[item] = base[tile + item * WB_THREADS];
#pragma unroll
      for (int item = 0; item < WB_CHECK_ITEMS; item++) {
        Chunk expected = pattern_at(tile + item * WB_THREADS, low, high, table, period);
#pragma unroll
        for (int word = 0; word < 4; word++) differs |= got[item].word[word] ^ expected.word[word];
      }
      if (!differs) continue;
    }
#pragma unroll 1
    for (i64 chunk = tile; chunk <= last && chunk * 16 < end; chunk += WB_THREADS) {
      Chunk expected = pattern_at(chunk, low, high, table, period);
#pragma unroll 1
      for (i64 at = wb_max(chunk * 16, begin); at < wb_min(chunk * 16 + 16, end); at++) {
        if (((const unsigned char*)base)[at] == byte_of(expected, at & 15)) continue;
        wb_count(mine, wb_floordiv(at - begin, unit));
        at |= unit - 1;  // on to the next element
      }
    }
  }
  wb_report(total, mine);
}

template <class T> WB_INLINE void copy_as(unsigned char* to, const unsigned char* from, i64 size) {
  i64 head = wb_min((i64)(-(u64)to % sizeof(T)), size), count = (size - head) / sizeof(T);
  WB_EACH_TILE(tile, count, WB_COPY_ITEMS) {
    T held[WB_COPY_ITEMS];
#pragma unroll
    for (int item = 0; item < WB_COPY_ITEMS; item++)
      if (tile + item * WB_THREADS < count)
        held[item] = ((const T*)(from + head))[tile + item * WB_THREADS];
#pragma unroll
    for (int item = 0; item < WB_COPY_ITEMS; item++)
      if (tile + item * WB_THREADS < count) ((T*)(to + head))[tile + item * WB_THREADS] = held[item];
  }
  if (blockIdx.x == 0 && threadIdx.x < sizeof(T)) {
    i64 tail = head + count * sizeof(T) + threadIdx.x;
    if (threadIdx.x < head) to[threadIdx.x] = from[threadIdx.x];
    if (tail < size) to[tail] = from[tail];
  }
}

extern "C" __global__ void copy_bytes(unsigned char* to, const unsigned char* from, i64 size) {
  u64 skew = (u64)to ^ (u64)from;
  if (skew % 16 == 0) copy_as<Chunk>(to, from, size);
  else if (skew % 4 == 0) copy_as<unsigned>(to, from, size);
  else copy_as<unsigned char>(to, from, size);
}

// `how` is 0 to read, 1 to write, and 2 to add 0 to each whole word.
extern "C" __global__ void touch_bytes(unsigned char* base, i64 size, i64 rows, i64 pitch, int how) {
  WB_EACH_TILE(at, size * rows, 1) {
    i64 row = wb_floordiv(at, size), column = at - row * size;
    unsigned char* byte = base + row * pitch + column;
    if (how == 1) *byte = 0x4B;
    else if (how == 2 && (u64)byte % 4 == 0 && column + 4 <= size) atomicAdd((unsigned*)byte, 0u);
    else [[maybe_unused]] unsigned char seen = *(volatile unsigned char*)byte;
  }
}

// Ticks of a clock that runs at a fixed rate: nanoseconds on NVIDIA.
WB_INLINE u64 wall_ticks() {
#if defined(__CUDA_ARCH__)
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return wall_clock64();
#endif
}

extern "C" __global__ void spin(u64 ticks) {
  for (u64 start = wall_ticks(); wall_ticks() - start < ticks;) {}
}
