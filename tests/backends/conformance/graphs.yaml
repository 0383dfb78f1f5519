name: Every kind of work is captured, and done at each launch
vars: {n: 300}
steps:
  - alloc: {name: seed, count: $n, dtype: int32, memory: pinned}
  - alloc: {name: x, count: $n, dtype: int32}
  - alloc: {name: y, count: $n, dtype: int32}
  - alloc: {name: bytes, size: 96}
  - alloc: {name: out, count: $n, dtype: int32, memory: pageable}
  - stream.create: s
  - write: {buffer: seed, value: i}
  - graph.begin: s
  - stream.callback: {stream: s, buffer: seed, value: seed + 1}
  - copy: {from: seed, to: x, stream: s}
  - write: {buffer: y, value: x + sum(x), stream: s}
  - vector_add: {a: x, b: y, out: y, stream: s}
  - copy: {from: y, to: out, stream: s}
  - fill: {buffer: bytes, pattern: [1, 2, 3], size: 24, engine: kernel, stream: s}
  - fill: {buffer: bytes, pattern: [1, 2, 3], offset: 24, size: 24, engine: copy, stream: s}
  - write: {buffer: bytes, value: [1, 2, 3], offset: 48, size: 3, stream: s}
  - copy: {from: bytes, to: bytes, size: 45, to_offset: 51, engine: kernel, stream: s}
  - stream.delay: {stream: s, time: 1 us}
  - graph.end: g
  - verify: {buffer: seed, equals: i}
  - {verify: {buffer: x, equals: 0}, expect: uninitialized}
  - repeat:
      times: 3
      as: k
      steps:
        - fill: {buffer: bytes, value: 0}
        - check: {of: device0, driver_used: ">= -1 TiB"}  # which lets go of scratch memory
        - graph.launch: {graph: g, stream: s}
        - verify: {buffer: out, equals: 2 * (i + $k + 1) + $n * ($n + 1) // 2 + $k * $n}
        - verify: {buffer: bytes, pattern: [1, 2, 3]}
  - check: {of: g, nodes: 10, launches: 3}
---
name: Branches fork and join
steps:
  - alloc: {name: a, size: 64}
  - alloc: {name: b, size: 128}
  - stream.create: trunk
  - event.create: e
  - graph.begin: trunk
  - write: {buffer: a, value: i, stream: trunk}
  - event.record: {event: e, stream: trunk}
  - repeat:
      times: 2
      as: k
      steps:
        - stream.create: {name: s$k, nonblocking: true}
        - stream.wait: {stream: s$k, event: e}
        - copy: {from: a, to: b, to_offset: 64 * $k, stream: s$k}
  - check: {of: s1, capturing: true}
  - {fill: {buffer: a, stream: trunk}, expect: stream-race}
  - repeat:
      times: 2
      as: k
      steps:
        - {graph.end: g, expect: capture-violation}
        - event.record: {event: e, stream: s$k}
        - stream.wait: {stream: trunk, event: e}
  - fill: {buffer: a, stream: trunk}
  - graph.end: g
  - check: {of: s1, capturing: false}
  - graph.launch: {graph: g, stream: s0}
  - verify: {buffer: b, equals: i % 64, stream: s0}
---
name: A graph's allocations are made anew by each launch
steps:
  - alloc: {name: x, count: 64, dtype: int32}
  - stream.create: s
  - graph.begin: s
  - alloc: {name: temporary, count: 1024, dtype: int32, stream: s}
  - alloc: {name: out, count: 64, dtype: int32, stream: s}
  - write: {buffer: temporary, value: 2 * x, size: 256, stream: s}
  - write: {buffer: out, value: temporary + 1, stream: s}
  - free: temporary
  - graph.end: g
  - check: {of: device0, used: 256, peak: 256}
  - repeat:
      times: 3
      as: k
      steps:
        - write: {buffer: x, value: i + $k}
        - graph.launch: {graph: g, stream: s}
        - check: {of: device0, used: 512, peak: 512 + 4096}
        - verify: {buffer: out, equals: 2 * (i + $k) + 1}
        - free: out
        - {fill: out, expect: use-after-free}
  - graph.launch: {graph: g, stream: s}
  - graph.destroy: g
  - verify: {buffer: out, equals: 2 * (i + 2) + 1}
  - free: out
  - check: {of: device0, used: 256}
---
name: One graph reads what another allocates
steps:
  - alloc: {name: result, size: 64}
  - stream.create: s
  - graph.begin: s
  - alloc: {name: link, size: 64, stream: s}
  - write: {buffer: link, value: i, stream: s}
  - graph.end: first
  - graph.begin: s
  - copy: {from: link, to: result, stream: s}
  - graph.end: second
  - {graph.launch: second, expect: unmapped}
  - repeat:
      times: 2
      steps:
        - graph.launch: first
        - graph.launch: second
        - free: link
        - {graph.launch: second, expect: use-after-free}
  - verify: {buffer: result, equals: i}
---
name: Pageable memory is read at each launch
steps:
  - alloc: {name: h, size: 1 KiB, memory: pageable}
  - alloc: {name: d, size: 1 KiB}
  - stream.create: s
  - write: {buffer: h, value: 1}
  - graph.begin: s
  - copy: {from: h, to: d, stream: s}
  - graph.end: g
  - write: {buffer: h, value: 2}
  - graph.launch: {graph: g, stream: s}
  - write: {buffer: h, value: 3}
  - verify: {buffer: d, equals: 2, stream: s}
---
name: Memory is put to sleep and woken at the same address
steps:
  - vmm.reserve: {name: weights, size: $granule}
  - stream.create: s
  - graph.begin: s
  - {fill: {buffer: weights, stream: s}, expect: unmapped}
  - kernel.touch: {writes: [{buffer: weights, size: 64}], stream: s}
  - graph.end: g
  - repeat:
      times: 2
      steps:
        - {graph.launch: g, expect: unmapped}
        - vmm.create: {name: p, size: $granule}
        - vmm.map: {buffer: weights, handle: p}
        - vmm.release: p
        - {graph.launch: g, expect: no-access}
        - vmm.access: {buffer: weights, locations: [0]}
        - graph.launch: g
        - {vmm.unmap: weights, expect: stream-race}
        - verify: {buffer: weights, equals: 0x4B, size: 64}
        - vmm.unmap: weights
---
name: A capture ends though its memory was freed
steps:
  - alloc: {name: a, size: 128, stream: default}
  - alloc: {name: h, size: 128, memory: pageable}
  - write: {buffer: h, value: 1}
  - stream.create: {name: s, nonblocking: true}
  - stream.create: {name: t, nonblocking: true}
  - graph.begin: {stream: s, mode: relaxed}
  - graph.begin: {stream: t, mode: relaxed}
  - fill: {buffer: a, stream: s}
  - copy: {from: h, to: a, stream: t}
  - free: a
  - free: h
  - graph.end: {name: fills, stream: s}
  - graph.end: {name: copies, stream: t}
  - {graph.launch: fills, expect: use-after-free}
  - {graph.launch: copies, expect: use-after-free}
  - graph.destroy: fills
---
name: Memory that was unmapped during the capture may come back
steps:
  - vmm.reserve: {name: r, size: $granule}
  - vmm.create: {name: first, size: $granule}
  - vmm.create: {name: second, size: $granule}
  - vmm.map: {buffer: r, handle: first}
  - vmm.access: {buffer: r, locations: [0]}
  - stream.create: s
  - graph.begin: s
  - fill: {buffer: r, stream: s}
  - vmm.unmap: r
  - graph.end: g
  - {graph.launch: g, expect: unmapped}
  - vmm.map: {buffer: r, handle: second}
  - vmm.access: {buffer: r, locations: [0]}
  - graph.launch: g
  - verify: {buffer: r, equals: 0x4B}
  - vmm.unmap: r
  - vmm.map: {buffer: r, handle: first}
  - vmm.access: {buffer: r, locations: [0]}
  - graph.launch: g
  - verify: {buffer: r, equals: 0x4B}
---
name: Your own kernel is captured with its model
steps:
  - alloc: {name: x, count: 64, dtype: int32}
  - kernel.get:
      name: k
      entry: twice
      source: 'extern "C" __global__ void twice(int* x) { x[32 + threadIdx.x] *= 2; }'
  - stream.create: s
  - graph.begin: s
  - kernel.launch:
      kernel: k
      grid: 1
      block: 32
      args: [{readwrite: x, offset: 128}]
      model: {x: 2 * x}
      stream: s
  - graph.end: g
  - {graph.launch: g, expect: uninitialized}
  - write: {buffer: x, value: i}
  - graph.launch: g
  - graph.launch: g
  - verify: {buffer: x, equals: "where(i < 32, i, 4 * i)"}
  - kernel.release: k
  - kernel.cleanup
  - {graph.launch: g, expect: use-after-free}
---
name: Measuring a launch changes no byte
steps:
  - alloc: {name: a, count: 64, dtype: int32}
  - stream.create: s
  - write: {buffer: a, value: 0}
  - graph.begin: s
  - {write: {buffer: a, value: 1, stream: s}, measure: true, expect: capture-violation}
  - write: {buffer: a, value: a + 1, stream: s}
  - graph.end: g
  - {graph.launch: g, measure: true}
  - repeat:
      times: 2
      steps: [graph.begin: s, write: {buffer: a, value: a + 2, stream: s}, graph.end: h,
              graph.launch: h, graph.destroy: h]
    measure: true
  - verify: {buffer: a, equals: 5}
---
name: A case may end in a capture, whatever its state
steps:
  - stream.create: s
  - stream.create: branch
  - event.create: e
  - graph.begin: s
  - alloc: {name: a, size: 64, stream: s}
  - event.record: {event: e, stream: s}
  - stream.wait: {stream: branch, event: e}
  - write: {buffer: a, value: [1, 2], size: 2, stream: branch}
