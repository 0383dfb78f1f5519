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
        nonblocking: Exempts it from the order of the legacy default stream.
        priority: Lower runs sooner. It orders nothing.
    """
    ctx.streams.create(name, device, nonblocking=nonblocking, priority=priority)


@operation("stream.destroy", not_devices=["reset"])
def destroy(
    ctx: Context, stream: Released[Stream], reset: Literal["all", "buffers", "none"] = "all"
) -> None:
    """Destroy a stream. Its queued work still runs.

    Args:
        reset: `buffers` clears every association with it, and `all` also ends its use as the
            current stream. What is left dangles, as in a careless runtime.
    """
    ctx.streams.destroy(stream)
    for buffer in stream.buffers if reset != "none" else ():
        ctx.memory.associate(buffer, None)
    if reset == "all" and ctx.streams.current(stream.device) is stream:
        ctx.streams.use(ctx.streams.default(stream.device))


@operation("stream.associate")
def associate(ctx: Context, buffer: Buffer, stream: Stream | None) -> None:
    """Set the stream that a buffer is freed and resized on. It orders nothing."""
    ctx.memory.associate(buffer, stream)


@operation("stream.use")
def use(ctx: Context, stream: Stream, device: int | None = None) -> None:
    """Make a stream the one that work on its device runs on when none is named."""
    ctx.streams.use(ctx.where(stream, device))


@operation("stream.sync")
def sync(ctx: Context, stream: Stream | None = None, device: int | None = None) -> None:
    """Wait for a stream, by default the current one.

    Waiting for the default stream covers its device's blocking streams.
    """
    ctx.streams.sync(ctx.where(stream, device))


@operation("stream.wait")
def wait(
    ctx: Context, stream: Stream, event: Event, device: int | None = None, if_recorded: bool = False
) -> None:
    """Make a stream's later work run after the event's latest record.

    Args:
        device: Whose `default` stream is meant.
        if_recorded: An event that was never recorded is then no finding, and orders nothing, as in
            the first turn of a double-buffered loop.
    """
    ctx.streams.wait(ctx.where(stream, device), event, if_recorded=if_recorded)


@operation("stream.query")
def query(
    ctx: Context, stream: Stream | None = None, until_done: bool = False, device: int | None = None
) -> None:
    """Ask whether a stream's work is done. That orders nothing, since the answer may be no.

    Args:
        until_done: Ask until it is yes, which is a wait like `stream.sync`.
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
    """Queue a host function that writes a formula to host or managed memory, in stream order.

    Args:
        device: Whose `default` stream is meant.
    """
    queue = ctx.where(stream, device)
    ctx.data.callback(ctx.span(buffer, offset, size, unit=buffer.dtype.itemsize), value, queue)


@operation("stream.delay")
def delay(ctx: Context, stream: Stream, time: Seconds, device: int | None = None) -> None:
    """Keep a stream busy. The simulator does not sleep.

    Args:
        device: Whose `default` stream is meant.
    """
    ctx.streams.delay(ctx.where(stream, device), time)


@operation("event.create")
def create_event(ctx: Context, name: Name, device: int = 0) -> None:
    """Create an event."""
    ctx.streams.create_event(name, device)


@operation("event.record")
def record(ctx: Context, event: Event, stream: Stream | None = None) -> None:
    """Record an event after a stream's work so far, by default on `default`."""
    ctx.streams.record(event, stream or ctx.streams.default(event.device))


@operation("event.sync")
def sync_event(ctx: Context, event: Event) -> None:
    """Wait for the event's latest record."""
    ctx.streams.sync_event(event)


@operation("event.query")
def query_event(ctx: Context, event: Event, until_done: bool = False) -> None:
    """Ask whether the event's latest record is done. That orders nothing.

    Args:
        until_done: Ask until it is, which is a wait like `event.sync`.
    """
    ctx.streams.query_event(event, until_done=until_done)


@operation("event.destroy")
def destroy_event(ctx: Context, event: Released[Event]) -> None:
    """Destroy an event. Waits that were already queued still hold."""
    ctx.streams.destroy_event(event)


@operation("device.sync")
def sync_device(ctx: Context, device: int = 0) -> None:
    """Wait for all of a device's streams, destroyed ones too."""
    ctx.streams.sync_device(device)


@hookimpl
def workbench_operations() -> list[object]:
    streams = [create, destroy, associate, use, sync, query, wait, delay, callback]
    return [*streams, create_event, record, sync_event, query_event, destroy_event, sync_device]
