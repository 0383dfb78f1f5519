name: Fill by engine
description: >
  The driver's memset and a kernel both reach the memory's bandwidth. The copy engines upload a pinned
  block again and again, so the link to the host limits them, but they leave the compute units free.
  Only AMD GPUs have the DMA fill, which needs no source buffer.
tags: [bench, fill]
vars: {size: 1 GiB}
matrix:
  engine: [driver, kernel, copy, dma]
steps:
  - alloc: {name: a, size: $size}
  - fill: {buffer: a, pattern: 0}    # fresh memory may still hold the last case's bytes
  - device.sync                      # a DMA fill is on no stream, so it would not wait for that fill
  - fill: {buffer: a, pattern: 0x12345678, engine: $engine}
    measure: {runs: 10}
  - verify: {buffer: a, pattern: 0x12345678}
