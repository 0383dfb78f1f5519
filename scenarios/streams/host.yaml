name: A query is taken for a wait
description: A single query may say that the work is not done. Only polling until the work is done counts as a wait.
steps:
  - alloc: {name: staging, size: 4 KiB, memory: pinned}
  - alloc: {name: input, size: 4 KiB}
  - stream.create: s
  - write: {buffer: staging, value: 1}
  - copy: {from: staging, to: input, stream: s}
  - stream.query: s
  - write: {buffer: staging, value: 2}
    expect: stream-race
  - stream.query: {stream: s, until_done: true}
  - write: {buffer: staging, value: 2}
  - verify: {buffer: input, equals: 1}
---
name: A callback prepares pageable memory for the copy behind it
description: The driver reads a pageable source during the call, before the callback has run.
steps:
  - alloc: {name: pageable, size: 4 KiB, memory: pageable}
  - alloc: {name: pinned, size: 4 KiB, memory: pinned}
  - alloc: {name: input, size: 4 KiB}
  - stream.create: s
  - stream.callback: {stream: s, buffer: pageable, value: i}
  - copy: {from: pageable, to: input, stream: s}
    expect: stream-race
  - stream.callback: {stream: s, buffer: pinned, value: i}
  - copy: {from: pinned, to: input, stream: s}
  - verify: {buffer: input, equals: i, stream: s}
---
name: The first turn of a loop waits for an event that no turn has recorded
description: That wait orders nothing. If this is intended, say so with if_recorded.
steps:
  - alloc: {name: slot, size: 4 KiB}
  - alloc: {name: all, size: 12 KiB}
  - stream.create: producer
  - stream.create: consumer
  - event.create: full
  - event.create: empty
  - stream.wait: {stream: producer, event: empty}
    expect: unrecorded-event
  - repeat:
      times: 3
      as: k
      steps:
        - stream.wait: {stream: producer, event: empty, if_recorded: true}
        - fill: {buffer: slot, value: $k, stream: producer}
        - event.record: {event: full, stream: producer}
        - stream.wait: {stream: consumer, event: full}
        - copy: {from: slot, to: all, to_offset: $k * 4096, stream: consumer}
        - event.record: {event: empty, stream: consumer}
  - verify: {buffer: all, equals: i // 4096}
