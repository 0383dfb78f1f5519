name: Transposes in every direction
description: >
  The shape is not a multiple of any tile. The reference is NumPy's or CuPy's transpose, which shares no code
  with the kernels.
steps:
  - alloc: {name: a, shape: [35, 37, 70], dtype: float32}
  - alloc: {name: b, count: 35 * 37 * 70, dtype: float32}
  - write: {buffer: a, value: i}
  - kernel.get: {name: xy, kind: transpose, direction: x_to_y}
  - kernel.launch: {kernel: xy, from: a, to: b}
  - verify: {buffer: b, equals: "transpose(a, 0, 2, 1)"}
  - kernel.get: {name: yz, kind: transpose, direction: y_to_z, tile: 64}
  - kernel.launch: {kernel: yz, from: a, to: b}
  - verify: {buffer: b, equals: "transpose(a, 2, 1, 0)"}
  - kernel.get: {name: xz, kind: transpose, direction: x_to_z, tile: 16, padding: 0}
  - kernel.launch: {kernel: xz, from: a, to: b}
  - verify: {buffer: b, equals: "transpose(a, 1, 2, 0)"}
  - kernel.get: {name: zx, kind: transpose, direction: z_to_x}
  - kernel.launch: {kernel: zx, from: a, to: b}
  - verify: {buffer: b, equals: "transpose(a, 2, 0, 1)"}
  - kernel.get: {name: unpack, kind: unpack}
  - kernel.launch: {kernel: unpack, from: a, to: b}
  - verify: {buffer: b, equals: "transpose(a, 1, 0, 2)"}
---
name: Symmetric transposes share an entry
description: >
  x_to_y and y_to_x are the same permutation, so the second is a cache hit. x_to_z and z_to_x differ.
  A release only lowers the count of references. A cleanup unloads the entries that have none.
steps:
  - kernel.get: {name: xy, kind: transpose, direction: x_to_y}
  - kernel.get: {name: yx, kind: transpose, direction: y_to_x}
  - kernel.get: {name: xz, kind: transpose, direction: x_to_z}
  - kernel.get: {name: zx, kind: transpose, direction: z_to_x}
  - check: {of: kernel_cache, entries: 3, hits: 1, misses: 3}
  - check: {of: xy, refs: 2}
  - kernel.release: xy
  - kernel.release: xz
  - check: {of: kernel_cache, entries: 3}
  - kernel.cleanup
  - check: {of: kernel_cache, entries: 2}
---
name: An unpack cache keyed without its element size
description: >
  Unpack ignores direction, tile and padding, and it is tempting to drop the element size too. A
  caller with 8-byte elements would then get the 4-byte kernel, which moves only half of the data.
steps:
  - kernel.get: {name: narrow, kind: unpack, element_size: 4, key_omit: [element_size]}
  - kernel.get: {name: wide, kind: unpack, element_size: 8, key_omit: [element_size]}
    expect: key-collision
  - kernel.get: {name: wide, kind: unpack, element_size: 8}
  - kernel.get: {name: again, kind: unpack, element_size: 8, tile: 16, padding: 0}
  - check: {of: wide, refs: 2}
