// Built with ELEMENT_SIZE, and for the transpose with TILE, ROWS, PADDING, LANES and SWEEP.
typedef long long i64;

#if ELEMENT_SIZE == 16
struct alignas(16) Element { unsigned word[4]; };
#elif ELEMENT_SIZE == 8
typedef unsigned long long Element;
#elif ELEMENT_SIZE == 4
typedef unsigned Element;
#elif ELEMENT_SIZE == 2
typedef unsigned short Element;
#else
typedef unsigned char Element;
#endif

#ifdef TILE
// Transposes `batch` matrices of `rows` by `columns`, ROWS by TILE at a time through shared memory,
// so that reads and writes both run along rows. The padding keeps a column out of one bank.
extern "C" __global__ void __launch_bounds__(LANES * SWEEP)
transpose(const Element* __restrict__ in, Element* __restrict__ out, i64 batch, i64 rows,
          i64 columns, i64 in_batch, i64 in_row, i64 out_batch, i64 out_row) {
  __shared__ Element tile[ROWS][TILE + PADDING];
  const int lane = threadIdx.x, sweep = threadIdx.y;
  const i64 across = (columns + TILE - 1) / TILE, down = (rows + ROWS - 1) / ROWS;
  const i64 tiles = batch * across * down;
  for (i64 at = blockIdx.x; at < tiles; at += gridDim.x) {
    i64 matrix, row, column;
    if (tiles >> 32) {
      row = at % down, column = at / down % across, matrix = at / down / across;
    } else {  // 32-bit division is several times faster
      unsigned rest = (unsigned)at / (unsigned)down;
      row = (unsigned)at % (unsigned)down;
      column = rest % (unsigned)across, matrix = rest / (unsigned)across;
    }
    row *= ROWS, column *= TILE;
    const int height = rows - row < ROWS ? rows - row : ROWS;
    const int width = columns - column < TILE ? columns - column : TILE;
    const Element* from = in + matrix * in_batch + row * in_row + column;
    Element* to = out + matrix * out_batch + column * out_row + row;

    // All loads are issued before the first is used.
    Element held[(ROWS + SWEEP - 1) / SWEEP][(TILE + LANES - 1) / LANES];
#pragma unroll
    for (int r = 0; r < ROWS; r += SWEEP)
#pragma unroll
      for (int c = 0; c < TILE; c += LANES)
        if (r + sweep < height && c + lane < width)
          held[r / SWEEP][c / LANES] = from[(r + sweep) * in_row + c + lane];
#pragma unroll
    for (int r = 0; r < ROWS; r += SWEEP)
#pragma unroll
      for (int c = 0; c < TILE; c += LANES)
        if (r + sweep < height && c + lane < width)
          tile[r + sweep][c + lane] = held[r / SWEEP][c / LANES];
    __syncthreads();
#pragma unroll
    for (int c = 0; c < TILE; c += SWEEP)
#pragma unroll
      for (int r = 0; r < ROWS; r += LANES)
        if (c + sweep < width && r + lane < height)
          to[(c + sweep) * out_row + r + lane] = tile[r + lane][c + sweep];
    if (at + gridDim.x < tiles) __syncthreads();
  }
}
#else
// Swaps the first two axes of an (outer, inner, length) array. Rows of `length` stay whole.
extern "C" __global__ void unpack(const Element* __restrict__ in, Element* __restrict__ out,
                                  i64 outer, i64 inner, i64 length) {
  const i64 count = outer * inner * length, stride = (i64)gridDim.x * blockDim.x;
#pragma unroll 4
  for (i64 at = (i64)blockIdx.x * blockDim.x + threadIdx.x; at < count; at += stride) {
    i64 row = count >> 32 ? at / length : (unsigned)at / (unsigned)length;
    i64 j = count >> 32 ? row / outer : (unsigned)row / (unsigned)outer;
    out[at] = in[((row - j * outer) * inner + j) * length + (at - row * length)];
  }
}
#endif
