
// A block takes `items` times WB_THREADS things at a time, and thread t the t-th of each row.
#define WB_EACH_TILE(tile, count, items)                                              \
  for (i64 tile = (i64)blockIdx.x * (items) * WB_THREADS + threadIdx.x; tile < (count); \
       tile += (i64)gridDim.x * (items) * WB_THREADS)

// All zeros means that nothing was found, so `not_first` holds the complement of the index.
struct Tally { u64 wrong, not_first, last, nonzero, zeros_fail; };

WB_INLINE Tally wb_no_faults() { return {0, 0, 0, 0, 0}; }

WB_INLINE void wb_count(Tally& tally, u64 index) {
  tally.wrong++;
  tally.not_first = wb_max(tally.not_first, ~index);
  tally.last = wb_max(tally.last, index);
}

WB_INLINE void wb_report(Tally* total, Tally mine) {
  if (mine.wrong) {
    atomicAdd(&total->wrong, mine.wrong);
    atomicMax(&total->not_first, mine.not_first);
    atomicMax(&total->last, mine.last);
  }
  if (mine.nonzero && !total->nonzero) total->nonzero = 1;
  if (mine.zeros_fail && !total->zeros_fail) total->zeros_fail = 1;
}
