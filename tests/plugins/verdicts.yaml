name: A list after a sign is a list
vars: {rows: 1 + 1, wanted: [2, 3]}
steps:
  - alloc: {name: a, shape: [2, 3], dtype: float32}
  - check: {of: a, shape: "== [2, 3]"}
  - check: {of: a, shape: "==[ $rows,3 ]"}
  - check: {of: a, shape: "== $wanted"}
  - check: {of: a, shape: "!= [3, 2]"}
  - check: {of: a, shape: "!= [2]"}
  - check: {of: a, shape: "!= 6"}
  - {check: {of: a, shape: "!= [2, 3]"}, expect: check-failed}
  - {check: {of: a, shape: "!= [0x2, 6 // 2]"}, expect: check-failed}
  - {check: {of: a, shape: "!= $wanted"}, expect: check-failed}
  - {check: {of: a, shape: "== [2, 3, 1]"}, expect: check-failed}
  - {check: {of: device0, peers: "!= []"}, expect: check-failed}
  - {check: {of: a, shape: "!= (2, 3)"}, expect: invalid-argument}
  - {check: {of: a, shape: "!= [2, 3"}, expect: invalid-argument}
  - {check: {of: a, shape: "!= [2, three]"}, expect: invalid-argument}
  - {check: {of: a, dtype: "!= [float32]"}, expect: invalid-argument}
---
name: A value that a fact never has
steps:
  - stream.create: s
  - stream.create: t
  - event.create: e
  - zone.create: {name: z, size: 4 KiB}
  - vmm.create: {name: h, size: $granule}
  - kernel.get: {name: k, kind: unpack}
  - alloc: {name: a, size: 16, dtype: half, stream: s}
  - alloc: {name: b, size: 16, stream: s}
  - {check: {of: a, state: "!= destroyed"}, expect: weak-check}
  - {check: {of: a, state: "!= lve"}, expect: weak-check}
  - {check: {of: s, state: "!= freed"}, expect: weak-check}
  - {check: {of: e, state: "!= released"}, expect: weak-check}
  - {check: {of: z, state: "!= freed"}, expect: weak-check}
  - {check: {of: h, state: "!= destroyed"}, expect: weak-check}
  - {check: {of: k, state: "!= freed"}, expect: weak-check}
  - {check: {of: a, dtype: "!= half"}, expect: weak-check}
  - {check: {of: a, memory: "!= host"}, expect: weak-check}
  - {check: {of: a, stream: "!= nobody"}, expect: weak-check}
  - {check: {of: s, buffers: "!= [b, a]"}, expect: weak-check}
  - {check: {of: a, state: destroyed}, expect: check-failed}
  - stream.destroy: t
  - check: {of: a, state: "!= FREED", dtype: "!= int8", memory: "!= pinned", stream: "!= t"}
  - check: {of: a, stream: "!= null", device: "!= 1"}
  - check: {of: s, buffers: "!= [a]"}
  - check: {of: h, location: "!= host"}
---
name: A constant that an integer dtype cannot hold
matrix:
  bits: [8, 16, 32]
  sign: [u, ""]
  memory: [device, pageable]
steps:
  - alloc: {name: a, count: 2, dtype: "${sign}int$bits", memory: $memory}
  - write: {buffer: a, value: 2 ** $bits}
  - verify: {buffer: a, equals: 0}
  - verify: {buffer: a, equals: i * 2 ** $bits}
  - {verify: {buffer: a, equals: 2 ** $bits}, expect: weak-check}
  - {verify: {buffer: a, equals: -(2 ** $bits), atol: 0}, expect: weak-check}
  - {verify: {buffer: a, equals: [0, 2 ** $bits]}, expect: weak-check}
  - {verify: {buffer: a, equals: 0, atol: 2 ** $bits}, expect: weak-check}
  - {verify: {buffer: a, equals: 2 ** $bits + 1}, expect: mismatch}
  - write: {buffer: a, value: -1}
  - verify: {buffer: a, equals: -1}
  - verify: {buffer: a, equals: 2 ** $bits - 1}
