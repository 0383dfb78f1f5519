# What the CUDA driver does with captures and graphs, in the form of driver_facts.yaml.

name: a stream that is being captured cannot be waited for, in any mode
matrix: {mode: [global, relaxed]}
x-refused: &unsupported {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED}
steps:
  - alloc: {name: a, size: 64}
  - fill: a
  - stream.create: {name: s, nonblocking: true}
  - graph.begin: {stream: s, mode: $mode}
  - {stream.sync: s, <<: *unsupported}
  - {stream.query: s, <<: *unsupported}
  - {device.sync: 0, <<: *unsupported}
  - {verify: {buffer: a, equals: 0x4B, stream: s}, <<: *unsupported}
  - {free: a, <<: *unsupported}
  - graph.end: g
---
name: a prefetch and a launch cannot be captured
x-refused: &unsupported {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED}
steps:
  - alloc: {name: m, size: 64, memory: managed}
  - stream.create: s
  - graph.begin: s
  - fill: {buffer: m, stream: s}
  - graph.end: inner
  - {graph.begin: default, <<: *unsupported}
  - graph.begin: {stream: s, mode: relaxed}
  - {memory.prefetch: {buffer: m, to: 0, stream: s}, <<: *unsupported}
  - {graph.launch: {graph: inner, stream: s}, <<: *unsupported}
  - graph.end: g
---
name: global mode refuses the host's other waits, and relaxed mode takes them
x-refused: &unsupported {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED}
steps:
  - stream.create: {name: s, nonblocking: true}
  - stream.create: t
  - event.create: e
  - event.record: {event: e, stream: t}
  - graph.begin: s
  - {stream.sync: t, <<: *unsupported}
  - {stream.query: t, <<: *unsupported}
  - {event.sync: e, <<: *unsupported}
  - {event.query: e, <<: *unsupported}
  - graph.end: g
  - graph.begin: {stream: s, mode: relaxed}
  - stream.sync: t
  - stream.sync: default
  - stream.query: t
  - event.sync: e
  - event.query: e
  - graph.end: h
---
name: global mode refuses allocations, and relaxed mode takes them
x-refused: &unsupported {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED}
steps:
  - stream.create: {name: s, nonblocking: true}
  - stream.create: t
  - alloc: {name: old, size: 64, stream: t}
  - alloc: {name: h, size: 64, memory: pageable}
  - graph.begin: s
  - {alloc: {name: a, size: 64}, <<: *unsupported}
  - {alloc: {name: b, size: 64, memory: pinned}, <<: *unsupported}
  - {alloc: {name: c, size: 64, memory: managed}, <<: *unsupported}
  - {alloc: {name: d, size: 64, stream: t}, <<: *unsupported}
  - {free: old, <<: *unsupported}
  - {memory.register: h, <<: *unsupported}
  - graph.end: g
  - graph.begin: {stream: s, mode: relaxed}
  - alloc: {name: a, size: 64}
  - alloc: {name: b, size: 64, memory: pinned}
  - alloc: {name: c, size: 64, memory: managed}
  - alloc: {name: d, size: 64, stream: t}
  - free: old
  - memory.register: h
  - {memory.unregister: h, <<: *unsupported}
  - graph.end: g2
---
name: global mode refuses calls on pools and the end of a graph, and relaxed mode takes them
x-refused: &unsupported {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED}
steps:
  - stream.create: s
  - memory.pool.create: p
  - kernel.get: {name: k, kind: unpack}
  - kernel.release: k
  - graph.begin: s
  - graph.end: old
  - graph.begin: s
  - {memory.pool.create: q, <<: *unsupported}
  - {memory.pool.trim: p, <<: *unsupported}
  - {memory.pool.destroy: p, <<: *unsupported}
  - {graph.destroy: old, <<: *unsupported}
  - {kernel.cleanup: null, <<: *unsupported}
  - graph.end: g
  - graph.begin: {stream: s, mode: relaxed}
  - memory.pool.create: q
  - memory.pool.trim: p
  - memory.pool.destroy: p
  - graph.destroy: old
  - graph.end: h
