# What the CUDA driver does. The label of a hazard is the driver's answer under --unchecked.
# Whether a call waits is seen from an event behind a delay.
# Undefined behaviour has no place here: a dead handle or pointer, a reused address, an overrun.

name: sizes of 0 and interior frees never reach the driver
steps:
  - {alloc: {name: a, size: 0}, expect: invalid-argument, label: not asked}
  - alloc: {name: a, size: 1 KiB}
  - view: {name: inner, of: a, offset: 512}
  - {free: inner, expect: invalid-argument, label: not asked}
---
name: copy or memset past the end
steps:
  - alloc: {name: a, size: 1 KiB}
  - alloc: {name: h, size: 2 KiB, memory: pinned}
  - {copy: {from: h, to: a}, expect: out-of-bounds, label: CUDA_ERROR_INVALID_VALUE}
  - fill: {buffer: a, size: 2 KiB, engine: driver}
    expect: out-of-bounds
    label: CUDA_ERROR_INVALID_VALUE
---
name: 32-bit memset at an offset of 2
steps:
  - alloc: {name: a, size: 1 KiB}
  - fill: {buffer: a, pattern: 0x01020304, offset: 2, size: 16, engine: driver}
    expect: misaligned
    label: CUDA_ERROR_INVALID_VALUE
---
name: memset of pinned and of pageable memory
steps:
  - alloc: {name: pinned, size: 1 KiB, memory: pinned}
  - alloc: {name: pageable, size: 1 KiB, memory: pageable}
  - fill: {buffer: pinned, value: 7, engine: driver}
  - device.sync
  - verify: {buffer: pinned, equals: 7}
  - {fill: {buffer: pageable, engine: driver}, expect: no-access, label: CUDA_ERROR_INVALID_VALUE}
---
name: plain frees wait for the device
matrix: {memory: [device, pinned]}
steps:
  - alloc: {name: a, size: 1 KiB, memory: $memory}
  - stream.create: {name: s, nonblocking: true}
  - event.create: e
  - stream.delay: {stream: s, time: 100 ms}
  - event.record: {event: e, stream: s}
  - free: a
  - probe.reached: {event: e, is: true}
---
name: a stream-ordered free of plain memory does not wait
steps:
  - alloc: {name: a, size: 1 KiB}
  - stream.create: s
  - event.create: e
  - stream.delay: {stream: s, time: 1 s}
  - event.record: {event: e, stream: s}
  - free: {buffer: a, stream: s}
  - probe.reached: {event: e, is: false}
---
name: a download waits only for pageable memory
steps:
  - alloc: {name: a, size: 1 KiB}
  - alloc: {name: pinned, size: 1 KiB, memory: pinned}
  - alloc: {name: pageable, size: 1 KiB, memory: pageable}
  - event.create: e
  - stream.delay: {stream: default, time: 1 s}
  - event.record: e
  - copy: {from: a, to: pinned}
  - probe.reached: {event: e, is: false}
  - copy: {from: a, to: pageable}
  - probe.reached: {event: e, is: true}
---
name: kernel touching pageable memory
steps:
  - alloc: {name: h, size: 1 KiB, memory: pageable}
  - {fill: {buffer: h, engine: kernel}, expect: no-access, label: CUDA_ERROR_ILLEGAL_ADDRESS}
---
name: kernel writing ungranted or read-only memory
matrix: {mode: [none, r]}
steps:
  - vmm.reserve: {name: m, size: $granule}
  - vmm.create: {name: p, size: $granule}
  - vmm.map: {buffer: m, handle: p}
  - vmm.access: {buffer: m, locations: [0], mode: $mode}
  - {fill: {buffer: m, engine: kernel}, expect: no-access, label: CUDA_ERROR_ILLEGAL_ADDRESS}
---
name: the granule is 2 MiB
steps:
  - vmm.alloc: {name: striped, size: 1, resident: [0, host]}
  - check: {of: striped, mapped_size: 2 * 2 MiB}
  - {vmm.create: {name: p, size: 1 MiB}, expect: misaligned, label: CUDA_ERROR_INVALID_VALUE}
  - vmm.reserve: {name: m, size: 4 MiB}
  - vmm.create: {name: p, size: 2 MiB}
  - vmm.map: {buffer: m, handle: p, offset: 1 MiB}
    expect: misaligned
    label: CUDA_ERROR_INVALID_VALUE
