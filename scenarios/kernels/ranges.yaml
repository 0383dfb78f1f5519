name: A page is evicted while attention reads it
description: Kernels on one buffer race only where their ranges overlap.
vars: {table: [5, 2, 7], page: 2048}
steps:
  - alloc: {name: cache, count: 8 * $page, dtype: float8_e4m3fn}
  - write: {buffer: cache, value: random(1)}
  - stream.create: attention
  - stream.create: eviction
  - repeat:
      times: ${len(table)}
      as: k
      steps:
        - kernel.touch:
            reads: [{buffer: cache, offset: "${table[k]} * $page", size: $page}]
            stream: attention
  - kernel.touch: {writes: [{buffer: cache, offset: 2 * $page, size: $page}], stream: eviction}
    expect: stream-race
  - kernel.touch: {writes: [{buffer: cache, offset: 3 * $page, size: $page}], stream: eviction}
---
name: A histogram is cleared while kernels add to it
description: Atomic accesses do not race with each other, but they do race with a plain write.
steps:
  - alloc: {name: bins, count: 256, dtype: int32}
  - fill: {buffer: bins, value: 0}
  - stream.create: s
  - stream.create: t
  - kernel.touch: {atomics: [bins], stream: s}
  - kernel.touch: {atomics: [bins], stream: t}
  - fill: {buffer: bins, value: 0, stream: s}
    expect: stream-race
  - stream.sync: t
  - fill: {buffer: bins, value: 0, stream: s}
---
name: A halo column is received while the interior is computed
description: The column and the interior interleave in memory, but a pitched range does not touch the gaps between its rows.
steps:
  - alloc: {name: grid, shape: [32, 64], dtype: uint8}
  - alloc: {name: halo, size: 32, memory: pinned}
  - write: {buffer: halo, value: 1}
  - stream.create: receive
  - stream.create: compute
  - copy: {from: halo, to: grid, size: 1, rows: 32, to_pitch: 64, stream: receive}
  - kernel.touch: {writes: [{buffer: grid, offset: 1, size: 64, rows: 31, pitch: 64}], stream: compute}
    expect: stream-race
  - kernel.touch: {writes: [{buffer: grid, offset: 1, size: 63, rows: 32, pitch: 64}], stream: compute}
  - verify: {buffer: grid, equals: "where(i % 64, 0x4B, 1)"}
