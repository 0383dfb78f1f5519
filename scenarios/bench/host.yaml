name: Host to device, and back
description: >
  The copy engines move pinned memory at the rate of the link. The driver has to stage pageable
  memory through a buffer of its own while the host waits, so those copies are timed by the wall
  clock. The bytes are downloaded, uploaded again, and then verified on the device.
tags: [bench, copy]
matrix:
  size: [64 KiB, 1 MiB, 16 MiB, 128 MiB, 512 MiB]
  memory: [pinned, pageable]
steps:
  - alloc: {name: a, size: $size, dtype: uint32}
  - alloc: {name: stage, size: $size, dtype: uint32, memory: $memory}
  - write: {buffer: a, value: i}
  - fill: stage
  - copy: {from: a, to: stage}
    label: download
    measure: {runs: 7, warmup: 2}
  - fill: a
  - copy: {from: stage, to: a}
    label: upload
    measure: {runs: 7, warmup: 2}
  - verify: {buffer: a, equals: i}
---
name: Both ways at once
description: >
  An upload and a download together, by the copy engines and then by kernels. On a link that carries
  both directions at once, the total is nearly twice the rate of one direction.
tags: [bench, transfer]
vars: {size: 256 MiB}
steps:
  - transfer:
      size: $size
      spec: |
        2 1 (C0->D0->G0) (G0->D0->C0)
        2 16 (C0->G0->G0) (G0->G0->C0)
