name: Streams overlap in a double-buffered pipeline, and one stream does not
description: >
  Three streams and one stream give the same bytes, so only the timing differs. Use an idle GPU.
tags: [bench]
vars: {size: 128 MiB, chunks: 8}  # a smaller chunk would finish before the host queues the next
matrix:
  compute: [second, upload]
  download: [third, upload]
  slow: [null, too-slow]
exclude:
  - {compute: second, download: upload}
  - {compute: upload, download: third}
  - {compute: second, slow: too-slow}
  - {compute: upload, slow: null}
steps:
  - stream.create: {name: upload, nonblocking: true}
  - stream.create: {name: second, nonblocking: true}
  - stream.create: {name: third, nonblocking: true}
  - alloc: {name: source, size: $chunks * $size, dtype: int32, memory: pinned}
  - alloc: {name: result, size: $chunks * $size, dtype: int32, memory: pinned}
  - fill: {buffer: source, value: 20}
  - repeat:
      times: 2
      as: k
      steps:
        - alloc: {name: slot$k, size: $size, dtype: int32}
        - event.create: loaded$k
        - event.create: computed$k
        - event.create: drained$k
        - fill: {buffer: slot$k, value: 0, stream: $download}
        - write: {buffer: slot$k, value: 2 * slot$k + 2, stream: $download}
          label: compile before the clock starts
        - event.record: {event: drained$k, stream: $download}
  - repeat:
      times: $chunks
      as: k
      steps:
        - stream.wait: {stream: upload, event: "drained${k % 2}"}
        - copy: {from: source, from_offset: $k * $size, to: "slot${k % 2}", size: $size, stream: upload}
        - event.record: {event: "loaded${k % 2}", stream: upload}
        - stream.wait: {stream: $compute, event: "loaded${k % 2}"}
        - write: {buffer: "slot${k % 2}", value: "2 * slot${k % 2} + 2", stream: $compute}
        - event.record: {event: "computed${k % 2}", stream: $compute}
        - stream.wait: {stream: $download, event: "computed${k % 2}"}
        - copy: {from: "slot${k % 2}", to: result, to_offset: $k * $size, stream: $download}
        - event.record: {event: "drained${k % 2}", stream: $download}
    measure: {min_overlap: 1.15}
    expect: $slow
  - device.sync
  - verify: {buffer: result, equals: 42}
