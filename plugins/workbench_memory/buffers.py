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
    """Allocate a buffer. It starts unwritten.

    Args:
        dtype: A NumPy name. `count` and `shape` need one; with `size` it is `uint8` if not given.
        memory: `write`, `fill` and `verify` touch `managed` memory by the CPU, unless they name a
            stream or a device. It does not count in a device's `used`.
        stream: Makes the allocation stream-ordered, and associates the buffer with the stream. In
            a capture, each launch of the graph makes it anew.
        pool: The pool to take it from, on that pool's device. It needs a stream.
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
    """Release a buffer.

    It goes in stream order if a stream is named or associated, and a stream-ordered buffer whose
    association was reset goes on `default`. Any other device buffer waits for its device; pinned,
    managed and `vmm.alloc` buffers wait for all devices, and pageable memory waits for nothing.
    Each is then a write by the host. A zone block just goes back to its zone.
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
    """Save a pointer into a buffer. The view dies when its memory is freed or moves."""
    ctx.memory.view(name, ctx.span(of, offset, size), dtype, shape)


@operation("peer.enable")
def peer_enable(ctx: Context, from_: int, to: int) -> None:
    """Let kernels and fills on one device touch another's memory.

    It covers plain and stream-ordered memory, one way. Driver copies and `dma` fills need none.
    """
    ctx.memory.set_peer(from_, to, enabled=True)


@operation("peer.disable")
def peer_disable(ctx: Context, from_: int, to: int) -> None:
    """Take back what `peer.enable` gave.

    That is a `stream-race` with work that needs the access, until the host has waited.
    """
    ctx.memory.set_peer(from_, to, enabled=False)
