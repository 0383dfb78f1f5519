"""Streams and events, and what remembers them."""

from typing import Literal

from workbench import (
    Buffer,
    Context,
    Event,
    Formula,
    Name,
    Released,
    Seconds,
    Size,
    Stream,
    hookimpl,
    operation,
)


@operation("stream.create")
def create(
    ctx: Context, name: Name, device: int = 0, nonblocking: bool = False, priority: int = 0
) -> None:
    """Create a stream.

    Args:
        nonblocking: If true, the stream does not synchronize with the legacy default stream.
        priority: A lower number is a higher priority. Priorities do not order any work.
    """
    ctx.streams.create(name, device, nonblocking=nonblocking, priority=priority)


@operation("stream.destroy", not_devices=["reset"])
def destroy(
    ctx: Context, stream: Released[Stream], reset: Literal["all", "buffers", "none"] = "all"
) -> None:
    """Destroy a stream. Work that is already queued on it still runs.

    Args:
        reset: Which references to the stream are cleared. `buffers` clears every buffer's
            association with it. `all` does that too, and if the stream was the device's current
            stream, makes `default` current. A reference that is not cleared dangles, as in a
            runtime with that bug, and using it is a `dangling-stream`.
    """
    ctx.streams.destroy(stream)
    for buffer in stream.buffers if reset != "none" else ():
        ctx.memory.associate(buffer, None)
    if reset == "all" and ctx.streams.current(stream.device) is stream:
        ctx.streams.use(ctx.streams.default(stream.device))


@operation("stream.associate")
def associate(ctx: Context, buffer: Buffer, stream: Stream | None) -> None:
    """Set the stream on which a buffer is freed and resized.

    This does not order any work.

    Args:
        stream: The stream, or `null` to clear the association.
    """
    ctx.memory.associate(buffer, stream)


@operation("stream.use")
def use(ctx: Context, stream: Stream, device: int | None = None) -> None:
    """Make a stream its device's current stream, for steps that name no stream.

    Args:
        device: The device whose default stream is meant, if `stream` is `default`.
    """
    ctx.streams.use(ctx.where(stream, device))


@operation("stream.sync")
def sync(ctx: Context, stream: Stream | None = None, device: int | None = None) -> None:
    """Make the host wait for a stream, by default the current stream.

    Waiting for the default stream also waits for the blocking streams of its device.
    """
    ctx.streams.sync(ctx.where(stream, device))


@operation("stream.wait")
def wait(
    ctx: Context, stream: Stream, event: Event, device: int | None = None, if_recorded: bool = False
) -> None:
    """Make a stream's later work run after an event's most recent record.

    Args:
        device: The device whose default stream is meant, if `stream` is `default`.
        if_recorded: If true, waiting for an event that was never recorded does nothing, and is not
            a finding. The first turn of a double-buffered loop often needs this.
    """
    ctx.streams.wait(ctx.where(stream, device), event, if_recorded=if_recorded)


@operation("stream.query")
def query(
    ctx: Context, stream: Stream | None = None, until_done: bool = False, device: int | None = None
) -> None:
    """Ask whether a stream's work is done.

    A single query orders nothing, since the answer may be no.

    Args:
        until_done: If true, keep asking until the work is done. That counts as a wait, like
            `stream.sync`.
    """
    ctx.streams.query(ctx.where(stream, device), until_done=until_done)


@operation("stream.callback")
def callback(
    ctx: Context,
    stream: Stream,
    buffer: Buffer,
    value: Formula,
    offset: Size | None = None,
    size: Size | None = None,
    device: int | None = None,
) -> None:
    """Queue a host function that writes a formula to host or managed memory.

    The function runs in stream order.

    Args:
        device: The device whose default stream is meant, if `stream` is `default`.
    """
    queue = ctx.where(stream, device)
    ctx.data.callback(ctx.span(buffer, offset, size, unit=buffer.dtype.itemsize), value, queue)


@operation("stream.delay")
def delay(ctx: Context, stream: Stream, time: Seconds, device: int | None = None) -> None:
    """Keep a stream busy for some time. On the simulator, this takes no time.

    Args:
        device: The device whose default stream is meant, if `stream` is `default`.
    """
    ctx.streams.delay(ctx.where(stream, device), time)


@operation("event.create")
def create_event(ctx: Context, name: Name, device: int = 0) -> None:
    """Create an event."""
    ctx.streams.create_event(name, device)


@operation("event.record")
def record(ctx: Context, event: Event, stream: Stream | None = None) -> None:
    """Record an event after the work that is queued on a stream.

    Args:
        stream: The default is the `default` stream of the event's device.
    """
    ctx.streams.record(event, stream or ctx.streams.default(event.device))


@operation("event.sync")
def sync_event(ctx: Context, event: Event) -> None:
    """Make the host wait for an event's most recent record."""
    ctx.streams.sync_event(event)


@operation("event.query")
def query_event(ctx: Context, event: Event, until_done: bool = False) -> None:
    """Ask whether the work before an event's most recent record is done.

    A single query orders nothing, since the answer may be no.

    Args:
        until_done: If true, keep asking until the work is done. That counts as a wait, like
            `event.sync`.
    """
    ctx.streams.query_event(event, until_done=until_done)


@operation("event.destroy")
def destroy_event(ctx: Context, event: Released[Event]) -> None:
    """Destroy an event. Waits for it that are already queued still take effect."""
    ctx.streams.destroy_event(event)


@operation("device.sync")
def sync_device(ctx: Context, device: int = 0) -> None:
    """Make the host wait for all of a device's streams, including destroyed ones."""
    ctx.streams.sync_device(device)


@hookimpl
def workbench_operations() -> list[object]:
    streams = [create, destroy, associate, use, sync, query, wait, delay, callback]
    return [*streams, create_event, record, sync_event, query_event, destroy_event, sync_device]
