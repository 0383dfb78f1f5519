name: Transfers in TransferBench's notation
description: >
  A transfer reads its sources, sums them, and writes the sum to every destination. The middle word
  says who does the work: G a kernel, D the copy engines, C the CPU. G0 as memory is device 0, C0 is
  pinned and H0 pageable host memory, and N is none. The step allocates, verifies and frees by itself.
tags: [fill, transfer]
steps:
  - transfer:
      size: 1 MiB
      spec: |
        n g0 g0                   # no source: fill with 0x4B
        g0 g0 n                   # no destination: only read
        1 4 (G0->G0->G0)          # copy with exactly 4 thread blocks
        1 0 (G0G0G0->G0->G0G0)    # sum three sources into two destinations; 0 blocks means tuned
  - check: {of: device0, used: 0}
  - check.leaks
---
name: Transfers on one line run at the same time
description: >
  Each transfer on a line has its own stream or CPU threads, and all start together. The report gives
  each one's rate and the line's total, so the first line shows whether the link to the host carries
  both directions at once. A negative count gives each transfer its own SEs and bytes.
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
  With no source, DMA is HSA's fill of constant words. Only AMD GPUs have it, and it does not let an
  engine be chosen, though a copy does.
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
  The step gives device 0 access to its peer for as long as the line runs, and takes it back.
tags: [fill, transfer]
requires: {devices: 2, peer: true}
steps:
  - transfer: {spec: 1 16 (G0->G0->G0G1), size: 1 MiB}
  - check: {of: device0, peers: []}
---
name: Lines that a transfer refuses
description: >
  Every line is read before the first one runs, so a mistake costs no time and leaves nothing behind.
  A line that is sound but beyond this machine is skipped, and a step with no other is unsupported.
tags: [fill, transfer]
steps:
  - transfer: 1 4 (U0->D0->G0)           # U has meant two things; H is pageable memory
    expect: invalid-argument
  - transfer: 1 1 (G0G0->D0->G0)         # copy engines cannot add
    expect: invalid-argument
  - transfer: 2 4 (G0->G0->G0)           # it promises two transfers
    expect: invalid-argument
  - transfer: -1 (G0->G0->G0 4 1001)     # not whole float32 values
    expect: misaligned
  - transfer: 1 4 (G0->G0->G999)
    expect: unsupported
  - check: {of: device0, peak: 0}
