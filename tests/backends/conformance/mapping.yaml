name: One handle at two addresses
steps:
  - vmm.reserve: {name: a, size: 2 * $granule}
  - vmm.create: {name: h, size: $granule}
  - vmm.map: {buffer: a, handle: h}
  - vmm.map: {buffer: a, handle: h, offset: $granule}
  - vmm.release: h
  - check: {of: a, readers: [], writers: []}
  - vmm.access: {buffer: a, locations: [0]}
  - write: {buffer: a, value: i % 251, size: $granule}
  - verify: {buffer: a, equals: (i - $granule) % 251, offset: $granule}
  - vmm.access: {buffer: a, locations: [0], mode: r}
  - check: {of: a, readers: [0], writers: []}
  - vmm.unmap: a
  - free: a
  - check.leaks
---
name: Data outlives a mapping, and grants do not
steps:
  - vmm.reserve: {name: a, size: $granule}
  - vmm.create: {name: h, size: $granule}
  - vmm.map: {buffer: a, handle: h}
  - vmm.access: {buffer: a, locations: [0]}
  - fill: a
  - device.sync
  - vmm.unmap: a
  - vmm.map: {buffer: a, handle: h}
  - check: {of: a, readers: []}
  - vmm.access: {buffer: a, locations: [0]}
  - verify: {buffer: a, equals: 0x4B}
---
name: Growing in place keeps the data
steps:
  - vmm.alloc: {name: a, size: $granule, reserve: 4 * $granule, align: 16 * $granule}
  - write: {buffer: a, value: i % 251}
  - realloc: {buffer: a, size: 3 * $granule, strategy: remap}
  - check: {of: a, moves: 0, writers: [0]}
  - write: {buffer: a, value: i % 251, offset: $granule}
  - verify: {buffer: a, equals: i % 251}
---
name: Each device gets its own grant
requires: {devices: 2, peer: true}
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, 1]}
  - check: {of: a, stripes: [0, 1], readers: [0, 1], writers: [0, 1]}
  - write: {buffer: a, value: i % 251, device: 1}
  - device.sync: 1
  - verify: {buffer: a, equals: i % 251, device: 0}
  - vmm.access: {buffer: a, locations: [1], mode: none}
  - check: {of: a, readers: [0]}
---
name: A DMA fill across stripes
requires: {vendor: amd, devices: 2, peer: true}
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, 1]}
  - fill: {buffer: a, pattern: 0x01020304, offset: 8, engine: dma}
  - verify: {buffer: a, pattern: 0x01020304, offset: 8}
---
name: Stripes on a device and on the host
tags: [host-mapping]
matrix:
  engine: [kernel, copy]
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, host], mapped: [0]}
  - alloc: {name: seen, size: 2 * $granule, memory: pageable}
  - fill: {buffer: a, pattern: [1, 2, 3, 4], engine: $engine}
  - copy: {from: a, to: seen}
  - verify: {buffer: seen, pattern: [1, 2, 3, 4]}
---
name: A grant to the host
tags: [host-mapping]
steps:
  - vmm.alloc: {name: a, size: $granule, resident: [host], mapped: [0]}
  - check: {of: a, writers: [0]}
  - vmm.access: {buffer: a, locations: [host]}
  - check: {of: a, writers: [0, host]}
