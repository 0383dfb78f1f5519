name: A pool hands a block to another stream without waiting
description: This case fails, to show the finding. The producer's kernel can overwrite b.
steps:
  - pool.create: {name: p, block: 1 MiB, wait_on_reuse: false}
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - pool.alloc: {name: a, pool: p, stream: producer}
  - pool.stamp: {buffer: a, value: 1, stream: producer}
  - free: a
  - pool.alloc: {name: b, pool: p, stream: consumer}
  - pool.stamp: {buffer: b, value: 2, stream: consumer}
  - verify: {buffer: b, equals: 2, stream: consumer}
