name: A pool waits for the stream that freed the block
description: The producer is held back, so on a GPU its 1 would land last if the pool did not wait.
steps:
  - pool.create: {name: p, block: 1 MiB, wait_on_reuse: true}
  - stream.create: {name: producer, nonblocking: true}
  - stream.create: {name: consumer, nonblocking: true}
  - pool.alloc: {name: a, pool: p, stream: producer}
  - pool.stamp: {buffer: a, value: 0, stream: producer}  # loading the kernel may wait for the device
  - stream.delay: {stream: producer, time: 50 ms}
  - pool.stamp: {buffer: a, value: 1, stream: producer}
  - free: a
  - pool.alloc: {name: b, pool: p, stream: consumer}
  - pool.stamp: {buffer: b, value: 2, stream: consumer}
  - device.sync
  - verify: {buffer: b, equals: 2, stream: consumer}
  - free: b
  - check: {of: p, idle: 4}
  - stream.destroy: producer
  - stream.destroy: consumer
  - check.leaks
