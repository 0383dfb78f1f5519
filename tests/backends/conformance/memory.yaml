name: A pool gives back what is over its threshold, once the host has waited
steps:
  - memory.pool.create: {name: lean}
  - memory.pool.create: {name: caching, release_threshold: 2 ** 64 - 1}
  - stream.create: s
  - alloc: {name: a, size: 40 MiB, pool: lean, stream: s}
  - alloc: {name: b, size: 40 MiB, pool: caching, stream: s}
  - fill: {buffer: b, size: 64, stream: s}
  - realloc: {buffer: b, size: 41 MiB}
  - verify: {buffer: b, equals: 0x4B, size: 64, stream: s}
  - check: {of: caching, used: 41 MiB, held: ">= 41 MiB"}
  - free: a
  - free: b
  - check: {of: lean, used: 0, held: ">= 40 MiB"}
  - stream.sync: s
  - check: {of: lean, held: 0}
  - check: {of: caching, used: 0, held: ">= 41 MiB"}
  - memory.pool.trim: {pool: caching, keep: 1 MiB}
  - check: {of: caching, held: ">= 1 MiB"}
  - memory.pool.trim: caching
  - check: {of: caching, held: 0}
---
name: Peer access covers a pool, made before or after
requires: {devices: 2, peer: true}
steps:
  - memory.pool.create: {name: before, device: 1}
  - peer.enable: {from: 0, to: 1}
  - memory.pool.create: {name: after, device: 1}
  - alloc: {name: a, size: 64, pool: before, stream: default}
  - alloc: {name: b, size: 64, pool: after, stream: default}
  - device.sync: 1
  - write: {buffer: a, value: i, device: 0}
  - write: {buffer: b, value: a, device: 0}
  - verify: {buffer: b, equals: i, device: 0}
---
name: Managed memory goes between the CPU and a device
steps:
  - alloc: {name: m, count: 5000, dtype: int32, memory: managed}
  - alloc: {name: other, count: 5000, dtype: int32, memory: managed}
  - stream.create: s
  - write: {buffer: m, value: i}
  - memory.prefetch: {buffer: m, to: 0, stream: s}
  - write: {buffer: m, value: 2 * m, stream: s}
  - copy: {from: m, to: other, stream: s}
  - {verify: {buffer: other, equals: 2 * i}, expect: stream-race}
  - memory.prefetch: {buffer: other, to: host, stream: s}
  - verify: {buffer: other, equals: 2 * i, device: 0}
  - fill: {buffer: m, value: 7, size: 400, stream: s}
  - {fill: {buffer: m, value: 8}, expect: stream-race}
  - realloc: {buffer: m, count: 100}
  - verify: {buffer: m, equals: 7}
  - check: {of: m, memory: managed, device: null}
  - free: {buffer: other, stream: s}
---
name: Registered memory is pinned, and its neighbours are not
steps:
  - alloc: {name: a, size: 24, memory: pageable}
  - alloc: {name: b, size: 24, memory: pageable}
  - alloc: {name: c, size: 24, memory: pageable}
  - memory.register: a
  - memory.register: b
  - {memory.register: b, expect: invalid-argument}
  - {memory.unregister: c, expect: invalid-argument}
  - kernel.touch: {writes: [a]}
  - copy: {from: a, to: c}
  - verify: {buffer: c, equals: 0x4B}
  - check: {of: a, memory: pinned}
  - memory.unregister: a
  - {kernel.touch: {writes: [a]}, expect: no-access}
  - free: b
---
name: Pitched fills leave their gaps alone
matrix:
  engine: [driver, kernel, copy]
  width: [1, 2, 4]
  memory: [device, pinned]
steps:
  - alloc: {name: a, size: 7 * 40, memory: $memory}
  - write: {buffer: a, value: 9}
  - fill:
      {buffer: a, pattern: 0x05050505 % 256 ** $width, width: $width, engine: $engine, offset: 12,
       size: 20, rows: 7, pitch: 40}
  - device.sync
  - verify: {buffer: a, equals: "where((i % 40 >= 12) * (i % 40 < 32), 5, 9)"}
