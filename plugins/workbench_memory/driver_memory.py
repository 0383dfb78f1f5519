"""Pools, managed and registered memory, and allocations that fail."""

from workbench import Buffer, Context, Location, Name, Pool, Released, Size, Stream, operation


@operation("memory.pool.create")
def create_pool(ctx: Context, name: Name, device: int = 0, release_threshold: Size = 0) -> None:
    """Create a memory pool in the driver, for stream-ordered `alloc` steps.

    Args:
        release_threshold: How many bytes the pool may keep. When the host waits, the pool returns
            free memory to the driver until it holds no more than this.
    """
    ctx.pools.create(name, device, release_threshold)


@operation("memory.pool.trim")
def trim_pool(ctx: Context, pool: Pool, keep: Size = 0) -> None:
    """Return a pool's free memory to the driver.

    Memory counts as free only once the host has waited for its `free`.

    Args:
        keep: The pool keeps at least this many of the bytes that it holds.
    """
    ctx.pools.trim(pool, keep)


@operation("memory.pool.destroy")
def destroy_pool(ctx: Context, pool: Released[Pool]) -> None:
    """Destroy a pool. If one of its buffers has not been freed, that is a `leak`."""
    ctx.pools.destroy(pool)


@operation("memory.prefetch")
def prefetch(
    ctx: Context,
    buffer: Buffer,
    to: Location,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Move managed memory to a device or to the host.

    A prefetch is queued on a stream, but counts as neither a read nor a write. So it races with
    nothing, and the CPU must still wait for earlier work before it touches the memory. By default
    the prefetch runs on the device that the memory moves to.
    """
    if device is None and to != "host" and (stream is None or stream.is_default):
        device = to
    ctx.memory.prefetch(buffer, to, ctx.where(stream, device))


@operation("memory.register")
def register(ctx: Context, buffer: Buffer) -> None:
    """Pin a pageable buffer, as `cudaHostRegister` does.

    Kernels can then access the buffer, and copies treat it as pinned memory, so the host does not
    wait for an upload or a download. `free` and `realloc` unregister the buffer first.
    """
    ctx.memory.set_registered(buffer, registered=True)


@operation("memory.unregister")
def unregister(ctx: Context, buffer: Buffer) -> None:
    """Wait for all devices, and make a registered buffer pageable again."""
    ctx.memory.set_registered(buffer, registered=False)


@operation("memory.fail")
def fail(ctx: Context, after: int = 0, device: Location = 0) -> None:
    """Make a later allocation fail with `out-of-memory`.

    Plain, stream-ordered and managed allocations can fail this way. Each handle from `vmm.create`
    and each stripe of a `vmm.alloc` counts as an allocation too. A zone's blocks do not count,
    since they do not come from the driver.

    Args:
        after: How many allocations succeed before the one that fails.
        device: The device whose allocation fails. Give `host` for pinned and pageable memory.
    """
    ctx.memory.fail(device, after)
