name: Every engine leaves the same bytes
description: >
  A fill with no value writes 0x4B to every byte, which reads as 13323083.0 in float32. The driver's
  memset, a kernel and the copy engines must all write those bytes.
matrix:
  engine: [driver, kernel, copy]
steps:
  - alloc: {name: a, size: 4 MiB, dtype: float32}
  - fill: {buffer: a, engine: $engine}
  - verify: {buffer: a, pattern: 0x4B4B4B4B}
  - verify: {buffer: a, equals: 13323083}
---
name: A pattern of any length, at any offset
description: >
  Fast fills store 16 bytes at a time, so their bugs show at an unaligned start or end, or with a
  pattern whose length does not divide 16. The bytes on both sides of the range must not change.
matrix:
  engine: [kernel, copy]
steps:
  - alloc: {name: a, size: 64 KiB}
  - fill: {buffer: a, value: 255}
  - fill: {buffer: a, pattern: [1, 2, 3], offset: 5, size: 30_000, engine: $engine}
  - verify: {buffer: a, equals: "where((i >= 5) * (i < 30_005), (i - 5) % 3 + 1, 255)"}
  - fill: {buffer: a, pattern: 0xDEADBEEF, offset: 2, size: 64, engine: driver}
    expect: misaligned
---
name: AMD's DMA fill needs no source
description: >
  HSA fills 32-bit words with no source buffer. The fill takes no stream and no engine index, and it
  is complete when the call returns.
requires: {vendor: amd}
steps:
  - alloc: {name: a, size: 1 MiB, dtype: float32}
  - fill: {buffer: a, engine: dma, engine_index: 2}
    expect: invalid-argument
  - fill: {buffer: a, engine: dma, size: 6}
    expect: misaligned
  - fill: {buffer: a, engine: dma}
    measure: true
  - verify: {buffer: a, equals: 13323083}
---
name: NVIDIA has no DMA fill
description: On NVIDIA GPUs, a copy engine can do the same job by uploading a small pinned block.
requires: {vendor: nvidia}
steps:
  - alloc: {name: a, size: 1 MiB}
  - fill: {buffer: a, engine: dma}
    expect: unsupported
  - fill: {buffer: a, engine: copy}
  - verify: {buffer: a, equals: 0x4B}
