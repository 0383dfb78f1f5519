name: A tile grows inside a zone, and its host copy with it
description: >
  A task runtime resizes a tile inside a pre-allocated zone. If the staging copy on the host kept
  its old size, the download would overrun it. Here both grow in one step.
steps:
  - zone.create: {name: pool, size: 8 MiB}
  - zone.alloc: {name: tile, zone: pool, count: 1024, dtype: float64}
  - zone.alloc: {name: neighbour, zone: pool, size: 1 MiB}
  - alloc: {name: stage, count: 1024, dtype: float64, memory: pinned}
  - write: {buffer: tile, value: i / 4}
  - realloc: {buffer: tile, mirror: stage, count: 128 K}
  - check: {of: stage, size: 1 MiB}
  - check: {of: pool, used: 2 MiB, largest_free: 6 MiB - 8 KiB}
  - write: {buffer: tile, value: i / 4, offset: 8 KiB}
  - copy: {from: tile, to: stage}
  - device.sync
  - verify: {buffer: stage, equals: i / 4}
---
name: Copying keeps the prefix, and the rest starts unwritten
description: The same holds on the device and for both kinds of host memory.
matrix:
  memory: [device, pinned, pageable]
steps:
  - alloc: {name: a, count: 1000, dtype: int32, memory: $memory}
  - write: {buffer: a, value: 3 * i}
  - realloc: {buffer: a, count: 4000}
  - verify: {buffer: a, equals: 3 * i}
    expect: uninitialized
  - verify: {buffer: a, equals: 3 * i, size: 4 * 1000}
---
name: A refused reallocation loses nothing
description: >
  Copying needs the old and the new memory at once. If both do not fit, the buffer stays as it
  was. Replacing frees first, so it fits, but keeps no bytes.
memory_limit: 8 MiB
steps:
  - alloc: {name: a, size: 4 MiB, dtype: uint32}
  - write: {buffer: a, value: i}
  - realloc: {buffer: a, size: 6 MiB}
    expect: out-of-memory
  - verify: {buffer: a, equals: i}
  - realloc: {buffer: a, size: 6 MiB, strategy: replace}
  - check: {of: device0, peak: 6 MiB}
---
name: Remapping grows without a copy
description: >
  While it fits in its reserved range, a mapped buffer keeps its address, so saved pointers stay valid.
  If it outgrows the range, its memory is mapped at a new address. No byte moves, but the pointers dangle.
steps:
  - vmm.alloc: {name: a, size: $granule, dtype: uint32, reserve: 4 * $granule}
  - write: {buffer: a, value: i}
  - view: {name: saved, of: a}
  - realloc: {buffer: a, size: 3 * $granule, strategy: remap}
  - verify: {buffer: saved, equals: i}
  - realloc: {buffer: a, size: 6 * $granule, strategy: remap}
  - check: {of: a, moves: 1, mapped_size: 6 * $granule, writers: [0]}
  - verify: {buffer: saved, equals: i}
    expect: use-after-free
  - verify: {buffer: a, equals: i, size: $granule}
  - realloc: {buffer: a, size: $granule, strategy: remap}
  - check: {of: device0, used: $granule}
  - verify: {buffer: a, equals: i}