---
name: A constant that a bool cannot hold
steps:
  - alloc: {name: a, count: 2, dtype: bool}
  - write: {buffer: a, value: 1}
  - {verify: {buffer: a, equals: 2}, expect: weak-check}
---
name: A constant that rounds to zero or infinity
matrix:
  dtype: [float16, float32, float64, complex64]
steps:
  - alloc: {name: a, count: 2, dtype: $dtype}
  - write: {buffer: a, value: 0}
  - verify: {buffer: a, equals: 1.5 - 1.5}
  - {verify: {buffer: a, equals: 1e-400}, expect: weak-check}
  - {verify: {buffer: a, equals: 1e-200 * 1e-200}, expect: weak-check}
  - write: {buffer: a, value: inf}
  - verify: {buffer: a, equals: 1 / 0}
  - {verify: {buffer: a, equals: 1e308 + 1e308}, expect: weak-check}
  - write: {buffer: a, value: 0.1}
  - verify: {buffer: a, equals: 0.1}
---
name: A part of a complex constant that rounds away
steps:
  - alloc: {name: a, count: 2, dtype: complex64}
  - write: {buffer: a, value: 1}
  - {verify: {buffer: a, equals: 1 + 1e-50j}, expect: weak-check}
---
name: Arithmetic with no answer
matrix:
  memory: [device, pageable]
  formula: [7 // (i - 5), 7 % b, 1.0 * (7 // b), 2 ** (b - 1), 0 ** -b, 2 ** 64, 2 ** 32 * 2 ** 32,
            -2 ** 63 - 1, i + 2 ** 64, int(nan), int(1e30), 1 // 0, sum(7 // b), "max(9, 7 // b)",
            "where(i == 5, 7 // b, 0)", "where(7 // b, 1, 1)", "where(i == 7, 2 ** 64, 0)",
            [0, 0, 0, 0, 0, 0, 0, 2 ** 64]]
steps:
  - alloc: {name: a, count: 8, dtype: float64, memory: $memory}
  - alloc: {name: b, count: 8, dtype: int64, memory: $memory}
  - write: {buffer: a, value: 3}
  - write: {buffer: b, value: abs(i - 5)}
  - {verify: {buffer: a, equals: $formula}, expect: invalid-argument}
  - {write: {buffer: a, value: $formula}, expect: invalid-argument}
  - verify: {buffer: a, equals: 3}
