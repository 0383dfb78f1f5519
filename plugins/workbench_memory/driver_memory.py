"""Pools, managed and registered memory, and allocations that fail."""

from workbench import Buffer, Context, Location, Name, Pool, Released, Size, Stream, operation


@operation("memory.pool.create")
def create_pool(ctx: Context, name: Name, device: int = 0, release_threshold: Size = 0) -> None:
    """Create one of the driver's pools, for `alloc` to take stream-ordered memory from.

    Args:
        release_threshold: When the host waits, the pool gives back free memory down to this.
    """
    ctx.pools.create(name, device, release_threshold)


@operation("memory.pool.trim")
def trim_pool(ctx: Context, pool: Pool, keep: Size = 0) -> None:
    """Give a pool's free memory back. A free that the host has not waited for does not count."""
    ctx.pools.trim(pool, keep)


@operation("memory.pool.destroy")
def destroy_pool(ctx: Context, pool: Released[Pool]) -> None:
    """Destroy a pool. Blocks that are still alive are a `leak`."""
    ctx.pools.destroy(pool)


@operation("memory.prefetch")
def prefetch(
    ctx: Context,
    buffer: Buffer,
    to: Location,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Move managed memory to a device or the host.

    It is work on the stream that reads and writes nothing, so it neither races nor lets the CPU
    touch the memory any sooner. By default it runs on the device that it moves to.
    """
    if device is None and to != "host" and (stream is None or stream.is_default):
        device = to
    ctx.memory.prefetch(buffer, to, ctx.where(stream, device))


@operation("memory.register")
def register(ctx: Context, buffer: Buffer) -> None:
    """Pin a pageable buffer. Kernels can then touch it, and its copies no longer wait.

    `free` and `realloc` unregister it first.
    """
    ctx.memory.set_registered(buffer, registered=True)


@operation("memory.unregister")
def unregister(ctx: Context, buffer: Buffer) -> None:
    """Wait for all devices, and make a registered buffer pageable again."""
    ctx.memory.set_registered(buffer, registered=False)


@operation("memory.fail")
def fail(ctx: Context, after: int = 0, device: Location = 0) -> None:
    """Have the driver refuse one allocation, as `out-of-memory`.

    Plain, stream-ordered and managed allocations count, and so does each handle or stripe. A
    zone's blocks do not, since the driver never hears of them.

    Args:
        after: How many more succeed first.
        device: `host` is for pinned and pageable memory.
    """
    ctx.memory.fail(device, after)
