name: A tile is lost when its larger allocation fails
description: >-
  A task runtime such as PaRSEC frees a tile, and then allocates its new size. If that fails, the only
  copy of the data is gone. Allocating first needs more memory, and loses nothing.
steps:
  - repeat:
      times: 2
      as: k
      steps:
        - alloc: {name: tile$k, shape: [64, 64], dtype: float64}
        - write: {buffer: tile$k, value: sqrt(i)}
  - memory.fail
  - realloc: {buffer: tile0, count: 128 * 128, strategy: replace}
    expect: out-of-memory
  - verify: {buffer: tile0, equals: sqrt(i)}
    expect: use-after-free
  - memory.fail
  - realloc: {buffer: tile1, count: 128 * 128, strategy: copy}
    expect: out-of-memory
  - verify: {buffer: tile1, equals: sqrt(i)}
