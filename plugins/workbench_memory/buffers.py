"""Making and releasing buffers."""

from typing import Any, Literal

import numpy as np

from workbench import Buffer, Context, Finding, Name, Pool, Released, Size, Stream, operation


@operation("alloc", one_of=("size", "count", "shape"))
def alloc(
    ctx: Context,
    name: Name,
    size: Size | None = None,
    count: int | None = None,
    shape: list[int] | None = None,
    dtype: np.dtype[Any] | None = None,
    memory: Literal["device", "pinned", "pageable", "managed"] = "device",
    device: int = 0,
    stream: Stream | None = None,
    pool: Pool | None = None,
) -> None:
    """Allocate a buffer. Its bytes start out unwritten.

    Give its length as `size` in bytes, as a `count` of elements, or as a `shape`.

    Args:
        dtype: The elements' type, by its NumPy name. `count` and `shape` need a dtype. With `size`,
            the default is `uint8`.
        memory: The kind of memory. `write`, `fill` and `verify` access `managed` memory from the
            CPU, unless they name a stream or a device. Managed memory does not count in a device's
            `used`.
        stream: Allocate in this stream's order, as `cudaMallocAsync` does, and associate the buffer
            with the stream. If the stream is being captured, each launch of the graph allocates the
            buffer again.
        pool: The pool to allocate from. The buffer is then on the pool's device, and the step needs
            a `stream`.
    """
    extent = ctx.memory.extent(size, count, shape, dtype)
    if stream and memory != "device":
        raise Finding("invalid-argument", f"{memory} memory is not allocated in stream order")
    if pool and not stream:
        message = f"pool {pool.name} allocates in stream order"
        raise Finding("invalid-argument", message, hint="name a stream")
    if pool and device not in (0, pool.device):
        raise Finding("wrong-device", f"pool {pool.name} is of device {pool.device}, not {device}")
    ctx.memory.alloc(name, extent, ctx.memory.allocator(memory, device, pool), stream)


@operation("free")
def free(ctx: Context, buffer: Released[Buffer], stream: Stream | None = None) -> None:
    """Free a buffer.

    If the step names a stream, or the buffer is associated with one, the buffer is freed in that
    stream's order. A buffer that was allocated on a stream, and whose association has been cleared,
    is freed on `default`.

    For any other buffer, the host first waits, and the free then counts as a write by the host:

    - for device memory, the host waits for the buffer's device;
    - for pinned memory, managed memory and a buffer from `vmm.alloc`, it waits for all devices;
    - for pageable memory, it waits for nothing.

    A block of a zone only goes back to its zone. That involves no wait and no write.
    """
    ctx.memory.free(buffer, stream)


@operation("view")
def view(
    ctx: Context,
    name: Name,
    of: Buffer,
    offset: Size = 0,
    size: Size | None = None,
    dtype: np.dtype[Any] | None = None,
    shape: list[int] | None = None,
) -> None:
    """Name a range of a buffer, as a program does by keeping a pointer into it.

    The view can be used like a buffer. Using it after its memory has been freed or moved is a
    `use-after-free`.

    Args:
        of: The buffer that the view points into.
    """
    ctx.memory.view(name, ctx.span(of, offset, size), dtype, shape)


@operation("peer.enable")
def peer_enable(ctx: Context, from_: int, to: int) -> None:
    """Let kernels and fills on device `from` access the memory of device `to`.

    The access is one-way. It covers both plain and stream-ordered allocations. The driver's copies
    and `dma` fills do not need it.
    """
    ctx.memory.set_peer(from_, to, enabled=True)


@operation("peer.disable")
def peer_disable(ctx: Context, from_: int, to: int) -> None:
    """Take away the access that `peer.enable` gave.

    If queued work needs that access, and the host has not waited for the work, this step is a
    `stream-race`.
    """
    ctx.memory.set_peer(from_, to, enabled=False)
