name: A decode step is captured once and launched for each token
description: The graph reads its input from the address that was captured, so each token is written there.
steps:
  - alloc: {name: token, count: 256, dtype: int32}
  - alloc: {name: state, count: 256, dtype: int32}
  - stream.create: decode
  - write: {buffer: state, value: 0}
  - graph.begin: decode
  - vector_add: {a: token, b: state, out: state, stream: decode}
  - graph.end: step
  - graph.launch: {graph: step, stream: decode}
    expect: uninitialized
  - repeat:
      times: 4
      as: k
      steps:
        - write: {buffer: token, value: i + $k, stream: decode}
        - graph.launch: {graph: step, stream: decode}
  - verify: {buffer: state, equals: 4 * i + 6, stream: decode}
  - graph.destroy: step
---
name: A library allocates its workspace at the first call, inside the capture
description: Call the library once before the capture, or allocate on the stream so that the graph owns the memory.
steps:
  - stream.create: s
  - graph.begin: s
  - alloc: {name: workspace, size: 64 KiB}
    expect: capture-violation
  - alloc: {name: workspace, size: 64 KiB, stream: s}
  - kernel.touch: {writes: [workspace], stream: s}
  - free: workspace
  - graph.end: g
  - graph.launch: g
  - graph.launch: g
  - check: {of: g, nodes: 3, launches: 2}
---
name: The host asks for a result inside the capture
description: Captured work has not run yet. Copy the result to pinned memory, and read it after the launch.
steps:
  - alloc: {name: loss, count: 1, dtype: float32}
  - alloc: {name: seen, count: 1, dtype: float32, memory: pinned}
  - stream.create: s
  - graph.begin: s
  - write: {buffer: loss, value: 0.25, stream: s}
  - verify: {buffer: loss, equals: 0.25, stream: s}
    expect: capture-violation
  - copy: {from: loss, to: seen, stream: s}
  - graph.end: g
  - graph.launch: {graph: g, stream: s}
  - stream.sync: s
  - verify: {buffer: seen, equals: 0.25}
---
name: A call with no stream lands on the default stream during a capture
description: The default stream would have to wait for the captured stream, so the driver refuses the call.
steps:
  - alloc: {name: counts, count: 64, dtype: int32}
  - stream.create: s
  - graph.begin: s
  - fill: {buffer: counts, value: 0}
    expect: capture-violation
  - fill: {buffer: counts, value: 0, stream: s}
  - graph.end: g
  - graph.launch: g
  - verify: {buffer: counts, equals: 0}
---
name: A side stream is forked and never joined
description: A side stream forks by waiting for a captured event. The first stream must wait for it before the end.
steps:
  - alloc: {name: gradient, size: 4 KiB}
  - alloc: {name: sent, size: 4 KiB}
  - stream.create: compute
  - stream.create: send
  - event.create: ready
  - event.create: gone
  - graph.begin: compute
  - fill: {buffer: gradient, value: 3, stream: compute}
  - event.record: {event: ready, stream: compute}
  - stream.wait: {stream: send, event: ready}
  - copy: {from: gradient, to: sent, stream: send}
  - fill: {buffer: gradient, value: 0, stream: compute}
    expect: stream-race
  - graph.end: g
    expect: capture-violation
  - event.record: {event: gone, stream: send}
  - stream.wait: {stream: compute, event: gone}
  - fill: {buffer: gradient, value: 0, stream: compute}
  - graph.end: g
  - graph.launch: g
  - verify: {buffer: sent, equals: 3}