---
name: map over a mapping, or free its range
steps:
  - vmm.reserve: {name: m, size: $granule}
  - vmm.create: {name: p, size: $granule}
  - vmm.map: {buffer: m, handle: p}
  - {vmm.map: {buffer: m, handle: p}, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
  - {free: m, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
---
name: unmap or grant half a mapping
steps:
  - vmm.reserve: {name: m, size: 2 * $granule}
  - vmm.create: {name: p, size: 2 * $granule}
  - vmm.map: {buffer: m, handle: p}
  - vmm.unmap: {buffer: m, size: $granule}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
  - vmm.access: {buffer: m, locations: [0], size: $granule}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
---
name: grant on nothing
steps:
  - vmm.reserve: {name: m, size: $granule}
  - {vmm.access: {buffer: m, locations: [0]}, expect: unmapped, label: CUDA_ERROR_INVALID_VALUE}
---
name: map a handle twice, release it while mapped, and unmap both
steps:
  - vmm.reserve: {name: m, size: 2 * $granule}
  - vmm.create: {name: p, size: $granule}
  - vmm.map: {buffer: m, handle: p}
  - vmm.map: {buffer: m, handle: p, offset: $granule}
  - vmm.access: {buffer: m, locations: [0]}
  - vmm.release: p
  - fill: {buffer: m, value: 7, size: $granule}
  - verify: {buffer: m, equals: 7, offset: $granule}
  - vmm.unmap: m
  - free: m
---
name: the same location twice grants nobody else
steps:
  - vmm.alloc: {name: m, size: $granule, resident: [host], mapped: [0, 0]}
  - check: {of: m, readers: [0], writers: [0]}
---
name: mapping again keeps the data and loses the grants
steps:
  - vmm.reserve: {name: m, size: $granule}
  - vmm.create: {name: p, size: $granule}
  - vmm.map: {buffer: m, handle: p}
  - vmm.access: {buffer: m, locations: [0]}
  - fill: {buffer: m, value: 7}
  - device.sync
  - vmm.unmap: m
  - vmm.map: {buffer: m, handle: p}
  - check: {of: m, readers: []}
  - vmm.access: {buffer: m, locations: [0]}
  - verify: {buffer: m, equals: 7}
---
name: unmap does not wait
steps:
  - vmm.alloc: {name: m, size: $granule}
  - event.create: e
  - stream.delay: {stream: default, time: 1 s}
  - event.record: e
  - vmm.unmap: m
  - probe.reached: {event: e, is: false}
---
name: copy or memset without the grant
steps:
  - alloc: {name: a, size: 1 KiB}
  - vmm.reserve: {name: m, size: $granule}
  - vmm.create: {name: p, size: $granule}
  - vmm.map: {buffer: m, handle: p}
  - {copy: {from: a, to: m}, expect: no-access, label: CUDA_ERROR_INVALID_VALUE}
  - {fill: {buffer: m, engine: driver}, expect: no-access, label: CUDA_ERROR_INVALID_VALUE}
---
name: one range over the device and the host
steps:
  - vmm.alloc: {name: m, size: 2 * $granule, resident: [0, host]}
  - alloc: {name: a, size: 2 * $granule}
  - alloc: {name: h, size: 2 * $granule, memory: pageable}
  - fill: {buffer: m, value: 7, engine: driver}
  - write: {buffer: m, value: m + i % 5}
  - copy: {from: m, to: a}
  - verify: {buffer: a, equals: 7 + i % 5}
  - copy: {from: m, to: h}  # as one download this would crash, so it goes stripe by stripe
  - verify: {buffer: h, equals: 7 + i % 5}
  - vmm.access: {buffer: m, locations: [host], offset: $granule}
  - {vmm.access: {buffer: m, locations: [host], size: $granule}, expect: unsupported}
---
name: destroying a busy stream returns at once, and its work runs
steps:
  - alloc: {name: a, size: 1 KiB}
  - stream.create: {name: s, nonblocking: true}
  - event.create: e
  - stream.delay: {stream: s, time: 1 s}
  - fill: {buffer: a, value: 7, stream: s}
  - event.record: {event: e, stream: s}
  - stream.destroy: s
  - probe.reached: {event: e, is: false}
  - event.sync: e
  - verify: {buffer: a, equals: 7}
---
name: the default stream waits for a destroyed blocking stream
steps:
  - alloc: {name: a, size: 1 KiB}
  - fill: {buffer: a, value: 1}
  - stream.create: s
  - stream.delay: {stream: s, time: 100 ms}
  - fill: {buffer: a, value: 2, stream: s}
  - stream.destroy: s
  - verify: {buffer: a, equals: 2}
---
name: the default stream reads stale data after a destroyed non-blocking stream
steps:
  - alloc: {name: a, size: 1 KiB}
  - fill: {buffer: a, value: 1}
  - device.sync
  - stream.create: {name: s, nonblocking: true}
  - stream.delay: {stream: s, time: 1 s}
  - fill: {buffer: a, value: 2, stream: s}
  - stream.destroy: s
  - probe.byte: {buffer: a, stream: default, is: 1}
  - {verify: {buffer: a, equals: 2}, expect: stream-race, label: accepted}
---
name: syncing the idle default stream waits for a blocking stream
steps:
  - stream.create: s
  - event.create: e
  - stream.delay: {stream: s, time: 100 ms}
  - event.record: {event: e, stream: s}
  - stream.sync: default
  - probe.reached: {event: e, is: true}
---
name: syncing an idle blocking stream does not wait for the default stream
steps:
  - stream.create: s
  - event.create: e
  - stream.delay: {stream: default, time: 1 s}
  - event.record: e
  - stream.sync: s
  - probe.reached: {event: e, is: false}
---
name: a record on a later blocking stream runs after the default stream
steps:
  - event.create: before
  - event.create: after
  - stream.delay: {stream: default, time: 100 ms}
  - event.record: before
  - stream.create: s
  - event.record: {event: after, stream: s}
  - event.sync: after
  - probe.reached: {event: before, is: true}
---
name: wait on an event that was never recorded
steps:
  - event.create: e
  - {stream.wait: {stream: default, event: e}, expect: unrecorded-event, label: accepted}
---
name: a read does not wait for a late write on another stream
steps:
  - alloc: {name: a, size: 1 KiB}
  - fill: {buffer: a, value: 1}
  - device.sync
  - stream.create: writer
  - stream.create: reader
  - stream.delay: {stream: writer, time: 1 s}
  - fill: {buffer: a, value: 2, stream: writer}
  - probe.byte: {buffer: a, stream: reader, is: 1}
  - {verify: {buffer: a, equals: 2, stream: reader}, expect: stream-race, label: accepted}
---
name: launch shapes beyond the limits
steps:
  - kernel.get: {name: k, source: 'extern "C" __global__ void idle() {}', entry: idle}
  - kernel.launch: {kernel: k, grid: 1, block: 2048}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
  - kernel.launch: {kernel: k, grid: [1, 65536], block: 1}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
  - kernel.launch: {kernel: k, grid: 0, block: 1}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
---
name: a memset across two host stripes goes stripe by stripe
steps:
  - vmm.alloc: {name: m, size: 2 * $granule, resident: [host, host], mapped: [0, host]}
  - fill: {buffer: m, value: 7, engine: driver}
  - verify: {buffer: m, equals: 7}
---
name: an upload runs after a write to its source that only the default stream's rule orders
matrix: {writer: [s, default], reader: [s, default]}
steps:
  - stream.create: s
  - alloc: {name: a, size: 128}
  - alloc: {name: h, size: 128, memory: pinned}
  - fill: {buffer: h, value: 1}
  - stream.delay: {stream: $writer, time: 10 ms}
  - fill: {buffer: h, value: 2, stream: $writer}
  - copy: {from: h, to: a, stream: $reader}
  - verify: {buffer: a, equals: 2}
---
name: a pool is destroyed behind a queued free, and later waits for the device survive
matrix: {times: [0, 1]}
steps:
  - stream.create: {name: captured, nonblocking: true}
  - repeat:
      times: 40
      as: k
      steps:
        - memory.pool.create: {name: pool, release_threshold: 1 GiB}
        - alloc: {name: a, size: 64, pool: pool, stream: default}
        - stream.delay: {stream: default, time: 1 ms}
        - free: a
        - repeat: {times: $times, steps: [graph.begin: {stream: captured, mode: relaxed}]}
        - memory.pool.destroy: pool
        - repeat: {times: $times, steps: [graph.end: g, graph.destroy: g]}
        - alloc: {name: b, size: 64 + $k, stream: default}
        - fill: b
        - free: b
        - device.sync
