name: A zone has room, but no hole that is large enough
requires: {devices: 8}
steps:
  - repeat:
      times: 8
      as: d
      steps:
        - alloc: {name: shard$d, size: 256 MiB * (1 + $d % 3), device: $d}
  - zone.create: {name: cache, size: 1 GiB, device: 2}
  - repeat: {times: 8, as: k, steps: [zone.alloc: {name: page$k, zone: cache, size: 128 MiB}]}
  - repeat: {times: 3, as: k, steps: [free: "page${2 * k}"]}
  - zone.alloc: {name: batch, zone: cache, size: 192 MiB}
