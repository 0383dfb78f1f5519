name: Getting a kernel with and without a cache hit
description: >
  The first kernel.get misses the cache, so it compiles the kernel and loads it. A second kernel.get
  of the same kernel only takes another reference.
tags: [bench, kernels]
vars: {side: 256}
matrix:
  earlier_gets: [0, 1]
steps:
  - repeat:
      times: $earlier_gets
      steps:
        - kernel.get: {name: first, kind: transpose, direction: x_to_y}
  - kernel.get: {name: k, kind: transpose, direction: x_to_y}
    measure: true
  - check: {of: kernel_cache, misses: 1, hits: $earlier_gets}
  - alloc: {name: a, shape: [$side, $side], dtype: uint32}
  - alloc: {name: b, shape: [$side, $side], dtype: uint32}
  - write: {buffer: a, value: i}
  - fill: b
  - kernel.launch: {kernel: k, from: a, to: b}
  - verify: {buffer: b, equals: i % $side * $side + i // $side}
