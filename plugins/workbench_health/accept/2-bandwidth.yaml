# These come before the memory patterns: just after most of the memory is freed, copies are slower.
name: Memory bandwidth
description: A copy's reads and writes together, compared with the peak of the card's own memory.
tags: [bandwidth]
requires: {hardware: true}
vars: {memory_rate: 60%, of_median: 85%, sag: 10%, block: "min(2 GiB, $memory // 16 * 4)"}
steps:
  - alloc: {name: a, size: $block, dtype: uint32}
  - alloc: {name: b, size: $block, dtype: uint32}
  - write: {buffer: a, value: i}
  - fill: b
  - copy: {from: a, to: b, engine: kernel}
    measure: {min_rate: $memory_rate, min_of_median: $of_median, max_sag: $sag}
  - verify: {buffer: b, equals: i}
---
name: Host link
description: GPUs share switches and the host's memory, so they take turns.
tags: [bandwidth]
requires: {hardware: true, exclusive: true}
vars: {transfer: 256 MiB, link_share: 0.4, link_sag: 30%, pcie_width: null, pcie_generation: null}
steps:
  - device.link:
      size: $transfer
      min_share: $link_share
      pcie_width: $pcie_width
      pcie_generation: $pcie_generation
    measure: {runs: 10, max_sag: $link_sag}
---
name: Copies by size
description: The rates are for the report's plots. Only the bytes are judged.
tags: [bandwidth]
requires: {hardware: true, exclusive: true}
matrix:
  size: [64 KiB, 1 MiB, 16 MiB, 128 MiB]
steps:
  - alloc: {name: a, size: $size, dtype: uint32}
  - alloc: {name: b, size: $size, dtype: uint32}
  - alloc: {name: stage, size: $size, dtype: uint32, memory: pinned}
  - write: {buffer: a, value: i}
  - fill: b
  - fill: stage
  - copy: {from: a, to: stage}
    label: download
    measure: &plotted {runs: 7, warmup: 2, max_sag: 100%}
  - copy: {from: stage, to: b}
    label: upload
    measure: *plotted
  - fill: a
  - copy: {from: b, to: a}
    label: within the device
    measure: *plotted
  - verify: {buffer: a, equals: i}
---
name: All pairs
tags: [bandwidth]
requires: {hardware: true}
timeout: 10 min
vars: {transfer: 256 MiB, pair_of_median: 0.7, link_sag: 30%}
steps:
  - device.pairs: {size: $transfer, min_of_median: $pair_of_median}
    measure: {runs: 5, warmup: 1, max_sag: $link_sag}
