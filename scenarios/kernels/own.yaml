name: Your own kernel, compared with a reference
description: >
  The arguments say what the kernel reads and writes, so it is checked for races like any step. On
  a GPU its output is compared with sum(). Without the requires line, the simulator would run the
  model in its place, and count the launch as unjudged.
requires: {hardware: true}
steps:
  - kernel.get:
      name: rows
      entry: row_sums
      defines: {COLUMNS: 100}
      source: |
        extern "C" __global__ void row_sums(const int* in, int* out, int rows) {
          int row = blockIdx.x * blockDim.x + threadIdx.x, total = 0;
          if (row >= rows) return;
          for (int column = 0; column < COLUMNS; column++) total += in[row * COLUMNS + column];
          out[row] = total;
        }
  - alloc: {name: a, shape: [1000, 100], dtype: int32}
  - alloc: {name: sums, count: 1000, dtype: int32}
  - write: {buffer: a, value: int(100 * random(1))}
  - kernel.launch:
      kernel: rows
      grid: 4
      block: 256
      args: [{read: a}, {write: sums}, {int32: 1000}]
      model: {sums: "sum(a, 1)"}
  - verify: {buffer: sums, equals: "sum(a, 1)"}
---
name: A kernel that skips its tail, and one that overruns
description: >
  Fresh GPU memory often holds the right answer from the last run. So outputs are set to 0xED before a
  launch, and the guard bytes around them are checked after it.
requires: {hardware: true}
steps:
  - kernel.get:
      name: zero
      entry: zero
      source: |
        extern "C" __global__ void zero(float* out, int n) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) out[i] = 0;
        }
  - alloc: {name: a, count: 1000, dtype: float32}
  - kernel.launch: {kernel: zero, grid: 1000 // 256, block: 256, args: [{write: a}, {int32: 1000}]}
  - verify: {buffer: a, equals: 0}
    expect: mismatch
  - kernel.launch: {kernel: zero, grid: 4, block: 256, args: [{write: a}, {int32: 1001}]}
    expect: out-of-bounds
  - kernel.launch: {kernel: zero, grid: 4, block: 256, args: [{write: a}, {int32: 1000}]}
  - verify: {buffer: a, equals: 0}
