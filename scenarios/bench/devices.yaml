name: Device to device
description: >
  A DMA copy between each pair of up to eight devices, run by the source device. Where from equals
  to, the copy stays within one device. A pair that this machine lacks is skipped.
tags: [bench, transfer]
vars: {size: 256 MiB}
matrix:
  from: [0, 1, 2, 3, 4, 5, 6, 7]
  to: [0, 1, 2, 3, 4, 5, 6, 7]
steps:
  - transfer: {spec: G$from D$from G$to, size: $size}
