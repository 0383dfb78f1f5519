# The CPU writes `want` and the device `got`. Their bytes are compared, so that even the bits of
# a NaN and the sign of a zero count. Inputs are pinned, so both read the same memory.
name: Each dtype is stored alike
matrix:
  dtype: [uint8, uint16, uint32, uint64, int8, int16, int32, int64, bool,
          float16, float32, float64, complex64, complex128, bfloat16, float8_e4m3fn, float8_e5m2]
vars: {n: 9001, formula: (i - 4000) * (i % 7) ** 21}
steps:
  - alloc: {name: want, count: $n, dtype: $dtype, memory: pinned}
  - alloc: {name: back, count: $n, dtype: $dtype, memory: pinned}
  - alloc: {name: got, count: $n, dtype: $dtype}
  - write: {buffer: want, value: $formula}
  - write: {buffer: got, value: $formula}
  - copy: {from: got, to: back}
  - verify: {buffer: got, equals: $formula}
  - view: {name: want_bytes, of: want, dtype: uint8}
  - view: {name: back_bytes, of: back, dtype: uint8}
  - verify: {buffer: back_bytes, equals: want_bytes}
---
name: Each dtype is read alike, whatever its bits
matrix:
  dtype: [uint8, uint16, uint32, uint64, int8, int16, int32, int64, bool,
          float16, float32, float64, complex64, complex128, bfloat16, float8_e4m3fn, float8_e5m2]
steps:
  - alloc: {name: bits, size: 64 KiB, memory: pinned}
  - write: {buffer: bits, value: int(random(1) * 256)}
  - view: {name: x, of: bits, dtype: $dtype}
  - alloc: {name: want, count: 4000, dtype: complex128, memory: pinned}
  - alloc: {name: back, count: 4000, dtype: complex128, memory: pinned}
  - alloc: {name: got, count: 4000, dtype: complex128}
  - write: {buffer: want, value: -x}
  - write: {buffer: got, value: -x}
  - copy: {from: got, to: back}
  - device.sync
  - view: {name: want_bytes, of: want, dtype: uint8}
  - view: {name: back_bytes, of: back, dtype: uint8}
  - verify: {buffer: back_bytes, equals: want_bytes}
---
name: Functions of floats agree
matrix:
  formula: [x + y, x - y, x * y + x, x / y, x // y, x % y, -abs(x), sqrt(x), exp(x), x ** 3,
            x ** -2, "min(x, y)", "max(x, y, 0)", "where(x < y, x, y)", int(x), random(7),
            "(x <= y) + 2 * (x == y) + 4 * (x != y) + 8 * (x >= y) + 16 * (x > y)"]
steps:
  - alloc: {name: x, count: 5001, dtype: float64, memory: pinned}
  - alloc: {name: y, count: 5001, dtype: float64, memory: pinned}
  - write: {buffer: x, value: (random(1) - 0.5) * 2.0 ** (i % 61 - 40)}
  - write: {buffer: y, value: (random(2) - 0.5) * 2.0 ** (i % 23 - 10)}
  - write:
      buffer: x
      size: 128
      value: [0.0, -0.0, 0.0, nan, 1, inf, -inf, inf, 5, -5, 6, 1e308, 5e-324, 709.7, -745, 1e19]
  - write:
      buffer: y
      size: 128
      value: [-0.0, 0.0, 0.0, 1, nan, inf, 3, -inf, 0, inf, -3, 1e-308, 2, 709.7, 0.1, -1e19]
  - alloc: {name: want, count: 5001, dtype: float64, memory: pinned}
  - alloc: {name: back, count: 5001, dtype: float64, memory: pinned}
  - alloc: {name: got, count: 5001, dtype: float64}
  - write: {buffer: want, value: $formula}
  - write: {buffer: got, value: $formula}
  - copy: {from: got, to: back}
  - verify: {buffer: got, equals: $formula}
  - view: {name: want_bytes, of: want, dtype: uint8}
  - view: {name: back_bytes, of: back, dtype: uint8}
  - verify: {buffer: back_bytes, equals: want_bytes}
---
name: Floats are rounded alike, ties and subnormals too
matrix:
  dtype: [float16, float32, complex64]
  formula: ["(random(1) - 0.5) * 2.0 ** (i % 300 - 160)", "(i - 4500) * 2.0 ** (i % 3 * 15 - 26)"]
vars: {n: 9001}
steps:
  - alloc: {name: want, count: $n, dtype: $dtype, memory: pinned}
  - alloc: {name: got, count: $n, dtype: $dtype}
  - write: {buffer: want, value: $formula}
  - copy: {from: want, to: got}
  - verify: {buffer: got, equals: $formula}
---
name: Functions of integers agree
matrix:
  formula: [x * y - x + y, "where(y, x // y, 0)", "where(y, x % y, 0)", x // -7 + x % 1000,
            -abs(x), x ** (y % 5), x ** 3,
            "min(x, y) - max(x, y)", "where(x > y, x, i)", int(x / y), int(random(x) * 1e15)]
