name: The first kind in the table wins
steps:
  - stream.create: s
  - alloc: {name: a, size: 16}
  - alloc: {name: gone, size: 16}
  - free: gone
  - stream.destroy: s
  - copy: {from: a, to: gone, size: 99, stream: s}
    expect: use-after-free
  - copy: {from: a, to: a, size: 99, stream: s}
    expect: dangling-stream
  - copy: {from: a, to: a, size: 99}
    expect: out-of-bounds
  - copy: {from: a, to: a}
    expect: overlap
  - stream.destroy: s
    expect: dangling-stream
  - write: {buffer: a, value: gone + 1}
    expect: use-after-free
  - verify: {buffer: a, equals: 0, size: 0}
    expect: invalid-argument
  - alloc: {name: a, size: 16}
    expect: invalid-argument
---
name: A refused step adds no order
steps:
  - stream.create: {name: s, nonblocking: true}
  - alloc: {name: a, size: 1 KiB}
  - alloc: {name: b, size: 1 KiB}
  - fill: {buffer: a, stream: s}
  - verify: {buffer: b, equals: 0, stream: s}
    expect: uninitialized
  - realloc: {buffer: b, size: 1 PiB}
    expect: out-of-memory
  - fill: {buffer: [b, a]}
    expect: stream-race
  - verify: {buffer: b, equals: 0x4B}
    expect: uninitialized
---
name: Measuring adds no order and changes no byte
steps:
  - stream.create: {name: s, nonblocking: true}
  - alloc: {name: a, count: 1024, dtype: int32}
  - fill: {buffer: a, value: 1, stream: s}
    measure: true
  - write: {buffer: a, value: a + 1, stream: s}
    measure: {runs: 5}
  - verify: {buffer: a, equals: 2}
    expect: stream-race
  - verify: {buffer: a, equals: 2, stream: s}
    measure: true
---
name: A copy carries unwritten bytes along
steps:
  - alloc: {name: a, size: 64}
  - alloc: {name: b, size: 64}
  - fill: b
  - fill: {buffer: a, size: 16}
  - copy: {from: a, to: b, to_offset: 8, size: 32}
  - verify: {buffer: b, equals: 0x4B, size: 24}
  - verify: {buffer: b, equals: 0x4B, offset: 40}
  - verify: {buffer: b, equals: 0x4B, index: 24}
    expect: uninitialized
---
name: Views collide with their buffer and die with it
steps:
  - stream.create: s
  - stream.create: t
  - alloc: {name: a, count: 16, dtype: int32}
  - view: {name: low, of: a, size: 32}
  - view: {name: high, of: a, offset: 32, dtype: float32}
  - view: {name: odd, of: a, offset: 2, size: 8}
    expect: misaligned
  - write: {buffer: low, value: i, stream: s}
  - write: {buffer: high, value: i, stream: t}
  - fill: {buffer: a, stream: t}
    expect: stream-race
  - device.sync
  - view: {name: shifted, of: a, offset: 4, size: 32}
  - write: {buffer: shifted, value: low + 1}
    expect: overlap
  - free: low
    expect: invalid-argument
  - free: a
  - check: {of: high, state: freed}
  - stream.destroy: s
  - stream.destroy: t
  - check.leaks
---
name: A zone is first-fit and merges its holes
steps:
  - zone.create: {name: z, size: 4 KiB}
  - repeat: {times: 4, as: k, steps: [zone.alloc: {name: b$k, zone: z, size: 1000}]}
  - zone.alloc: {name: more, zone: z, size: 1}
    expect: out-of-memory
  - free: b0
  - free: b2
  - check: {of: z, used: 2 KiB, free: 2 KiB, largest_free: 1 KiB}
  - realloc: {buffer: b1, size: 3 KiB}
    expect: out-of-memory
  - realloc: {buffer: b1, size: 4 KiB, strategy: replace}
    expect: out-of-memory
  - check: {of: b1, state: live, size: 1000, moves: 0}
  - realloc: {buffer: b1, size: 3 KiB, strategy: replace}
  - zone.destroy: z
    expect: leak
  - free: b1
  - free: b3
  - check: {of: z, largest_free: 4 KiB}
  - zone.destroy: z
  - zone.destroy: z
    expect: double-free
  - check: {of: device0, used: 0, peak: 4 KiB}
