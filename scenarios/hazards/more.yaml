name: Double free
description: If the address has been handed out again, the second free releases someone else's memory.
steps:
  - alloc: {name: a, size: 1 KiB}
  - free: a
  - free: a
    expect: double-free
  - check.leaks
---
name: A handle whose size is not a multiple of the granularity
description: The granularity differs between vendors, so round up to the value that the driver reports.
steps:
  - vmm.create: {name: h, size: 7000}
    expect: misaligned
  - vmm.create: {name: h, size: (7000 + $granule - 1) // $granule * $granule}
---
name: An allocation of no bytes
description: The stream-ordered call succeeds with a null pointer, and the failure comes much later.
steps:
  - alloc: {name: a, size: 0, stream: default}
    expect: invalid-argument
  - alloc: {name: a, size: 1, stream: default}
---
name: Another device's stream
description: An event must be recorded on a stream of its own device. A stream of any device may then wait for it.
requires: {devices: 2}
steps:
  - stream.create: {name: far, device: 1}
  - event.create: e
  - event.record: {event: e, stream: far}
    expect: wrong-device
  - event.record: {event: e, stream: default}
  - stream.wait: {stream: far, event: e}
---
name: Reserved addresses need a mapping and access, and an unmap needs a wait
description: Unmapping waits for nothing. Mapping the handle again brings back the bytes, but not the access rights.
steps:
  - vmm.reserve: {name: v, size: $granule}
  - vmm.create: {name: h, size: $granule}
  - fill: v
    expect: unmapped
  - vmm.map: {buffer: v, handle: h}
  - vmm.access: {buffer: v, locations: [0]}
  - fill: v
  - vmm.unmap: v
    expect: stream-race
  - device.sync
  - vmm.unmap: v
  - vmm.map: {buffer: v, handle: h}
  - verify: {buffer: v, equals: 0x4B}
    expect: no-access
  - vmm.access: {buffer: v, locations: [0], mode: r}
  - verify: {buffer: v, equals: 0x4B}
---
name: A pool reuses a block that is still being written
description: Freeing a zone's block waits for nothing, so a write to the new block races with a write to the old one.
steps:
  - zone.create: {name: pool, size: 1 MiB}
  - stream.create: s
  - stream.create: t
  - zone.alloc: {name: x, zone: pool, size: 64 KiB}
  - fill: {buffer: x, stream: s}
  - free: x
  - zone.alloc: {name: y, zone: pool, size: 64 KiB}
  - fill: {buffer: y, stream: t}
    expect: stream-race
  - stream.sync: s
  - fill: {buffer: y, stream: t}
---
name: A tolerance that checks nothing
description: With values this small, the absolute tolerance would pass a buffer of zeros too.
steps:
  - alloc: {name: gradient, count: 1000, dtype: float32}
  - write: {buffer: gradient, value: 1e-6 * random(1)}
  - verify: {buffer: gradient, equals: 1e-6 * random(1), atol: 1e-3}
    expect: weak-check
  - verify: {buffer: gradient, equals: 1e-6 * random(1), rtol: 1e-3}
