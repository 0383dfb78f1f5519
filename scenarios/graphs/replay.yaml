name: A cache grows after its graph was captured
description: The graph keeps the old address, and the driver launches it without any error.
steps:
  - alloc: {name: cache, size: 64 KiB}
  - stream.create: s
  - graph.begin: s
  - kernel.touch: {writes: [cache], stream: s}
  - graph.end: step
  - realloc: {buffer: cache, size: 128 KiB}
  - graph.launch: step
    expect: use-after-free
  - graph.destroy: step
  - graph.begin: s
  - kernel.touch: {writes: [cache], stream: s}
  - graph.end: step
  - graph.launch: step
  - verify: {buffer: cache, equals: 0x4B}
---
name: Two graphs share one workspace
description: Launches of two graphs on different streams are not ordered, so they race on the workspace.
steps:
  - alloc: {name: workspace, size: 64 KiB}
  - stream.create: s
  - stream.create: t
  - repeat:
      times: 2
      as: k
      steps:
        - graph.begin: s
        - fill: {buffer: workspace, value: $k, stream: s}
        - graph.end: batch$k
  - graph.launch: {graph: batch0, stream: s}
  - graph.launch: {graph: batch1, stream: t}
    expect: stream-race
  - graph.launch: {graph: batch1, stream: s}
  - verify: {buffer: workspace, equals: 1, stream: s}
---
name: The host refills a graph's input while a launch may still read it
description: A launch returns immediately, but the graph's copy reads the pinned memory only when it runs.
steps:
  - alloc: {name: lengths, count: 32, dtype: int32, memory: pinned}
  - alloc: {name: on_device, count: 32, dtype: int32}
  - stream.create: s
  - graph.begin: s
  - copy: {from: lengths, to: on_device, stream: s}
  - graph.end: step
  - write: {buffer: lengths, value: 100}
  - graph.launch: {graph: step, stream: s}
  - write: {buffer: lengths, value: 101}
    expect: stream-race
  - stream.sync: s
  - write: {buffer: lengths, value: 101}
  - verify: {buffer: on_device, equals: 100}
---
name: A graph's output is freed between launches
description: Memory that a graph allocates exists only from a launch until it is freed. Each launch allocates it again.
steps:
  - stream.create: s
  - graph.begin: s
  - alloc: {name: logits, count: 512, dtype: bfloat16, stream: s}
  - write: {buffer: logits, value: i / 8, stream: s}
  - graph.end: step
  - verify: {buffer: logits, equals: i / 8}
    expect: unmapped
  - graph.launch: {graph: step, stream: s}
  - graph.launch: {graph: step, stream: s}
    expect: invalid-argument
  - free: logits
  - graph.launch: {graph: step, stream: s}
  - verify: {buffer: logits, equals: i / 8}
