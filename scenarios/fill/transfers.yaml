name: Transfers in TransferBench's notation
description: >
  A transfer reads its sources, sums them, and writes the sum to every destination. The middle word
  says what does the work: G is a kernel, D the copy engines, and C the CPU. As memory, G0 is device 0,
  C0 is pinned, H0 is pageable, and N is none. The step allocates, verifies and frees the memory itself.
tags: [fill, transfer]
steps:
  - transfer:
      size: 1 MiB
      spec: |
        n g0 g0                   # no source: fill with 0x4B
        g0 g0 n                   # no destination: only read
        1 4 (G0->G0->G0)          # copy with exactly 4 thread blocks
        1 0 (G0G0G0->G0->G0G0)    # sum three sources into two destinations; 0 lets the workbench choose the blocks
  - check: {of: device0, used: 0}
  - check.leaks
---
name: Transfers on one line run at the same time
description: >
  Each transfer on a line has its own stream or CPU threads, and all start together. The report gives
  each one's rate and the line's total, so the first line shows whether the link to the host carries
  both directions at once. A negative count gives each transfer its own thread blocks and size.
tags: [fill, transfer]
steps:
  - transfer:
      size: 1 MiB
      spec: |
        2 1 (C0->D0->G0) (G0->D0->C0)
        -3 (C0->G0->G0 8 512K) (H0->D0->G0 1 0) (C0H0->C0->H0 2 4100)
---
name: A DMA fill needs no source
description: >
  A DMA transfer with no source uses HSA's fill, which only AMD GPUs have. A DMA copy can choose its
  engine, but this fill cannot.
tags: [fill, transfer]
requires: {vendor: amd}
steps:
  - transfer: {spec: n d0 g0, size: 1 MiB}
  - transfer: {spec: c0 d0.1 g0, size: 1 MiB}
  - transfer: {spec: n d0.1 g0, size: 1 MiB}
    expect: invalid-argument
---
name: A kernel broadcasts to another device
description: >
  The step enables peer access for device 0 while the line runs, and disables it afterwards.
tags: [fill, transfer]
requires: {devices: 2, peer: true}
steps:
  - transfer: {spec: 1 16 (G0->G0->G0G1), size: 1 MiB}
  - check: {of: device0, peers: []}
---
name: Lines that a transfer refuses
description: >
  Every line is read before the first one runs, so a mistake costs no time and leaves nothing behind.
  A valid line that this machine cannot run is skipped. If every line is skipped, the step is unsupported.
tags: [fill, transfer]
steps:
  - transfer: 1 4 (U0->D0->G0)           # U is ambiguous; write H for pageable memory
    expect: invalid-argument
  - transfer: 1 1 (G0G0->D0->G0)         # copy engines cannot add
    expect: invalid-argument
  - transfer: 2 4 (G0->G0->G0)           # the count is 2, but there is one transfer
    expect: invalid-argument
  - transfer: -1 (G0->G0->G0 4 1001)     # 1001 bytes is not a multiple of 4
    expect: misaligned
  - transfer: 1 4 (G0->G0->G999)
    expect: unsupported
  - check: {of: device0, peak: 0}