---
name: A fault far into a range is found, and one outside it is none
steps:
  - alloc: {name: a, size: 5 MiB}
  - {write: {buffer: a, value: 7 // (i + 1 - 5 MiB)}, expect: invalid-argument}
  - write: {buffer: a, value: 7 // i, offset: 1, size: 2}
  - verify: {buffer: a, equals: [7, 3], offset: 1, size: 2}
---
name: What where discards is no fault, and constants are exact
vars: {zero: 0}
steps:
  - alloc: {name: a, count: 4, dtype: int64}
  - write: {buffer: a, value: "where(i == 0, -1, 12 // i)"}
  - verify: {buffer: a, equals: [-1, 12, 6, 4]}
  - write: {buffer: a, value: "where($zero, i // $zero, where(i < 9, (-1) ** -i, 2 ** 64))"}
  - verify: {buffer: a, equals: [1, -1, 1, -1]}
  - verify: {buffer: a, equals: "2 ** 64 - 1", index: 1}
  - fill: {buffer: a, value: "where($zero, 1 // $zero, 2 ** 70 // 2 ** 68)"}
  - verify: {buffer: a, equals: 4}
  - verify: {buffer: a, equals: "sum(where(a == 4, 1, 1 // (a - 4)))"}
---
name: A large uint64 is not negative
steps:
  - alloc: {name: a, shape: [2, 2], dtype: uint64}
  - alloc: {name: f, count: 4, dtype: float32}
  - write: {buffer: a, value: [2 ** 64 - 1, 2 ** 63, 0, 5]}
  - write: {buffer: f, value: a}
  - verify: {buffer: f, equals: [2.0 ** 64, 2 ** 63, 0, 5]}
  - write: {buffer: f, value: transpose(a - 6)}
  - verify: {buffer: f, equals: [2.0 ** 64, -6, 2 ** 63, -1]}
  - write: {buffer: f, value: "(a > 5) + 2 * (a - 1 < 0) + 10 * (a % 10) + 1000 * (a // 2 ** 62)"}
  - verify: {buffer: f, equals: [3051, 2081, 2, 50]}
  - write: {buffer: f, value: sum(a // 2)}
  - verify: {buffer: f, equals: 1.5 * 2 ** 63}
---
name: Host memory needs no device, but one that is named must exist
matrix: {memory: [pinned, pageable]}
steps:
  - alloc: {name: h, size: 64, memory: $memory}
  - write: {buffer: h, value: 1, device: 0}
  - {write: {buffer: h, value: 1, device: 99}, expect: invalid-argument}
  - {verify: {buffer: h, equals: 1, device: -1}, expect: invalid-argument}
  - {fill: {buffer: h, device: 99}, expect: invalid-argument}
  - {fill: {buffer: h, device: 99, engine: cpu}, expect: invalid-argument}
---
name: A grant is taken away under work that needs it
steps:
  - vmm.alloc: {name: a, size: $granule}
  - alloc: {name: b, size: $granule}
  - stream.create: {name: s, nonblocking: true}
  - fill: {buffer: a, stream: s}
  - vmm.access: {buffer: a, locations: [0]}
  - {vmm.access: {buffer: a, locations: [0], mode: r}, expect: stream-race}
  - {vmm.access: {buffer: a, locations: [0], mode: none}, expect: stream-race}
  - stream.sync: s
  - copy: {from: a, to: b, stream: s}
  - vmm.access: {buffer: a, locations: [0], mode: r}
  - stream.destroy: s
  - {vmm.access: {buffer: a, locations: [0], mode: none}, expect: stream-race}
  - device.sync
  - vmm.access: {buffer: a, locations: [0], mode: none}
---
name: A grant belongs to one mapping and one device
requires: {devices: 2, peer: true}
steps:
  - vmm.reserve: {name: a, size: 2 * $granule}
  - vmm.create: {name: h, size: $granule}
  - vmm.map: {buffer: a, handle: h}
  - vmm.map: {buffer: a, handle: h, offset: $granule}
  - vmm.access: {buffer: a, locations: [0, 1]}
  - event.create: {name: e, device: 1}
  - fill: {buffer: a, size: $granule, device: 1}
  - vmm.access: {buffer: a, locations: [0], mode: none, size: $granule}
  - vmm.access: {buffer: a, locations: [1], mode: none, offset: $granule}
  - event.record: e
  - stream.wait: {stream: default, event: e}
  - fill: {buffer: a, offset: $granule, device: 0}
  - {vmm.access: {buffer: a, locations: [1], mode: none}, expect: stream-race}
---
name: Peer access ends under work that needs it
requires: {devices: 2, peer: true}
steps:
  - alloc: {name: far, size: 4 KiB, device: 1}
  - alloc: {name: near, size: 4 KiB}
  - peer.enable: {from: 0, to: 1}
  - copy: {from: far, to: near, engine: kernel}
  - {peer.disable: {from: 0, to: 1}, expect: stream-race}
  - device.sync
  - copy: {from: far, to: near}
  - fill: {buffer: near, engine: kernel}
  - peer.disable: {from: 0, to: 1}
---
name: A verify that does not wait is a read in flight
steps:
  - alloc: {name: a, size: 4 KiB}
  - stream.create: {name: s, nonblocking: true}
  - stream.create: {name: t, nonblocking: true}
  - fill: {buffer: a, value: 1, stream: s}
  - {verify: {buffer: a, equals: 2, stream: s, wait: false}, expect: mismatch}
  - {verify: {buffer: a, equals: 1, stream: t}, expect: stream-race}
  - stream.sync: s
  - verify: {buffer: a, equals: 1, stream: s, wait: false}
  - {fill: {buffer: a, stream: t}, expect: stream-race}
  - verify: {buffer: a, equals: 1, stream: s}
  - fill: {buffer: a, stream: t}
