name: A tile is cleared one row too far
steps:
  - alloc: {name: image, shape: [64, 48], dtype: int32}
  - write: {buffer: image, value: i}
  - fill: {buffer: image, value: 0, offset: 4 * (20 * 48 + 2), size: 16, rows: 3, pitch: 4 * 48}
  - verify: {buffer: image, equals: i, offset: 4 * 22 * 48}
