name: Grow a buffer and keep its bytes
description: >
  The strategy copy allocates new memory and moves every byte, so its time grows with the buffer. The
  strategy remap maps more memory at the buffer's end, so its time depends only on the growth.
tags: [bench, realloc]
requires: {memory: 2 * $size + 1 GiB}
vars: {growth: 64 MiB}
matrix:
  size: [64 MiB, 1 GiB, 8 GiB]
  strategy: [copy, remap]
steps:
  - vmm.alloc: {name: a, size: $size, dtype: uint32, reserve: $size + $growth}
  - write: {buffer: a, value: i}
  - realloc: {buffer: a, size: $size + $growth, strategy: $strategy}
    measure: true
  - write: {buffer: a, value: i, offset: $size}
  - verify: {buffer: a, equals: i}
---
name: Grow a buffer by replacing it
description: >
  The strategy replace frees before it allocates and keeps no bytes, so it needs no room for two
  buffers. It takes as long as the driver's free and allocation.
tags: [bench, realloc]
requires: {memory: $size + 1 GiB}
vars: {growth: 64 MiB}
matrix:
  size: [64 MiB, 1 GiB, 8 GiB]
steps:
  - alloc: {name: a, size: $size, dtype: uint32}
  - realloc: {buffer: a, size: $size + $growth, strategy: replace}
    measure: true
  - write: {buffer: a, value: i}
  - verify: {buffer: a, equals: i}
