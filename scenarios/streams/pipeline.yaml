name: A double-buffered pipeline overlaps its streams
description: >
  Two slots on the device take turns, so one chunk is uploaded while the one before it is
  downloaded. Remove any wait, and a race is reported. On a GPU the overlap is measured too.
vars: {chunk: 32 MiB, chunks: 8}
steps:
  - stream.create: {name: upload, nonblocking: true}
  - stream.create: {name: compute, nonblocking: true}
  - stream.create: {name: download, nonblocking: true}
  - alloc: {name: source, size: $chunks * $chunk, dtype: int32, memory: pinned}
  - alloc: {name: result, size: $chunks * $chunk, dtype: int32, memory: pinned}
  - fill: {buffer: source, value: 20}
  - repeat:
      times: 2
      as: k
      steps:
        - alloc: {name: slot$k, size: $chunk, dtype: int32}
        - event.create: loaded$k
        - event.create: computed$k
        - event.create: drained$k
        - fill: {buffer: slot$k, value: 0, stream: download}
        - write: {buffer: slot$k, value: 2 * slot$k + 2, stream: download}
          label: compile before the clock starts
        - event.record: {event: drained$k, stream: download}
  - repeat:
      times: $chunks
      as: k
      steps:
        - stream.wait: {stream: upload, event: "drained${k % 2}"}
        - copy: {from: source, from_offset: $k * $chunk, to: "slot${k % 2}", size: $chunk, stream: upload}
        - event.record: {event: "loaded${k % 2}", stream: upload}
        - stream.wait: {stream: compute, event: "loaded${k % 2}"}
        - write: {buffer: "slot${k % 2}", value: "2 * slot${k % 2} + 2", stream: compute}
        - event.record: {event: "computed${k % 2}", stream: compute}
        - stream.wait: {stream: download, event: "computed${k % 2}"}
        - copy: {from: "slot${k % 2}", to: result, to_offset: $k * $chunk, stream: download}
        - event.record: {event: "drained${k % 2}", stream: download}
    measure: true
  - device.sync
  - verify: {buffer: result, equals: 42}
