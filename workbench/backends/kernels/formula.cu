// A formula fused with a write or a compare. The generator defines, above this text:
//   Element, WB_LANES    the target's type, and how many of them one access moves
//   WB_PARAMETERS        the formula's inputs and constants
//   WB_VALUES(n, at)     a Pack of the n values from element `at` on

extern "C" __global__ void write_formula(Element* out, i64 first, i64 count WB_PARAMETERS) {
  i64 packs = count / WB_LANES;
  WB_EACH_TILE(tile, packs, WB_WRITE_ITEMS) {
    Pack<Element, WB_LANES> values[WB_WRITE_ITEMS];
#pragma unroll
    for (int item = 0; item < WB_WRITE_ITEMS; item++)
      if (tile + item * WB_THREADS < packs)
        values[item] = WB_VALUES(WB_LANES, (tile + item * WB_THREADS) * WB_LANES);
#pragma unroll
    for (int item = 0; item < WB_WRITE_ITEMS; item++)
      if (tile + item * WB_THREADS < packs)
        ((Pack<Element, WB_LANES>*)out)[tile + item * WB_THREADS] = values[item];
  }
  i64 tail = packs * WB_LANES + threadIdx.x;
  if (blockIdx.x == 0 && tail < count) out[tail] = WB_VALUES(1, tail).lane[0];
}

template <int N> WB_INLINE void judge(Tally& tally, Pack<Element, N> got, Pack<Element, N> expected,
                                      i64 at, double atol, double rtol) {
  if (atol >= 0 && !tally.zeros_fail) {
#pragma unroll
    for (int lane = 0; lane < N; lane++) {
      tally.nonzero |= !wb_matches(Element{}, expected.lane[lane], 0, 0);
      tally.zeros_fail |= !wb_matches(Element{}, expected.lane[lane], atol, rtol);
    }
  }
  if (wb_same_bits(got, expected)) return;
#pragma unroll
  for (int lane = 0; lane < N; lane++)
    if (!wb_matches(got.lane[lane], expected.lane[lane], atol, rtol)) wb_count(tally, at + lane);
}

extern "C" __global__ void check_formula(const Element* got, i64 first, i64 count WB_PARAMETERS,
                                         double atol, double rtol, Tally* total) {
  Tally mine = wb_no_faults();
  i64 packs = count / WB_LANES;
  WB_EACH_TILE(tile, packs, WB_JUDGE_ITEMS) {
    Pack<Element, WB_LANES> held[WB_JUDGE_ITEMS], expected[WB_JUDGE_ITEMS];
#pragma unroll
    for (int item = 0; item < WB_JUDGE_ITEMS; item++) {
      i64 at = wb_min(tile + item * WB_THREADS, packs - 1) * WB_LANES;
      held[item] = wb_pack<WB_LANES>(got + at);
      expected[item] = WB_VALUES(WB_LANES, at);
    }
#pragma unroll
    for (int item = 0; item < WB_JUDGE_ITEMS; item++)
      if (tile + item * WB_THREADS < packs)
        judge(mine, held[item], expected[item], (tile + item * WB_THREADS) * WB_LANES, atol, rtol);
  }
  i64 tail = packs * WB_LANES + threadIdx.x;
  if (blockIdx.x == 0 && tail < count)
    judge(mine, wb_pack<1>(got + tail), WB_VALUES(1, tail), tail, atol, rtol);
  wb_report(total, mine);
}
