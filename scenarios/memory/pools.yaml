name: Freed memory stays with its pool
description: A pool that holds less than its release threshold returns no memory to the driver until it is trimmed.
steps:
  - memory.pool.create: {name: activations, release_threshold: 256 MiB}
  - alloc: {name: hidden, size: 48 MiB, pool: activations, stream: default}
  - memory.pool.destroy: activations
    expect: leak
  - free: hidden
  - device.sync
  - check: {of: activations, used: 0, held: ">= 48 MiB"}
  - memory.pool.trim: activations
  - check: {of: activations, held: 0}
  - memory.pool.destroy: activations
---
name: A batch is freed while another stream uploads it
description: >-
  A caching allocator knows only of the stream that allocated a block. After record_stream it
  holds the freed block back, and the next allocation gets other bytes.
steps:
  - zone.create: {name: cache, size: 64 KiB}
  - alloc: {name: staging, size: 16 KiB, memory: pinned}
  - fill: staging
  - stream.create: {name: upload, nonblocking: true}
  - zone.alloc: {name: batch, zone: cache, size: 16 KiB}
  - copy: {from: staging, to: batch, stream: upload}
  - free: batch
  - zone.alloc: {name: weights, zone: cache, size: 16 KiB}
  - fill: weights
    expect: stream-race
  - zone.alloc: {name: batch, zone: cache, size: 16 KiB}
  - copy: {from: staging, to: batch, stream: upload}
  - zone.record_stream: {buffer: batch, stream: upload}
  - free: batch
  - zone.alloc: {name: bias, zone: cache, size: 16 KiB}
  - fill: bias
  - check: {of: cache, deferred: 16 KiB}
  - stream.sync: upload
  - check: {of: cache, deferred: 0}
