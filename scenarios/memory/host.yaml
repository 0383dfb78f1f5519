name: A prefetch to the host is mistaken for a wait
description: A prefetch is only more work on the stream. The CPU must still wait before it reads.
steps:
  - alloc: {name: field, count: 4096, dtype: float32, memory: managed}
  - stream.create: s
  - write: {buffer: field, value: i / 2, stream: s}
  - memory.prefetch: {buffer: field, to: host, stream: s}
  - verify: {buffer: field, equals: i / 2}
    expect: stream-race
  - stream.sync: s
  - verify: {buffer: field, equals: i / 2}
---
name: Pinning a buffer takes away the wait that the code relied on
description: A download to pageable memory ends before the call returns. A download to registered memory does not.
steps:
  - alloc: {name: result, size: 64 KiB}
  - alloc: {name: staging, size: 64 KiB, memory: pageable}
  - fill: {buffer: result, value: 6}
  - copy: {from: result, to: staging}
  - verify: {buffer: staging, equals: 6}
  - memory.register: staging
  - copy: {from: result, to: staging}
  - verify: {buffer: staging, equals: 6}
    expect: stream-race
  - stream.sync: default
  - verify: {buffer: staging, equals: 6}
  - memory.unregister: staging
