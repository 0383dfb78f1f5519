name: Tiles pass between two streams
description: The second handoff has no event, so its copy races with the fill.
requires: {devices: 2, peer: true}
steps:
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - event.create: ready
  - alloc: {name: staging, size: 64 MiB, memory: pinned}
  - alloc: {name: input, size: 192 MiB, stream: producer}
  - zone.create: {name: pool, size: 256 MiB}
  - zone.alloc: {name: left, zone: pool, size: 48 MiB}
  - zone.alloc: {name: spare, zone: pool, size: 40 MiB}
  - zone.alloc: {name: right, zone: pool, size: 64 MiB}
  - free: spare
  - vmm.alloc: {name: grid, size: 256 MiB, resident: [0, 1]}
  - kernel.get: {name: turn, kind: transpose, direction: x_to_y}
  - kernel.get: {name: back, kind: transpose, direction: y_to_x}
  - fill: {buffer: left, stream: producer}
  - event.record: {event: ready, stream: producer}
  - stream.wait: {stream: consumer, event: ready}
  - copy: {from: left, to: grid, stream: consumer}
  - fill: {buffer: right, stream: producer}
  - copy: {from: right, to: staging, stream: consumer}
  - stream.sync: consumer
