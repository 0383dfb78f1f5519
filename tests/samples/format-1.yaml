# Every key of format 1. Files like this one must keep their meaning: add to it, and change nothing.
version: 1
$schema: workbench.schema.json
name: Every key, as $dtype
description: >
  Free text,
  on two lines.
tags: [sample, format]
requires: {devices: 2, vendor: nvidia, memory: 1 GiB, peer: true, hardware: false}
x-typed: &typed {count: $n, dtype: $dtype}
vars:
  n: 1_000
  half: $n // 2
  bytes: [0xDE, 0xAD]
matrix:
  dtype: [int32, float64]
  step: [1, 3]
exclude:
  - {dtype: float64, step: 3}
timeout: 2 min
memory_limit: 32 * $granule
steps:
  - stream.create: s
  - alloc: {<<: *typed, name: a, stream: s}
  - write: {buffer: a, value: "where(i < $half, $step * i, -1)", stream: s}
    label: ramp by $step
  - verify: {buffer: a, index: $half - 1, equals: 499 * $step, stream: s}
  - verify: {buffer: a, index: -1, equals: -1, stream: s}
  - check: {of: a, count: 1e3, size: "<= 8 KB", stream: s}
  - alloc: {name: raw, size: 1.5 KiB}
  - fill: {buffer: raw, pattern: $bytes}
    measure: {runs: 5, warmup: 1, min_rate: 1 MB/s, max_time: 10 s}
  - verify: {buffer: raw, offset: 0x10, size: 2, equals: [222, 173]}
  - repeat:
      times: $devices // $devices + 2
      as: k
      steps:
        - alloc: {name: "b${k % 2}", size: 2 * $granule + $k}
        - free: "b${k % 2}"
    measure: {min_overlap: 0.001}
  - alloc: {name: huge, size: 33 * $granule}
    expect: out-of-memory
  - free: raw
  - free: a
  - stream.destroy: s
  - check.leaks
---
steps:
  - alloc: {name: a, shape: [2, 3], dtype: float32}
  - write: {buffer: a, value: i}
    measure: true
  - alloc: {name: sums, count: 2, dtype: float32}
  - write: {buffer: sums, value: "sum(a, 1)"}
  - verify: {buffer: sums, equals: [3, 12]}
---
name: Limits across GPUs and rounds
requires: {exclusive: true}
steps:
  - alloc: {name: a, size: $memory // 2 ** 24}
  - fill: a
    measure: {min_of_median: 85%, max_sag: 20%}
  - check: {of: a, size: 1 KiB}
