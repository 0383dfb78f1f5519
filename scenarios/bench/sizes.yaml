name: Fill and copy by size
description: >
  Small sizes measure the cost of a launch, and medium sizes measure the L2 cache. Only the largest
  sizes measure the memory. A rate counts each byte once, but a copy both reads and writes it, so a
  copy shows about half the rate of a fill.
tags: [bench, fill, copy]
matrix:
  size: [4 KiB, 64 KiB, 1 MiB, 4 MiB, 16 MiB, 64 MiB, 256 MiB, 1 GiB]
  engine: [driver, kernel]
steps:
  - alloc: {name: a, size: $size, dtype: uint32}
  - alloc: {name: b, size: $size, dtype: uint32}
  - write: {buffer: a, value: i}
  - write: {buffer: b, value: 0}
  - fill: {buffer: b, value: 0x12345678, engine: $engine}
    measure: true
  - verify: {buffer: b, equals: 0x12345678}
  - copy: {from: a, to: b, engine: $engine}
    measure: true
  - verify: {buffer: b, equals: i}
---
name: Copy by thread blocks
description: >
  This shows how many thread blocks a copy needs to reach the memory's bandwidth, and so how much of
  the GPU it takes from other work. With 0, the workbench chooses the number of blocks.
tags: [bench, transfer]
vars: {size: 256 MiB}
matrix:
  blocks: [4, 16, 32, 64, 128, 256, 0]
steps:
  - transfer: {spec: 1 $blocks (G0->G0->G0), size: $size}
