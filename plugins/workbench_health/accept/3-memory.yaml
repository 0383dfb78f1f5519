name: Walking bits
description: Every bit of every word is set alone, and then cleared alone.
tags: [memory]
requires: {hardware: true}
timeout: 10 min
vars: {memory_share: 0.9}
steps:
  - alloc: {name: memory, count: int($memory * $memory_share) // 4, dtype: uint32}
  - repeat:
      times: 32
      as: k
      steps:
        - fill: {buffer: memory, pattern: 2 ** $k, width: 4}
        - verify: {buffer: memory, pattern: 2 ** $k, width: 4}
        - fill: {buffer: memory, pattern: 0xFFFFFFFF - 2 ** $k, width: 4}
        - verify: {buffer: memory, pattern: 0xFFFFFFFF - 2 ** $k, width: 4}
---
name: Address in address
description: Each word holds its own offset, so two addresses that reach the same cell show.
tags: [memory]
requires: {hardware: true}
timeout: 10 min
vars: {memory_share: 0.9}
steps:
  - alloc: {name: memory, count: int($memory * $memory_share) // 8, dtype: uint64}
  - write: {buffer: memory, value: 8 * i}
  - verify: {buffer: memory, equals: 8 * i}
  - write: {buffer: memory, value: -1 - 8 * i}
  - verify: {buffer: memory, equals: -1 - 8 * i}
---
name: Random words
description: Neighbouring cells and data lines hold unrelated values.
tags: [memory]
requires: {hardware: true}
timeout: 10 min
vars: {memory_share: 0.9, seeds: 4}
steps:
  - alloc: {name: memory, count: int($memory * $memory_share) // 4, dtype: uint32}
  - repeat:
      times: $seeds
      as: seed
      steps:
        - write: {buffer: memory, value: int(random($seed) * 2 ** 32)}
        - verify: {buffer: memory, equals: int(random($seed) * 2 ** 32)}
