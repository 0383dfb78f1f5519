name: Vectors add across stripes, and a wrong last element fails
description: >
  Each vector is one address range over two physical allocations. The check covers every element,
  so one bad value at the very end is found.
vars: {n: 1_200_000}
steps:
  - vmm.alloc: {name: a, count: $n, dtype: float32, resident: [0, 0]}
  - vmm.alloc: {name: b, count: $n, dtype: float32, resident: [0, 0]}
  - vmm.alloc: {name: c, count: $n, dtype: float32, resident: [0, 0]}
  - write: {buffer: a, value: random(1)}
  - write: {buffer: b, value: random(2)}
  - vector_add: {a: a, b: b, out: c}
  - verify: {buffer: c, equals: a + b}
  - write: {buffer: c, index: -1, value: 9}
  - verify: {buffer: c, equals: a + b}
    expect: mismatch
---
name: One range over three devices
description: >
  Each mapped device needs an access descriptor of its own. The access rights are read back from
  the driver, and then each device writes all of the range.
requires: {devices: 3, peer: true}
steps:
  - vmm.alloc: {name: a, size: 6 * $granule, dtype: uint32, resident: [0, 1, 2]}
  - check: {of: a, stripes: [0, 1, 2], writers: [0, 1, 2]}
  - repeat:
      times: 3
      as: d
      steps:
        - write: {buffer: a, value: i + $d, device: $d}
        - verify: {buffer: a, equals: i + $d, device: $d}
---
name: A repeated access descriptor leaves the other devices without access
description: >
  A loop that fills every descriptor with the same device succeeds, and leaves the other devices
  with no access. The first kernel on one of them then faults.
requires: {devices: 2, peer: true}
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, 1], mapped: [1, 1]}
  - fill: {buffer: a, engine: kernel, device: 0}
    expect: no-access
  - vmm.access: {buffer: a, locations: [0]}
  - fill: {buffer: a, engine: kernel, device: 0}
---
name: A range striped over the device and the host
description: This tests stripes in two different locations on a machine that has only one GPU.
requires: {vendor: nvidia}
steps:
  - vmm.alloc: {name: a, size: 2 * $granule, dtype: uint32, resident: [0, host]}
  - alloc: {name: h, size: 2 * $granule, dtype: uint32, memory: pageable}
  - check: {of: a, stripes: [0, host], writers: [0]}
  - write: {buffer: a, value: i}
  - copy: {from: a, to: h}
  - verify: {buffer: h, equals: i}
---
name: Two mappings of one handle are the same bytes
description: A write through one mapping is visible through the other, and can race with accesses through it.
steps:
  - vmm.create: {name: h, size: $granule}
  - vmm.reserve: {name: ring, size: 2 * $granule, dtype: uint32}
  - vmm.map: {buffer: ring, handle: h}
  - vmm.map: {buffer: ring, handle: h, offset: $granule}
  - vmm.release: h
  - vmm.access: {buffer: ring, locations: [0]}
  - view: {name: upper, of: ring, offset: $granule}
  - stream.create: {name: s, nonblocking: true}
  - write: {buffer: ring, value: i, size: $granule, stream: s}
  - verify: {buffer: upper, equals: i}
    expect: stream-race
  - verify: {buffer: upper, equals: i, stream: s}
  - vmm.unmap: ring
  - free: ring
  - check: {of: device0, used: 0}
