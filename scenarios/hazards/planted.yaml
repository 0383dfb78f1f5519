# Twelve classic mistakes. Each is refused at the step that has `expect`, and its fix follows.
name: Use after free
description: If another allocation keeps the page mapped, a kernel can write freed memory without a fault.
steps:
  - alloc: {name: a, size: 1 KiB}
  - free: a
  - fill: {buffer: a, engine: kernel}
    expect: use-after-free
  - alloc: {name: a, size: 1 KiB}
  - fill: {buffer: a, engine: kernel}
  - free: a
---
name: Out of bounds
description: Small allocations share a page, so a kernel can run a little past one without a fault.
steps:
  - alloc: {name: a, size: 1000}
  - fill: {buffer: a, size: 1064, engine: kernel}
    expect: out-of-bounds
  - fill: {buffer: a, size: 1000, engine: kernel}
  - free: a
---
name: Uninitialised read
description: Fresh device memory is often zero, but nothing guarantees that.
steps:
  - alloc: {name: total, count: 256, dtype: int32}
  - write: {buffer: total, value: total + 1}
    expect: uninitialized
  - fill: {buffer: total, value: 0}
  - write: {buffer: total, value: total + 1}
  - free: total
---
name: Leak
description: Every case is cleaned up when it ends, so a leak is reported only by a check.leaks step.
steps:
  - alloc: {name: a, size: 1 MiB}
  - check.leaks:
    expect: leak
  - free: a
  - check.leaks
---
name: Free on the wrong stream
description: The pool may hand the memory to someone else while the other stream still writes it.
steps:
  - stream.create: {name: owner, nonblocking: true}
  - stream.create: {name: user, nonblocking: true}
  - alloc: {name: a, size: 1 MiB, stream: owner}
  - stream.sync: owner
  - fill: {buffer: a, engine: kernel, stream: user}
  - free: a
    expect: stream-race
  - free: {buffer: a, stream: user}
---
name: A read races with a write
description: The write nearly always finishes first, so the result is right until the write is a little late.
steps:
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - event.create: ready
  - alloc: {name: a, size: 1 MiB}
  - alloc: {name: b, size: 1 MiB}
  - fill: {buffer: a, engine: kernel, stream: producer}
  - copy: {from: a, to: b, engine: kernel, stream: consumer}
    expect: stream-race
  - event.record: {event: ready, stream: producer}
  - stream.wait: {stream: consumer, event: ready}
  - copy: {from: a, to: b, engine: kernel, stream: consumer}
  - verify: {buffer: b, equals: 0x4B, stream: consumer}
  - free: a
  - free: b
---
name: Two writes race
description: Which value stays depends on timing. Streams may share a buffer if their ranges do not overlap.
steps:
  - stream.create: s
  - stream.create: t
  - alloc: {name: a, size: 2 MiB}
  - fill: {buffer: a, value: 1, size: 1 MiB, engine: kernel, stream: s}
  - fill: {buffer: a, value: 2, offset: 1 MiB - 4, engine: kernel, stream: t}
    expect: stream-race
  - fill: {buffer: a, value: 2, offset: 1 MiB, engine: kernel, stream: t}
  - verify: {buffer: a, equals: 1 + (i >= 1 MiB)}
  - free: a
---
name: A race with the default stream
description: The default stream synchronizes only with blocking streams.
steps:
  - stream.create: {name: s, nonblocking: true}
  - alloc: {name: a, count: 256, dtype: int32}
  - fill: {buffer: a, value: 0}
  - write: {buffer: a, value: a + 1, stream: s}
    expect: stream-race
  - stream.sync: default
  - write: {buffer: a, value: a + 1, stream: s}
  - verify: {buffer: a, equals: 1, stream: s}
  - free: a
---
name: A pinned buffer is overwritten in flight
description: An upload from pinned memory has not read its source when the call returns.
steps:
  - stream.create: s
  - alloc: {name: stage, size: 1 MiB, memory: pinned}
  - alloc: {name: a, size: 1 MiB}
  - write: {buffer: stage, value: 1}
  - copy: {from: stage, to: a, stream: s}
  - write: {buffer: stage, value: 2}
    expect: stream-race
  - stream.sync: s
  - write: {buffer: stage, value: 2}
  - verify: {buffer: a, equals: 1}
  - free: a
  - free: stage
---
name: A wait on an unrecorded event
description: The driver accepts the wait, but the wait orders nothing, even if the record comes right after.
steps:
  - stream.create: {name: s, nonblocking: true}
  - stream.create: {name: t, nonblocking: true}
  - event.create: done
  - stream.wait: {stream: t, event: done}
    expect: unrecorded-event
  - event.record: {event: done, stream: s}
  - stream.wait: {stream: t, event: done}
---
name: A reused stream handle
description: >
  A new stream gets the handle of the one just destroyed, so a free on the old handle seems to
  work, but runs on an unrelated stream.
steps:
  - stream.create: old
  - alloc: {name: a, size: 1 KiB, stream: old}
  - stream.sync: old
  - stream.destroy: {stream: old, reset: none}
  - stream.create: new
  - free: a
    expect: dangling-stream
  - stream.associate: {buffer: a, stream: new}
  - free: a
---
name: An overlapping copy
description: The driver accepts the copy, and the result depends on the order in which it moves the bytes.
steps:
  - alloc: {name: a, size: 2 KiB}
  - alloc: {name: spare, size: 1 KiB}
  - write: {buffer: a, value: i}
  - copy: {from: a, to: a, to_offset: 16, size: 1 KiB}
    expect: overlap
  - copy: {from: a, to: spare, size: 1 KiB}
  - copy: {from: spare, to: a, to_offset: 16}
  - verify: {buffer: a, equals: i - 16, offset: 16, size: 1 KiB}
  - free: a
  - free: spare