steps:
  - alloc: {name: x, count: 5001, dtype: int64, memory: pinned}
  - alloc: {name: y, count: 5001, dtype: int64, memory: pinned}
  - write: {buffer: x, value: int((random(1) - 0.5) * 2.0 ** (i % 64))}
  - write: {buffer: y, value: int((random(2) - 0.5) * 2.0 ** (i % 41))}
  - write: {buffer: x, size: 32, value: [-2 ** 63, -2 ** 63, 2 ** 63 - 1, 2 ** 32]}
  - write: {buffer: y, size: 32, value: [-1, 0, -2 ** 63, 2 ** 32 - 1]}
  - alloc: {name: want, count: 5001, dtype: int64, memory: pinned}
  - alloc: {name: back, count: 5001, dtype: int64, memory: pinned}
  - alloc: {name: got, count: 5001, dtype: int64}
  - write: {buffer: want, value: $formula}
  - write: {buffer: got, value: $formula}
  - copy: {from: got, to: back}
  - verify: {buffer: got, equals: $formula}
  - verify: {buffer: back, equals: want}
---
name: Functions of uint64 agree
matrix:
  formula: ["where(y, u // y + y % u, 0)", "int(max(u - 7, y) / 3) + (-u < y) + abs(y - u)"]
steps:
  - alloc: {name: u, count: 5001, dtype: uint64, memory: pinned}
  - alloc: {name: y, count: 5001, dtype: int64, memory: pinned}
  - write: {buffer: u, value: (i + 1) * 0x9E3779B97F4A7C15}
  - write: {buffer: y, value: int((random(2) - 0.5) * 2.0 ** (i % 64))}
  - alloc: {name: want, count: 5001, dtype: int64, memory: pinned}
  - alloc: {name: got, count: 5001, dtype: int64}
  - write: {buffer: want, value: $formula}
  - write: {buffer: got, value: $formula}
  - verify: {buffer: got, equals: want}
  - {write: {buffer: got, value: u // y}, expect: invalid-argument}
---
name: Complex arithmetic agrees
steps:
  - alloc: {name: x, count: 999, dtype: complex128, memory: pinned}
  - alloc: {name: back, count: 999, dtype: complex128, memory: pinned}
  - alloc: {name: got, count: 999, dtype: complex128}
  - write: {buffer: x, value: random(1) + 1j * random(2)}
  - write: {buffer: got, value: x * x - x + 2j}
  - copy: {from: got, to: back}
  - device.sync
  - verify: {buffer: back, equals: x * x - x + 2j}
---
name: A fractional power is close, since it comes from each vendor's library
steps:
  - alloc: {name: back, count: 999, dtype: float64, memory: pinned}
  - alloc: {name: got, count: 999, dtype: float64}
  - write: {buffer: got, value: i ** 1.3}
  - copy: {from: got, to: back}
  - device.sync
  - verify: {buffer: back, equals: i ** 1.3, rtol: 1e-14}
---
name: A formula over a range that is not aligned
matrix:
  first: [1, 8]
steps:
  - alloc: {name: x, count: 3000, dtype: int8}
  - alloc: {name: got, count: 3000, dtype: int16}
  - alloc: {name: back, count: 3000, dtype: int16, memory: pageable}
  - write: {buffer: x, value: i % 100}
  - fill: {buffer: got, value: 0}
  - write: {buffer: got, value: x + i, offset: 2 * $first, size: 2 * 2901}
  - verify: {buffer: got, equals: x + i, offset: 2 * $first, size: 2 * 2901}
  - copy: {from: got, to: back}
  - verify: {buffer: back, equals: (i >= $first) * (i < $first + 2901) * (i % 100 + i)}
---
name: Whole-array functions
steps:
  - alloc: {name: a, shape: [2, 3], dtype: float32}
  - alloc: {name: t, shape: [3, 2], dtype: float32}
  - alloc: {name: p, shape: [2, 2], dtype: float32}
  - alloc: {name: s, count: 3, dtype: float32}
  - write: {buffer: a, value: [1, 2, 3, 4, 5, 6]}
  - write: {buffer: t, value: "transpose(a, 1, 0)"}
  - verify: {buffer: t, equals: [1, 4, 2, 5, 3, 6]}
  - write: {buffer: p, value: "matmul(a, t)"}
  - verify: {buffer: p, equals: [14, 32, 32, 77]}
  - write: {buffer: s, value: "sum(a, 0) + sum(a)"}
  - verify: {buffer: s, equals: [26, 28, 30]}
---
name: Narrow floats round once, to nearest even
vars:
  given: [1 + 2.0 ** -8, 1 + 3 * 2.0 ** -8, 1 + 2.0 ** -8 + 2.0 ** -40, 17, 19, 464, 465, -1e39,
          2.0 ** -10, 1.5 * 2.0 ** -10, -0.0, nan]
  dtypes: [bfloat16, float8_e4m3fn, float8_e5m2]
  stored:
    - [1, 1.015625, 1.0078125, 17, 19, 464, 464, -inf, 2.0 ** -10, 1.5 * 2.0 ** -10, -0.0, nan]
    - [1, 1, 1, 16, 20, 448, nan, nan, 0, 2.0 ** -9, -0.0, nan]
    - [1, 1, 1, 16, 20, 448, 448, -inf, 2.0 ** -10, 1.5 * 2.0 ** -10, -0.0, nan]
matrix: {k: [0, 1, 2], memory: [device, pinned]}
steps:
  - alloc: {name: wide, count: "${len(given)}", dtype: float64, memory: $memory}
  - alloc: {name: narrow, count: "${len(given)}", dtype: "${dtypes[k]}", memory: $memory}
  - write: {buffer: wide, value: $given}
  - write: {buffer: narrow, value: wide}
  - write: {buffer: wide, value: narrow}
  - verify: {buffer: wide, equals: "${stored[k]}"}
  - write: {buffer: narrow, value: i % 3}
  - write: {buffer: wide, value: sum(narrow)}
  - verify: {buffer: wide, equals: 12}
