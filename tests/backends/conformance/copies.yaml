name: A kernel copy at every skew
matrix:
  size: [1, 15, 33, 9001]
steps:
  - alloc: {name: a, size: $size + 32}
  - alloc: {name: b, size: $size + 32}
  - write: {buffer: a, value: i % 251}
  - repeat:
      times: 48
      as: k
      steps:
        - fill: {buffer: b, value: 255}
        - copy:
            from: a
            to: b
            from_offset: $k % 16
            to_offset: $k // 16 * 7
            size: $size
            engine: kernel
        - verify:
            buffer: b
            equals: >-
              where((i - $k // 16 * 7) // $size == 0, (i - $k // 16 * 7 + $k % 16) % 251, 255)
---
name: A driver copy between each two kinds of memory
matrix:
  source: [device, pinned, pageable]
  target: [device, pinned, pageable]
steps:
  - alloc: {name: a, size: 5000, memory: $source}
  - alloc: {name: b, size: 5000, memory: $target}
  - write: {buffer: a, value: i % 251}
  - copy: {from: a, to: b, from_offset: 3}
  - device.sync
  - verify: {buffer: b, equals: (i + 3) % 251, size: 4997}
---
name: A chosen copy engine between each two kinds of memory
requires: {vendor: amd}
matrix:
  source: [device, pinned, pageable]
  target: [device, pinned, pageable]
steps:
  - alloc: {name: a, size: 5000, memory: $source}
  - alloc: {name: b, size: 5000, memory: $target}
  - write: {buffer: a, value: i % 251}
  - copy: {from: a, to: b, from_offset: 3, engine_index: 1}
  - device.sync
  - verify: {buffer: b, equals: (i + 3) % 251, size: 4997}
---
name: A chosen copy engine needs no peer access, and leaves none behind
requires: {vendor: amd, devices: 2, peer: true}
steps:
  - alloc: {name: a, size: 5000, device: 1}
  - alloc: {name: b, size: 5000}
  - write: {buffer: a, value: i % 251}
  - device.sync: 1
  - copy: {from: a, to: b, engine_index: 0}
  - verify: {buffer: b, equals: i % 251}
  - fill: {buffer: a, engine: kernel, device: 0}
    expect: no-access
  - peer.enable: {from: 0, to: 1}
  - verify: {buffer: a, equals: b, device: 0}
---
name: Peer access covers plain and stream-ordered memory
requires: {devices: 2, peer: true}
steps:
  - stream.create: {name: s, device: 1}
  - alloc: {name: plain, count: 999, dtype: int32, device: 1}
  - alloc: {name: pooled, count: 999, dtype: int32, device: 1, stream: s}
  - stream.sync: s
  - peer.enable: {from: 0, to: 1}
  - write: {buffer: plain, value: i, device: 0}
  - copy: {from: plain, to: pooled, engine: kernel, device: 0}
  - device.sync: 0
  - peer.disable: {from: 0, to: 1}
  - verify: {buffer: pooled, equals: i, stream: s}
---
name: Transfers by DMA, with no source, on any engine and on a chosen one
requires: {vendor: amd}
steps:
  - transfer: {spec: ["1 1 (N0 D0 G0)", "1 1 (C0 D0 G0)", "1 1 (G0 D0.1 G0)"], size: 64 KiB}
---
name: An event orders two streams
steps:
  - stream.create: {name: first, nonblocking: true}
  - stream.create: {name: second, nonblocking: true, priority: -1}
  - event.create: written
  - alloc: {name: a, count: 999, dtype: int32, stream: first}
  - stream.delay: {stream: first, time: 2 ms}
  - write: {buffer: a, value: i, stream: first}
  - event.record: {event: written, stream: first}
  - stream.wait: {stream: second, event: written}
  - verify: {buffer: a, equals: i, stream: second}
  - free: a
  - event.destroy: written
  - stream.destroy: first
  - stream.destroy: second
  - check.leaks