---
name: A block that moves onto bytes still in use races, and stays as it was
steps:
  - zone.create: {name: z, size: 4 KiB}
  - stream.create: s
  - stream.create: t
  - zone.alloc: {name: old, zone: z, size: 1 KiB}
  - zone.alloc: {name: a, zone: z, size: 512}
  - fill: {buffer: old, stream: s}
  - fill: {buffer: a, stream: t}
  - free: old
  - realloc: {buffer: a, size: 1 KiB, stream: t}
    expect: stream-race
  - check: {of: z, used: 512}
  - realloc: {buffer: a, size: 1 KiB}
  - verify: {buffer: a, equals: 0x4B, size: 512}
---
name: A mirror follows under every strategy
matrix:
  strategy: [copy, replace, remap]
  host: [pinned, pageable]
  stream: [null, default]
steps:
  - vmm.alloc: {name: a, count: 100, dtype: int32}
  - alloc: {name: h, count: 100, dtype: int32, memory: $host}
  - write: {buffer: a, value: i}
  - copy: {from: a, to: h}
  - realloc: {buffer: a, mirror: h, size: 2 * $granule, strategy: $strategy, stream: $stream}
  - check: {of: h, size: 2 * $granule}
  - write: {buffer: a, value: 2 * i}
  - copy: {from: a, to: h}
  - device.sync
  - verify: {buffer: h, equals: 2 * i}
  - free: a
  - free: h
  - check: {of: device0, used: 0}
---
name: A refused reallocation leaves the mirror alone too
memory_limit: 1 MiB
steps:
  - alloc: {name: a, size: 1 KiB}
  - alloc: {name: h, size: 1 KiB, memory: pinned}
  - write: {buffer: h, value: i}
  - realloc: {buffer: a, mirror: h, size: 2 MiB, strategy: replace}
    expect: out-of-memory
  - realloc: {buffer: a, mirror: h, size: 2 KiB, strategy: remap}
    expect: invalid-argument
  - check: {of: h, size: 1 KiB, moves: 0}
  - check: {of: a, size: 1 KiB, state: live}
  - verify: {buffer: h, equals: i}
---
name: What a remap gains is unwritten, even within the granule
steps:
  - vmm.alloc: {name: a, size: 1 KiB}
  - fill: a
  - view: {name: tail, of: a, offset: 512}
  - realloc: {buffer: a, size: 512, strategy: remap}
  - realloc: {buffer: a, size: 1 KiB, strategy: remap}
  - verify: {buffer: a, equals: 0x4B}
    expect: uninitialized
  - fill: tail
    expect: use-after-free
---
name: Mapping by hand
steps:
  - vmm.reserve: {name: v, size: 4 * $granule}
  - vmm.create: {name: h, size: 2 * $granule}
  - vmm.map: {buffer: v, handle: h, offset: 3 * $granule}
    expect: out-of-bounds
  - vmm.map: {buffer: v, handle: h, offset: 512}
    expect: misaligned
  - vmm.access: {buffer: v, locations: [0]}
    expect: unmapped
  - vmm.map: {buffer: v, handle: h}
  - vmm.map: {buffer: v, handle: h, offset: $granule}
    expect: invalid-argument
  - vmm.access: {buffer: v, locations: [0]}
    expect: unmapped
  - vmm.access: {buffer: v, locations: [0], size: $granule}
    expect: invalid-argument
  - vmm.access: {buffer: v, locations: [0], size: 2 * $granule}
  - fill: {buffer: v, size: 2 * $granule}
  - fill: v
    expect: unmapped
  - device.sync
  - vmm.access: {buffer: v, locations: [0], size: 2 * $granule, mode: r}
  - fill: {buffer: v, size: 8}
    expect: no-access
  - verify: {buffer: v, equals: 0x4B, size: 2 * $granule}
  - vmm.access: {buffer: v, locations: [0], size: 2 * $granule, mode: none}
  - verify: {buffer: v, equals: 0x4B, size: 8}
    expect: no-access
  - free: v
    expect: invalid-argument
  - vmm.release: h
  - vmm.release: h
    expect: double-free
  - check: {of: device0, used: 2 * $granule}
  - vmm.unmap: v
  - vmm.unmap: v
    expect: unmapped
  - free: v
  - check: {of: device0, used: 0}
