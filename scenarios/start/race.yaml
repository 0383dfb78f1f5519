name: A race, and its fix
description: Press r to run this, then 4 to see the missing wait on the timeline.
steps:
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - event.create: ready
  - alloc: {name: a, size: 1 MiB}
  - alloc: {name: b, size: 1 MiB}
  - fill: {buffer: a, value: 7, stream: producer}
  # The bug: nothing makes the copy wait for the fill.
  - copy: {from: a, to: b, stream: consumer}
    expect: stream-race
  # The fix: the consumer waits for an event that the producer records.
  - event.record: {event: ready, stream: producer}
  - stream.wait: {stream: consumer, event: ready}
  - copy: {from: a, to: b, stream: consumer}
  - verify: {buffer: b, equals: 7, stream: consumer}
