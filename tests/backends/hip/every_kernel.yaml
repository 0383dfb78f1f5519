name: The kernels for bytes
steps:
  - alloc: {name: a, size: 300}
  - alloc: {name: b, size: 300}
  - stream.delay: {stream: default, time: 1 us}
  - fill: {buffer: a, pattern: [1, 2, 3], engine: kernel}
  - copy: {from: a, to: b, engine: kernel}
  - verify: {buffer: b, pattern: [1, 2, 3]}
  - kernel.touch: {reads: [a], writes: [b]}
---
name: A formula that reads and writes each dtype
matrix:
  dtype: [uint8, uint16, uint32, uint64, int8, int16, int32, int64, bool,
          float16, float32, float64, complex64, complex128, bfloat16, float8_e4m3fn, float8_e5m2]
steps:
  - alloc: {name: a, count: 99, dtype: $dtype}
  - alloc: {name: b, count: 99, dtype: $dtype}
  - fill: a
  - write: {buffer: b, value: a * 3 + i}
  - verify: {buffer: b, equals: a * 3 + i}
---
name: Division of uint64
steps:
  - alloc: {name: a, count: 99, dtype: uint64}
  - write: {buffer: a, value: (i + 2 ** 63) // 3 % 7}
---
name: Every function
vars:
  formula: >-
    where(i < 9, min(exp(a), sqrt(a), a ** 1.5), max(a // 3, a % 3, -abs(a), a ** 3) / 7)
    + int(random(i)) + abs(i // 3 - i % 5) ** 2 + sum(a) + 2j
steps:
  - alloc: {name: a, count: 99, dtype: float64}
  - alloc: {name: b, count: 99, dtype: complex128}
  - fill: {buffer: a, value: 2}
  - write: {buffer: b, value: $formula}
  - verify: {buffer: b, equals: $formula}
---
name: vector_add
matrix:
  dtype: [int8, int32, float32, float64]
steps:
  - alloc: {name: a, count: 99, dtype: $dtype}
  - alloc: {name: out, count: 99, dtype: $dtype}
  - fill: a
  - vector_add: {a: a, b: a, out: out}
---
name: The kernel of a transfer, with no source, no destination, and two of each
steps:
  - transfer: {spec: ["1 2 (N0 G0 G0)", "1 2 (G0 G0 N0)", "1 2 (G0G1 G0 G0C0)"], size: 4 KiB}
---
name: Each transpose
matrix:
  direction: [x_to_y, y_to_z, x_to_z, z_to_x]
steps:
  - alloc: {name: a, shape: [3, 4, 5], dtype: float32}
  - alloc: {name: b, count: 60, dtype: float32}
  - fill: a
  - kernel.get: {name: k, kind: transpose, direction: $direction}
  - kernel.launch: {kernel: k, from: a, to: b}
---
name: Both built-in kinds, for the widest element
matrix:
  kind: [transpose, unpack]
steps:
  - alloc: {name: a, shape: [3, 4, 5], dtype: complex128}
  - alloc: {name: b, count: 60, dtype: complex128}
  - fill: a
  - kernel.get: {name: k, kind: $kind, direction: x_to_y, element_size: 16}
  - kernel.launch: {kernel: k, from: a, to: b}
