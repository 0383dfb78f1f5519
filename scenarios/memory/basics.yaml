name: Write, copy and verify
description: >
  The smallest round trip. A formula gives each element its value, a copy moves the bytes, and
  verify checks every element on the device, bit for bit.
matrix:
  engine: [driver, kernel]
steps:
  - alloc: {name: a, count: 100_000, dtype: float32}
  - alloc: {name: b, count: 100_000, dtype: float32}
  - write: {buffer: a, value: i % 251 + 0.5}
  - copy: {from: a, to: b, engine: $engine}
  - verify: {buffer: b, equals: i % 251 + 0.5}
  - free: a
  - free: b
  - check.leaks
---
name: The host waits for a pageable download, but not for a pinned one
description: >
  A copy into pageable memory is done when it returns. A copy into pinned memory is only queued, so
  reading the result needs a wait first.
steps:
  - alloc: {name: a, count: 4096, dtype: int32}
  - alloc: {name: paged, count: 4096, dtype: int32, memory: pageable}
  - alloc: {name: pinned, count: 4096, dtype: int32, memory: pinned}
  - write: {buffer: a, value: 7 * i}
  - copy: {from: a, to: paged}
  - verify: {buffer: paged, equals: 7 * i}
  - copy: {from: a, to: pinned}
  - verify: {buffer: pinned, equals: 7 * i}
    expect: stream-race
  - stream.sync: default
  - verify: {buffer: pinned, equals: 7 * i}
---
name: Sizes go past 32 bits
description: >
  Offsets and indices are 64-bit everywhere. Only the bytes around 2^32 are touched, so the
  simulator needs almost no real memory for this.
requires: {memory: 6 GiB}
vars: {edge: 2 ** 32}
steps:
  - alloc: {name: a, size: $edge + 1 MiB}
  - write: {buffer: a, value: i // 7, offset: $edge - 4 KiB, size: 8 KiB}
  - verify: {buffer: a, equals: i // 7, offset: $edge - 4 KiB, size: 8 KiB}
  - verify: {buffer: a, index: $edge, equals: $edge // 7 % 256}
---
name: A kernel on another device needs peer access, and a driver copy does not
requires: {devices: 2, peer: true}
description: Peer access is one way, and covers stream-ordered memory too.
steps:
  - alloc: {name: a, size: 1 MiB}
  - alloc: {name: b, size: 1 MiB, device: 1}
  - fill: {buffer: a, engine: kernel, device: 1}
    expect: no-access
  - peer.enable: {from: 1, to: 0}
  - fill: {buffer: a, engine: kernel, device: 1}
  - copy: {from: a, to: b, device: 0}
    expect: stream-race
  - device.sync: 1
  - copy: {from: a, to: b, device: 0}
  - device.sync: 0
  - verify: {buffer: b, equals: 0x4B}
