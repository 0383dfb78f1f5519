name: Transposes whose tiles do not divide the shape
matrix:
  tile: [16, 32]
steps:
  - alloc: {name: a, shape: [3, 37, 70], dtype: int32}
  - alloc: {name: b, shape: [37, 70, 3], dtype: int32}
  - write: {buffer: a, value: i}
  - kernel.get: {name: k, kind: transpose, direction: x_to_z, tile: $tile}
  - kernel.launch: {kernel: k, from: a, to: b}
  - verify: {buffer: b, equals: i % 3 * 37 * 70 + i // 3}
  - kernel.launch: {kernel: k, from: a, to: b}
  - kernel.release: k
  - kernel.cleanup
  - verify: {buffer: b, equals: "transpose(a, 1, 2, 0)"}
---
name: Arguments of every width arrive
steps:
  - alloc: {name: out, count: 64, dtype: float64}
  - kernel.get:
      name: k
      entry: mix
      defines: {THREADS: 64}
      source: |
        __global__ void mix(signed char a, double* out, short b, float c, long long d, int e) {
          extern __shared__ int places[];
          places[threadIdx.x] = threadIdx.x;
          __syncthreads();
          out[threadIdx.x] = (double)d + a + b + c + e + places[THREADS - 1 - threadIdx.x];
        }
  - kernel.launch:
      kernel: k
      grid: 1
      block: 64
      shared: 256
      args: [{int8: -3}, {write: out}, {int16: -300}, {float32: 0.5}, {int64: 2 ** 40}, {int32: 70000}]
      model: {out: 2 ** 40 + 69760.5 - i}
  - verify: {buffer: out, equals: 2 ** 40 + 69760.5 - i}
