name: A fill that stops short of the end
steps:
  - alloc: {name: a, count: 1000, dtype: int32}
  - write: {buffer: a, value: i}
  - fill: {buffer: a, value: 7, size: 996 * 4}
  - verify: {buffer: a, equals: 7}
