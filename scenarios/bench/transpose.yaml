name: Transpose by tile and padding
description: >
  A tile goes through shared memory so that both its reads and its writes are contiguous. Without
  padding, a column of the tile lies in one bank, so the threads that read it run one by one.
tags: [bench, kernels]
vars: {side: 8192}
matrix:
  tile: [8, 16, 32, 64]
  padding: [0, 1]
steps:
  - alloc: {name: a, shape: [$side, $side], dtype: uint32}
  - alloc: {name: b, shape: [$side, $side], dtype: uint32}
  - write: {buffer: a, value: i}
  - fill: b
  - kernel.get: {name: k, kind: transpose, direction: x_to_y, tile: $tile, padding: $padding}
  - kernel.launch: {kernel: k, from: a, to: b}
    measure: true
  - verify: {buffer: b, equals: i % $side * $side + i // $side}