---
name: the default stream conflicts with the capture of a blocking stream
x-refused: &implicit {expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_IMPLICIT}
steps:
  - alloc: {name: a, size: 64}
  - stream.create: s
  - stream.create: {name: free_running, nonblocking: true}
  - event.create: e
  - event.create: never
  - graph.begin: free_running
  - fill: a
  - event.record: {event: e, stream: free_running}
  - {stream.wait: {stream: default, event: e}, <<: *implicit}
  - stream.wait: {stream: s, event: e}
  - {fill: a, <<: *implicit}
  - graph.end: g
  - graph.begin: {stream: s, mode: relaxed}
  - {fill: a, <<: *implicit}
  - {event.record: e, <<: *implicit}
  - {stream.wait: {stream: default, event: never, if_recorded: true}, <<: *implicit}
  - {stream.sync: default, <<: *implicit}
  - {alloc: {name: b, size: 64, stream: default}, <<: *implicit}
  - {graph.launch: g, <<: *implicit}
  - graph.end: h
---
name: events do not cross the edge of a capture
steps:
  - stream.create: {name: s, nonblocking: true}
  - stream.create: {name: t, nonblocking: true}
  - event.create: outside
  - event.create: inside
  - event.record: {event: outside, stream: s}
  - graph.begin: {stream: s, mode: relaxed}
  - stream.wait: {stream: s, event: inside, if_recorded: true}
  - stream.wait: {stream: s, event: outside}
    expect: capture-violation
    label: CUDA_ERROR_STREAM_CAPTURE_ISOLATION
  - event.record: {event: inside, stream: s}
  - {event.sync: inside, expect: capture-violation, label: CUDA_ERROR_CAPTURED_EVENT}
  - {event.query: inside, expect: capture-violation, label: CUDA_ERROR_CAPTURED_EVENT}
  - graph.begin: {stream: t, mode: relaxed}
  - stream.wait: {stream: t, event: inside}
    expect: capture-violation
    label: CUDA_ERROR_STREAM_CAPTURE_MERGE
  - graph.end: {name: h, stream: t}
  - graph.end: g
  - stream.wait: {stream: t, event: inside}
    expect: invalid-argument
    label: CUDA_ERROR_INVALID_VALUE
  - {event.sync: inside, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
  - {event.query: inside, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
---
name: a capture ends where it began, with its branches joined
steps:
  - alloc: {name: a, size: 64}
  - stream.create: s
  - stream.create: branch
  - stream.create: idle
  - event.create: e
  - {graph.end: {name: g, stream: s}, expect: invalid-argument, label: CUDA_ERROR_ILLEGAL_STATE}
  - graph.begin: s
  - {graph.begin: s, expect: capture-violation, label: CUDA_ERROR_ILLEGAL_STATE}
  - event.record: {event: e, stream: s}
  - stream.wait: {stream: branch, event: e}
  - stream.wait: {stream: idle, event: e}
  - fill: {buffer: a, stream: branch}
  - graph.end: {name: g, stream: branch}
    expect: capture-violation
    label: CUDA_ERROR_STREAM_CAPTURE_UNMATCHED
  - {graph.end: g, expect: capture-violation, label: CUDA_ERROR_STREAM_CAPTURE_UNJOINED}
  - event.record: {event: e, stream: branch}
  - stream.destroy: branch
  - stream.wait: {stream: s, event: e}
  - graph.end: g
  - graph.launch: g
  - verify: {buffer: a, equals: 0x4B}
---
name: the driver lets the stream of a capture be destroyed, which leaves no way to end it
steps:
  - stream.create: {name: s, nonblocking: true}
  - graph.begin: s
  - {stream.destroy: s, expect: capture-violation, label: accepted}
---
name: two captures at once
matrix: {mode: [global, relaxed]}
steps:
  - alloc: {name: a, size: 64}
  - stream.create: s
  - stream.create: t
  - graph.begin: {stream: s, mode: $mode}
  - graph.begin: {stream: t, mode: $mode}
  - fill: {buffer: a, value: 1, stream: s}
  - fill: {buffer: a, value: 2, stream: t}
  - graph.end: {name: two, stream: t}
  - graph.end: one
  - graph.launch: one
  - graph.launch: two
  - verify: {buffer: a, equals: 2}
---
name: other streams, mappings, modules and pageable copies are fine in global mode
steps:
  - alloc: {name: a, size: 64}
  - alloc: {name: h, size: 64, memory: pageable}
  - alloc: {name: m, size: 64, memory: managed}
  - stream.create: s
  - stream.create: t
  - graph.begin: s
  - graph.end: old
  - graph.begin: s
  - write: {buffer: a, value: i, stream: t}
  - copy: {from: a, to: h, stream: t}
  - verify: {buffer: h, equals: i}
  - memory.prefetch: {buffer: m, to: 0, stream: t}
  - graph.launch: {graph: old, stream: t}
  - kernel.get: {name: k, kind: unpack}
  - vmm.alloc: {name: v, size: 64}
  - fill: {buffer: v, stream: s}
  - graph.end: g
  - graph.launch: g
  - verify: {buffer: v, equals: 0x4B}
---
name: a graph's allocations
steps:
  - stream.create: s
  - alloc: {name: outside, size: 64, stream: s}
  - graph.begin: s
  - {free: outside, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
  - alloc: {name: own, size: 64, stream: s}
  - graph.end: g
  - {free: own, expect: unmapped, label: CUDA_ERROR_INVALID_VALUE}
  - graph.launch: g
  - {graph.launch: g, expect: invalid-argument, label: CUDA_ERROR_INVALID_VALUE}
---
name: a replay of freed memory
steps:
  - alloc: {name: neighbour, size: 64}
  - alloc: {name: a, size: 64}
  - stream.create: s
  - graph.begin: s
  - kernel.touch: {writes: [a], stream: s}
  - graph.end: g
  - free: a
  - {graph.launch: g, expect: use-after-free, label: accepted}
---
name: launches of one graph take turns, and destroying it does not wait
steps:
  - stream.create: {name: s, nonblocking: true}
  - stream.create: {name: t, nonblocking: true}
  - event.create: first
  - event.create: second
  - graph.begin: s
  - stream.delay: {stream: s, time: 1 us}
  - graph.end: g
  - stream.delay: {stream: s, time: 500 ms}
  - event.record: {event: first, stream: s}
  - graph.launch: {graph: g, stream: s}
  - graph.launch: {graph: g, stream: t}
  - event.record: {event: second, stream: t}
  - graph.destroy: g
  - probe.reached: {event: first, is: false}
  - event.sync: second
  - probe.reached: {event: first, is: true}
---
name: a pageable source is read before the callback that is ahead of it
steps:
  - alloc: {name: h, size: 64, memory: pageable}
  - alloc: {name: d, size: 64}
  - stream.create: s
  - write: {buffer: h, value: 1}
  - stream.delay: {stream: s, time: 100 ms}
  - stream.callback: {stream: s, buffer: h, value: 2}
  - probe.upload: {from: h, to: d, stream: s}
  - probe.byte: {buffer: d, stream: s, is: 1}
  - {copy: {from: h, to: d, stream: s}, expect: stream-race, label: accepted}
---
name: in a graph too
steps:
  - alloc: {name: h, size: 64, memory: pageable}
  - alloc: {name: d, size: 64}
  - stream.create: s
  - write: {buffer: h, value: 1}
  - fill: {buffer: d, value: 0}
  - graph.begin: s
  - stream.delay: {stream: s, time: 100 ms}
  - stream.callback: {stream: s, buffer: h, value: 2}
  - probe.upload: {from: h, to: d, stream: s}
  - graph.end: g
  - graph.launch: {graph: g, stream: s}
  - probe.byte: {buffer: d, stream: s, is: 1}
---
name: but a launch waits for a download to pageable memory
steps:
  - alloc: {name: h, size: 64, memory: pageable}
  - alloc: {name: d, size: 64}
  - alloc: {name: back, size: 64}
  - stream.create: s
  - write: {buffer: h, value: 1}
  - fill: {buffer: d, value: 2}
  - graph.begin: s
  - stream.delay: {stream: s, time: 100 ms}
  - copy: {from: d, to: h, stream: s}
  - copy: {from: h, to: back, stream: s}
  - graph.end: g
  - graph.launch: {graph: g, stream: s}
  - verify: {buffer: back, equals: 2}
---
name: a query of the default stream covers the blocking streams
steps:
  - stream.create: s
  - event.create: e
  - stream.delay: {stream: s, time: 500 ms}
  - event.record: {event: e, stream: s}
  - stream.query: default
  - probe.reached: {event: e, is: false}
  - stream.query: {stream: default, until_done: true}
  - probe.reached: {event: e, is: true}
---
name: a memset of memory that went during the capture cannot be instantiated
steps:
  - alloc: {name: a, size: 128, stream: default}
  - stream.create: {name: s, nonblocking: true}
  - graph.begin: {stream: s, mode: relaxed}
  - fill: {buffer: a, stream: s}
  - free: a
  - graph.end: g
  - {graph.launch: g, expect: use-after-free, label: CUDA_ERROR_INVALID_VALUE}