---
name: Pitched copies leave their gaps alone
matrix:
  engine: [driver, kernel]
  source: [device, pinned, managed]
  target: [device, managed]
steps:
  - alloc: {name: a, size: 5 * 13, memory: $source}
  - alloc: {name: b, size: 5 * 20, memory: $target}
  - alloc: {name: h, size: 5 * 7, memory: pageable}
  - write: {buffer: a, value: i}
  - write: {buffer: b, value: 200}
  - copy:
      {from: a, to: b, engine: $engine, size: 7, rows: 5, from_offset: 3, from_pitch: 13,
       to_offset: 13, to_pitch: 20}
  - copy: {from: b, to: h, size: 7, rows: 5, from_offset: 13, from_pitch: 20}
  - verify: {buffer: h, equals: i // 7 * 13 + 3 + i % 7}
  - verify: {buffer: b, equals: "where(i % 20 < 13, 200, i // 20 * 13 + i % 20 - 10)"}
---
name: Pitched work on mappings, with nothing mapped between its rows
steps:
  - vmm.reserve: {name: v, size: 3 * $granule}
  - alloc: {name: h, size: 32, memory: pageable}
  - repeat:
      times: 2
      as: k
      steps:
        - vmm.create: {name: p$k, size: $granule}
        - vmm.map: {buffer: v, handle: p$k, offset: 2 * $k * $granule}
        - vmm.access: {buffer: v, locations: [0], offset: 2 * $k * $granule, size: $granule}
  - fill: {buffer: v, value: 3, size: 16, rows: 2, pitch: 2 * $granule}
  - copy: {from: v, to: h, size: 16, rows: 2, from_pitch: 2 * $granule}
  - verify: {buffer: h, equals: 3}
---
name: A touch writes its rows, and changes nothing else
steps:
  - alloc: {name: a, size: 100 * 101}
  - write: {buffer: a, value: i % 7}
  - kernel.touch:
      reads: [a]
      atomics: [{buffer: a, offset: 1, size: 9999}]
      writes: [{buffer: a, offset: 5, size: 3, rows: 100, pitch: 101}]
  - kernel.touch: {reads: []}
  - verify: {buffer: a, equals: "where(abs(i % 101 - 6) < 2, 0x4B, i % 7)"}
---
name: Callbacks take their turn in the stream
steps:
  - alloc: {name: h, count: 100, dtype: int32, memory: pinned}
  - alloc: {name: total, count: 2, dtype: int32, memory: pageable}
  - stream.create: {name: s, nonblocking: true}
  - event.create: e
  - event.query: e
  - stream.delay: {stream: s, time: 5 ms}
  - fill: {buffer: h, value: 3, stream: s}
  - stream.callback: {stream: s, buffer: h, value: h + i}
  - stream.callback: {stream: s, buffer: total, value: [7], offset: 4}
  - stream.callback: {stream: s, buffer: total, value: h + 5247, size: 4}
  - event.record: {event: e, stream: s}
  - stream.query: s
  - {free: total, expect: stream-race}
  - event.query: {event: e, until_done: true}
  - verify: {buffer: total, equals: [5250, 7]}
---
name: A callback sums what the one before it wrote
steps:
  - alloc: {name: h, count: 100, dtype: int32, memory: pinned}
  - alloc: {name: total, count: 2, dtype: int32, memory: pageable}
  - stream.create: {name: s, nonblocking: true}
  - stream.delay: {stream: s, time: 5 ms}
  - stream.callback: {stream: s, buffer: h, value: i + 4}
  - stream.callback: {stream: s, buffer: total, value: sum(h)}
  - stream.query: {stream: s, until_done: true}
  - verify: {buffer: total, equals: 5350}
