name: Destroying a stream resets its allocations
description: >
  A stream-ordered allocation remembers its stream, and is freed on it. Destroying the stream must
  clear exactly those associations, or the later free uses a destroyed stream.
steps:
  - stream.create: s
  - stream.create: t
  - alloc: {name: a, size: 4 MiB, stream: s}
  - alloc: {name: b, size: 2 MiB, stream: t}
  - fill: {buffer: a, stream: s}
  - stream.destroy: s
  - check: {of: a, stream: null}
  - check: {of: b, stream: t}
  - free: a
  - free: b
  - stream.destroy: t
  - check.leaks
---
name: Resetting the buffers alone leaves the current stream dangling
description: >
  A runtime that clears the allocations' streams but not its own current stream crashes on the next
  piece of work that names no stream.
steps:
  - alloc: {name: a, size: 1 MiB}
  - stream.create: s
  - stream.use: s
  - stream.destroy: {stream: s, reset: buffers}
  - fill: a
    expect: dangling-stream
  - stream.use: default
  - fill: a
  - verify: {buffer: a, equals: 0x4B}
---
name: An event hands a buffer from one stream to another
description: The delay holds the producer back, so on a GPU the bytes are right only if the wait works.
steps:
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - event.create: ready
  - alloc: {name: a, size: 1 MiB}
  - alloc: {name: b, size: 1 MiB}
  - stream.delay: {stream: producer, time: 2 ms}
  - fill: {buffer: a, value: 7, stream: producer}
  - event.record: {event: ready, stream: producer}
  - stream.wait: {stream: consumer, event: ready}
  - copy: {from: a, to: b, stream: consumer}
  - verify: {buffer: b, equals: 7, stream: consumer}
