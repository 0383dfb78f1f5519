# Each fill is checked twice, by the device and by the CPU, and so are the bytes around it.
name: Any pattern at any offset
matrix:
  engine: [auto, kernel, copy]
  pattern:
    - [7]
    - [1, 2]
    - [1, 2, 3]
    - [1, 2, 3, 0xF4]
    - [1, 2, 3, 4, 5, 6, 7, 8]
    - [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
    - [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17]
vars: {size: 816 * 41}  # whole patterns of each length, and several blocks of threads
steps:
  - alloc: {name: a, size: $size + 64}
  - alloc: {name: seen, size: $size + 64, memory: pageable}
  - repeat:
      times: 6
      as: k
      steps:
        - fill: {buffer: a, value: 0xEE}
        - fill: {buffer: a, pattern: $pattern, offset: 1 + 3 * $k, size: $size, engine: $engine}
        - verify: {buffer: a, pattern: $pattern, offset: 1 + 3 * $k, size: $size}
        - copy: {from: a, to: seen}
        - verify: {buffer: seen, equals: 0xEE, size: 1 + 3 * $k}
        - verify: {buffer: seen, pattern: $pattern, offset: 1 + 3 * $k, size: $size}
        - verify: {buffer: seen, equals: 0xEE, offset: 1 + 3 * $k + $size}
---
name: Fills shorter than one access
matrix:
  engine: [driver, kernel, copy]
steps:
  - alloc: {name: a, size: 48}
  - repeat:
      times: 18
      as: k
      steps:
        - fill: {buffer: a, value: 0}
        - fill: {buffer: a, value: 9, offset: 13, size: $k + 1, engine: $engine}
        - verify: {buffer: a, equals: "9 * (i >= 13) * (i <= 13 + $k)"}
---
name: The driver's memset of each width, with the top bit set
matrix:
  pattern: [[0x81], [1, 0x82], [1, 2, 3, 0x84]]
  memory: [device, pinned]
steps:
  - alloc: {name: a, size: 1000, memory: $memory}
  - fill: {buffer: a, value: 0, engine: kernel}
  - fill: {buffer: a, pattern: $pattern, offset: 4, size: 988, engine: driver}
  - device.sync
  - verify: {buffer: a, equals: 0, size: 4}
  - verify: {buffer: a, pattern: $pattern, offset: 4, size: 988}
  - verify: {buffer: a, equals: 0, offset: 992}
---
name: The CPU fills host memory
matrix:
  memory: [pinned, pageable]
steps:
  - alloc: {name: a, size: 1000, memory: $memory}
  - fill: {buffer: a, pattern: [1, 2, 3], offset: 1, engine: cpu}
  - verify: {buffer: a, equals: (i - 1) % 3 + 1, offset: 1}
---
name: A copy-engine fill longer than its source block
steps:
  - alloc: {name: a, size: 9 MiB + 1}
  - fill: {buffer: a, pattern: [1, 2, 3], offset: 1, engine: copy}
  - verify: {buffer: a, pattern: [1, 2, 3], offset: 1}
---
name: A DMA fill sets its words and no more
requires: {vendor: amd}
matrix:
  memory: [device, pinned]
steps:
  - alloc: {name: a, count: 1000, dtype: uint32, memory: $memory}
  - write: {buffer: a, value: i}
  - device.sync
  - fill: {buffer: a, pattern: 0xDEADBEEF, offset: 12, size: 400, engine: dma}
  - verify: {buffer: a, equals: "where((i >= 3) * (i < 103), 0xDEADBEEF, i)"}
  - fill: {buffer: a, pattern: [0xAB, 0xCD], engine: dma}
  - verify: {buffer: a, equals: 0xCDABCDAB}
---
name: A fill on a chosen copy engine keeps its place in the stream
requires: {vendor: amd}
steps:
  - alloc: {name: a, size: 3000}
  - stream.create: s
  - stream.delay: {stream: default, time: 2 ms}
  - fill: {buffer: a, value: 0}
  - fill: {buffer: a, pattern: [1, 2, 3], engine: copy, engine_index: 1, stream: s}
  - verify: {buffer: a, pattern: [1, 2, 3], stream: s}