---
name: Peer access is one way, and a free waits only for its own device
requires: {devices: 2, peer: true}
steps:
  - stream.create: {name: far, device: 1}
  - alloc: {name: a, size: 1 KiB}
  - alloc: {name: b, size: 1 KiB, stream: far}
    expect: wrong-device
  - alloc: {name: b, size: 1 KiB, stream: far, device: 1}
  - peer.enable: {from: 1, to: 0}
  - fill: {buffer: b, device: 0}
    expect: no-access
  - fill: {buffer: a, stream: far}
  - free: a
    expect: stream-race
  - stream.sync: far
  - peer.disable: {from: 1, to: 0}
  - fill: {buffer: a, stream: far}
    expect: no-access
  - kernel.get: {name: k, kind: unpack}
  - alloc: {name: c, shape: [4, 4], dtype: int32}
  - kernel.launch: {kernel: k, from: c, to: a, stream: far}
    expect: wrong-device
---
name: A DMA fill is outside all streams
requires: {vendor: amd}
steps:
  - alloc: {name: a, size: 1 KiB}
  - fill: a
  - fill: {buffer: a, engine: dma}
    expect: stream-race
  - device.sync
  - fill: {buffer: a, engine: dma, stream: default}
    expect: invalid-argument
  - fill: {buffer: a, engine: dma, pattern: 0x01020304}
  - stream.create: {name: s, nonblocking: true}
  - verify: {buffer: a, pattern: [4, 3, 2, 1], stream: s}
---
name: Patterns and values say what they mean
steps:
  - alloc: {name: a, count: 16, dtype: int32}
  - alloc: {name: h, size: 64, memory: pageable}
  - fill: {buffer: a, pattern: 7}
    expect: invalid-argument
  - fill: {buffer: a, pattern: 0x1234, width: 1}
    expect: invalid-argument
  - fill: {buffer: a, pattern: [1, 2, 3]}
    expect: misaligned
  - fill: {buffer: a, value: 1.5}
    expect: invalid-argument
  - fill: {buffer: h, engine: kernel}
    expect: no-access
  - fill: {buffer: a, value: -2}
  - verify: {buffer: a, pattern: 0xFFFFFFFE}
---
name: Cleanup waits for the launches of what it unloads, and no others
steps:
  - stream.create: {name: s, nonblocking: true}
  - kernel.get: {name: k, direction: x_to_y, element_size: 16, tile: 128}
  - alloc: {name: a, shape: [130, 70], dtype: complex128}
  - alloc: {name: b, shape: [70, 130], dtype: complex128}
  - write: {buffer: a, value: i + 2j * i, stream: s}
  - kernel.launch: {kernel: k, from: a, to: a, stream: s}
    expect: overlap
  - kernel.launch: {kernel: k, from: a, to: b, stream: s}
  - kernel.cleanup
  - verify: {buffer: b, equals: transpose(a)}
    expect: stream-race
  - kernel.release: k
  - kernel.cleanup
  - verify: {buffer: b, equals: transpose(a)}
---
name: Whole-array references
steps:
  - alloc: {name: a, shape: [2, 3], dtype: float32}
  - alloc: {name: c, shape: [2, 2], dtype: float32}
  - alloc: {name: h, count: 6, dtype: float32, memory: pageable}
  - write: {buffer: a, value: [1, 2, 3, 4, 5, 6]}
  - write: {buffer: c, value: "matmul(a, transpose(a))"}
  - verify: {buffer: c, equals: [14, 32, 32, 77]}
  - verify: {buffer: c, equals: sum(a) - 7, index: 0}
  - verify: {buffer: c, equals: [14, 32]}
    expect: invalid-argument
  - write: {buffer: h, value: i + 1}
  - verify: {buffer: h, equals: a}
  - verify: {buffer: a, equals: h}
  - write: {buffer: a, value: h}
    expect: no-access
---
name: A finding inside a repeat can be what the repeat expects
memory_limit: 4 KiB
steps:
  - repeat: {times: 9, as: k, steps: [alloc: {name: b$k, size: 1 KiB}]}
    expect: out-of-memory
  - check: {of: device0, used: 4 KiB, peak: "< 5 KiB"}
  - check: {of: b0, stream: default}
    expect: check-failed
---
name: A release on an idle blocking stream still follows the default stream's work
steps:
  - stream.create: s
  - vmm.alloc: {name: mapped, size: 1 KiB}
  - alloc: {name: pinned, size: 1 KiB, memory: pinned}
  - fill: {buffer: mapped, engine: kernel}
  - stream.delay: {stream: default, time: 5 ms}
  - fill: {buffer: mapped, engine: kernel}
  - free: {buffer: mapped, stream: s}
  - stream.delay: {stream: default, time: 5 ms}
  - fill: {buffer: pinned, engine: kernel}
  - free: {buffer: pinned, stream: s}
  - device.sync
