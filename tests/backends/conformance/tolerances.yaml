name: Tolerances of floats
matrix:
  dtype: [float16, float32, float64, complex64, complex128]
  memory: [device, pageable]
steps:
  - alloc: {name: a, count: 501, dtype: $dtype, memory: $memory}
  - write: {buffer: a, value: i + 1.5}
  - verify: {buffer: a, equals: i + 1.0}
    expect: mismatch
  - verify: {buffer: a, equals: i + 1.0, atol: 0.5}
  - verify: {buffer: a, equals: i + 1.0, atol: 0.49}
    expect: mismatch
  - verify: {buffer: a, equals: i + 1.0, rtol: 0.5}
  - verify: {buffer: a, equals: i + 1.0, rtol: 0.49}
    expect: mismatch
  - verify: {buffer: a, equals: i + 1.0, atol: 0.25, rtol: 0.25}
  - verify: {buffer: a, equals: i + 1.0, atol: 500}
  - verify: {buffer: a, equals: i + 1.0, atol: 501}
    expect: weak-check
---
name: NaN, infinity and the two zeros
matrix:
  dtype: [float16, float32, float64]
  memory: [device, pageable]
steps:
  - alloc: {name: a, count: 4, dtype: $dtype, memory: $memory}
  - write: {buffer: a, value: [nan, inf, -0.0, 1]}
  - verify: {buffer: a, equals: [nan, inf, -0.0, 1]}
  - verify: {buffer: a, equals: [nan, inf, 0.0, 1]}
    expect: mismatch
  - verify: {buffer: a, equals: [nan, inf, 0.0, 1], atol: 0.1}
  - verify: {buffer: a, equals: [0, inf, 0.0, 1], atol: 0.1}
    expect: mismatch
  - verify: {buffer: a, equals: [nan, inf, 0.0, nan], atol: 0.1}
    expect: mismatch
  - verify: {buffer: a, equals: [nan, inf, 0.0, inf], rtol: 0.1}
    expect: mismatch
  - verify: {buffer: a, equals: [nan, -inf, 0.0, 1], rtol: 0.1}
    expect: mismatch
---
name: A tolerance of integers neither wraps nor rounds
matrix:
  memory: [device, pageable]
steps:
  - alloc: {name: a, count: 2, dtype: int64, memory: $memory}
  - write: {buffer: a, value: [2 ** 63 - 1, 2 ** 60]}
  - verify: {buffer: a, equals: [2 ** 63 - 2, 2 ** 60 + 1], atol: 1}
  - verify: {buffer: a, equals: [2 ** 63 - 1, 2 ** 60 + 2], atol: 1}
    expect: mismatch
  - verify: {buffer: a, equals: [-2 ** 63, 2 ** 60], atol: 1}
    expect: mismatch
