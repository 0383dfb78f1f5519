name: "Text stays text \\"
description: "*/ ends nothing\n#error nor does a new line\rnor a return, or a trigraph ??/"
steps:
  - alloc: {name: int, count: 4, dtype: int32}  # a comment that ends in \
  - alloc: {name: int_2, count: 4, dtype: int32}  # ??/
  - write: {buffer: int, value: i}
    label: "@1@ gpuFree(NAME) \" \\"
  - write: {buffer: int_2, value: int + 1}
  - free: int
  - alloc: {name: int, size: 16}
  - verify: {buffer: int_2, equals: [1, 2, 3, 4]}
---
name: Constants keep their bits
steps:
  - alloc: {name: wide, count: 2, dtype: int64}
  - write: {buffer: wide, value: [-9223372036854775808, 9223372036854775807]}
  - verify: {buffer: wide, index: 0, pattern: 0x8000000000000000, width: 8}
  - verify: {buffer: wide, index: 1, pattern: 0x7FFFFFFFFFFFFFFF, width: 8}
  - alloc: {name: f, count: 4, dtype: float32}
  - write: {buffer: f, value: [nan, -inf, 1e-45, 0.1]}
  - view: {name: f_bits, of: f, dtype: uint32}
  - verify: {buffer: f_bits, equals: [0x7FC00000, 0xFF800000, 1, 0x3DCCCCCD]}
  - alloc: {name: half, count: 2, dtype: float16, memory: pinned}
  - write: {buffer: half, value: 1.5 - 3 * i}
  - verify: {buffer: half, pattern: 0xBE003E00}
  - alloc: {name: z, count: 2, dtype: complex64}
  - write: {buffer: z, value: i + 2j}
  - view: {name: z_parts, of: z, dtype: float32}
  - verify: {buffer: z_parts, equals: [0, 2, 1, 2]}
  - verify: {buffer: z_parts, equals: [0, 2.01, 1, 2], atol: 0.1}
  - verify: {buffer: z_parts, equals: [0, 2.01, 1, 2], atol: 0.001}
    expect: mismatch
  - alloc: {name: flags, count: 3, dtype: bool}
  - write: {buffer: flags, value: i * 7}
  - verify: {buffer: flags, pattern: [0, 1, 1]}
---
name: Formulas read across the host and the device
steps:
  - alloc: {name: h, count: 300, dtype: int32, memory: pageable}
  - alloc: {name: d, count: 300, dtype: int32}
  - write: {buffer: h, value: i * i}
  - write: {buffer: d, value: i * i + 1}
  - verify: {buffer: d, equals: h + 1, offset: 8}
  - verify: {buffer: h, equals: d - 1, offset: 8}
  - verify: {buffer: h, equals: d, offset: 8}
    expect: mismatch
---
name: A long pattern
matrix: {engine: [kernel, copy]}
steps:
  - alloc: {name: a, size: 20 * 77}
  - fill: {buffer: a, engine: $engine, pattern: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}
  - verify: {buffer: a, equals: i % 20}
---
name: One source under two sets of defines, with a header and a template
steps:
  - alloc: {name: a, count: 64, dtype: int32}
  - repeat:
      times: 2
      as: k
      steps:
        - kernel.get:
            name: add
            entry: fill_with<int>
            defines: {BASE: $k}
            source: |
              #include "parts/twice.cuh"
              #include "parts/twice.cuh"
              #define count 64
              #define CHECK(holds) (holds)
              extern "C" __global__ void unused() {}
              template <class T> __global__ void fill_with(T* out, short step) {
                if (CHECK(threadIdx.x < count)) out[threadIdx.x] = TWICE(BASE) + step * threadIdx.x;
              }
        - kernel.launch: {kernel: add, grid: 1, block: 64, args: [{write: a}, {int16: -3}]}
        - verify: {buffer: a, equals: 2 * $k - 3 * i}
        - kernel.release: add
---
name: Guard bytes catch a kernel where a step expects it
steps:
  - alloc: {name: a, count: 60, dtype: int32}
  - kernel.get:
      name: k
      entry: mark
      source: 'extern "C" __global__ void mark(int* out) { out[threadIdx.x] = 1; }'
  - kernel.launch: {kernel: k, grid: 1, block: 64, args: [{write: a}]}
    expect: out-of-bounds
  - kernel.get: {name: broken, entry: f, source: this is no C++}
    expect: compile-error
---
name: A copy between the pools of two devices
requires: {devices: 2}
steps:
  - stream.create: near
  - stream.create: {name: far, device: 1}
  - alloc: {name: a, size: 64, stream: near}
  - alloc: {name: b, size: 64, device: 1, stream: far}
  - write: {buffer: a, value: i, stream: near}
  - stream.sync: near
  - copy: {from: a, to: b, stream: far}
  - verify: {buffer: b, equals: i, stream: far}
---
name: Mappings of different sizes in one range
requires: {devices: 2}
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, 1], reserve: 8 * $granule}
  - realloc: {buffer: a, size: 6 * $granule, strategy: remap}
  - check: {of: a, writers: [0, 1]}
  - fill: {buffer: a, value: 7, offset: 6 * $granule - 64, engine: driver}
  - verify: {buffer: a, equals: 7, offset: 6 * $granule - 64}
---
name: A reservation is aligned
steps:
  - vmm.alloc: {name: a, count: 1, dtype: uint64, align: 1 GiB}
  - kernel.get:
      name: k
      entry: address
      source: '__global__ void address(unsigned long long* x) { *x = (unsigned long long)x % (1 << 30); }'
  - kernel.launch: {kernel: k, grid: 1, block: 1, args: [{write: a}]}
  - verify: {buffer: a, equals: 0}
  - free: a
---
name: A kernel writes registered memory
steps:
  - alloc: {name: h, size: 64, memory: pageable}
  - memory.register: h
  - fill: {buffer: h, value: 7, engine: kernel}
  - device.sync
  - verify: {buffer: h, equals: 7}