---
name: A device copies from the host into a stripe that the host may only read
requires: {vendor: nvidia}
matrix:
  memory: [pinned, pageable]
steps:
  - alloc: {name: h, count: 16, dtype: int32, memory: $memory}
  - vmm.alloc: {name: m, count: 16, dtype: int32, resident: [host]}
  - vmm.access: {buffer: m, locations: [host], mode: r}
  - fill: {buffer: m, engine: copy}
  - write: {buffer: h, value: i}
  - copy: {from: h, to: m}
  - verify: {buffer: m, equals: i}
---
name: a graph's temporary is safe until the zone gives it to another
steps:
  - zone.create: {name: z, size: 1 MiB}
  - stream.create: s
  - graph.begin: s
  - zone.alloc: {name: t, zone: z, size: 64}
  - fill: {buffer: t, stream: s}
  - free: t
  - graph.end: g
  - graph.launch: g
  - zone.alloc: {name: other, zone: z, size: 64}
  - {graph.launch: g, expect: use-after-free}
  - free: other
  - graph.launch: g
---
name: a block that is freed after the capture is gone for the graph
steps:
  - zone.create: {name: z, size: 1 MiB}
  - zone.alloc: {name: t, zone: z, size: 64}
  - stream.create: s
  - graph.begin: s
  - fill: {buffer: t, stream: s}
  - graph.end: g
  - graph.launch: g
  - free: t
  - {graph.launch: g, expect: use-after-free}
---
name: a graph needs its host memory to be registered as it was
steps:
  - alloc: {name: a, size: 64}
  - alloc: {name: early, size: 64, memory: pageable}
  - alloc: {name: late, size: 64, memory: pageable}
  - fill: late
  - memory.register: early
  - stream.create: s
  - graph.begin: s
  - kernel.touch: {writes: early, stream: s}
  - graph.end: g
  - graph.begin: s
  - copy: {from: late, to: a, stream: s}
  - graph.end: h
  - graph.launch: g
  - graph.launch: h
  - memory.unregister: early
  - {graph.launch: g, expect: no-access}
  - memory.register: late
  - {graph.launch: h, expect: unsupported}
---
name: two branches race once their ranges map one handle
steps:
  - vmm.reserve: {name: x, size: $granule}
  - vmm.reserve: {name: y, size: $granule}
  - stream.create: s
  - stream.create: t
  - event.create: e
  - graph.begin: s
  - event.record: {event: e, stream: s}
  - stream.wait: {stream: t, event: e}
  - kernel.touch: {writes: x, stream: s}
  - kernel.touch: {writes: y, stream: t}
  - event.record: {event: e, stream: t}
  - stream.wait: {stream: s, event: e}
  - graph.end: g
  - vmm.create: {name: p, size: $granule}
  - vmm.create: {name: q, size: $granule}
  - vmm.map: {buffer: x, handle: p}
  - vmm.access: {buffer: x, locations: [0]}
  - vmm.map: {buffer: y, handle: p}
  - vmm.access: {buffer: y, locations: [0]}
  - {graph.launch: g, expect: stream-race}
  - vmm.unmap: y
  - vmm.map: {buffer: y, handle: q}
  - vmm.access: {buffer: y, locations: [0]}
  - graph.launch: g
---
name: a recorded block comes back once the host has waited for the work at its free
steps:
  - zone.create: {name: z, size: 1 MiB}
  - zone.alloc: {name: t, zone: z, size: 1 MiB}
  - stream.create: {name: s, nonblocking: true}
  - event.create: e
  - zone.record_stream: {buffer: t, stream: s}
  - event.record: {event: e, stream: s}
  - fill: {buffer: t, stream: s}
  - free: t
  - event.sync: e
  - check: {of: z, used: 0, deferred: 1 MiB, free: 0}
  - {zone.alloc: {name: u, zone: z, size: 64}, expect: out-of-memory}
  - event.record: {event: e, stream: s}
  - stream.delay: {stream: s, time: 1 ms}
  - event.sync: e
  - check: {of: z, deferred: 0, free: 1 MiB}
  - zone.alloc: {name: u, zone: z, size: 1 MiB}
  - fill: u
---
name: a named copy engine is outside every graph
requires: {vendor: amd}
steps:
  - alloc: {name: a, size: 64}
  - stream.create: s
  - graph.begin: s
  - {fill: {buffer: a, stream: s, engine_index: 0}, expect: capture-violation}
  - graph.end: g
  - check: {of: g, nodes: 0}
