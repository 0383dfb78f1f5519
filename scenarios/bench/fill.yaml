name: Fill by engine
description: >
  The driver's memset and a kernel write at the memory's limit. The copy engines repeat a pinned
  block, so the link to the host limits them, but they leave the compute units free. Only AMD GPUs
  have the source-less DMA fill.
tags: [bench, fill]
vars: {size: 1 GiB}
matrix:
  engine: [driver, kernel, copy, dma]
steps:
  - alloc: {name: a, size: $size}
  - fill: {buffer: a, pattern: 0}    # fresh memory may still hold the last case's bytes
  - device.sync                      # a DMA fill is outside all streams, so it would not wait
  - fill: {buffer: a, pattern: 0x12345678, engine: $engine}
    measure: {runs: 10}
  - verify: {buffer: a, pattern: 0x12345678}
