"""The `realloc` operation."""

from contextlib import ExitStack
from typing import Literal

from workbench import Buffer, Context, Finding, Size, Stream, operation, size_text


@operation("realloc", one_of=("size", "count"))
def realloc(
    ctx: Context,
    buffer: Buffer,
    size: Size | None = None,
    count: int | None = None,
    strategy: Literal["copy", "replace", "remap"] = "copy",
    mirror: Buffer | None = None,
    stream: Stream | None = None,
) -> None:
    """Resize a buffer, and optionally a host copy of it.

    If the step names a stream, or the buffer is associated with one, all the work is done in that
    stream's order, and the buffer is associated with that stream afterwards. Otherwise the host
    waits for the device, both before and after.

    If the step is refused, the buffer and its `mirror` stay as they were. The buffer is lost only
    if `strategy: replace` has already freed it, and the driver then fails to allocate the new
    memory.

    Args:
        strategy: `copy` allocates new memory, copies as many bytes as fit, and frees the old
            memory, so the address always changes. `replace` frees the old memory first, and keeps
            no bytes. `remap` is for buffers from `vmm.alloc`. It maps or unmaps memory at the
            buffer's end and copies nothing. It keeps the access rights, and keeps the address while
            the buffer fits in its reserved range.
        mirror: A host buffer to resize to the same number of bytes.
    """
    stream = ctx.memory.stream_of(buffer, stream)
    size = ctx.memory.extent(size, count, None, buffer.dtype).size
    if mirror and (mirror.device is not None or mirror is buffer):
        raise Finding(
            "invalid-argument",
            f"the mirror must be another buffer, on the host, and {mirror.name} is not",
        )
    moves = [_Move(ctx, mirror, size, stream, keep=strategy != "replace")] if mirror else []
    remap = None
    if strategy == "remap":
        remap = ctx.memory.owner(buffer).resize(buffer, size, stream)
    else:
        moves.append(_Move(ctx, buffer, size, stream, keep=strategy == "copy"))
    if stream and buffer.device is not None:
        ctx.memory.check_stream(buffer.name, buffer.device, stream)

    waited = set() if stream else {buffer.device} - {None}
    waited |= {device for move in moves for device in move.waits}
    devices = sorted(device for device in waited if device is not None)
    for move in moves:
        move.check_source(devices)
    for move in moves:
        move.check_target(devices)

    # All that can fail comes before the first change, except for a device `replace`.
    with ExitStack() as undo:
        for move in moves:
            if move.keep or move.buffer.device is None:
                move.allocate()
                undo.callback(move.abandon)
        if remap:
            remap()
        for device in devices:
            ctx.streams.sync_device(device)
        for move in reversed(moves):
            move.finish()
        undo.pop_all()
    if stream:
        ctx.memory.associate(buffer, stream)
    elif buffer.device is not None:
        ctx.streams.sync_device(buffer.device)


class _Move:
    """One buffer's way to new memory."""

    def __init__(
        self, ctx: Context, buffer: Buffer, size: int, stream: Stream | None, *, keep: bool
    ) -> None:
        self.ctx = ctx
        self.buffer = buffer
        self.stream = stream
        self.keep = keep
        self.extent = ctx.memory.extent(size, dtype=buffer.dtype)
        self.allocator = ctx.memory.owner(buffer)
        self.allocator.check_movable(buffer)
        self.waits = () if stream else ctx.memory.waits_for(buffer)
        self.kept = min(size, buffer.size) if keep else 0
        self.queue = stream or ctx.streams.default(buffer.device or 0)
        self.fresh: Buffer | None = None

    def check_source(self, after: list[int]) -> None:
        ctx, buffer = self.ctx, self.buffer
        if self.kept and (self.stream or buffer.device is not None):
            ctx.check(self.queue, copies=ctx.span(buffer, 0, self.kept), after=after)
        if self.allocator.touches_memory:
            ctx.check(self.stream, frees=buffer, after=after)

    def check_target(self, after: list[int]) -> None:
        block = self.allocator.preview(self.extent.size, None if self.keep else self.buffer)
        if block and self.kept:
            target = Buffer(block, self.kept, self.buffer.dtype, self.allocator)
            target.name = f"the new {self.buffer.name}"
            self.ctx.check(self.queue, writes=target, after=after)

    def allocate(self) -> Buffer:
        name = self.buffer.name
        self.fresh = self.ctx.memory.alloc(
            name, self.extent, self.allocator, self.stream, listed=False
        )
        return self.fresh

    def abandon(self) -> None:
        if self.fresh:
            self.allocator.release(self.fresh, self.stream)

    def finish(self) -> None:
        ctx, buffer, fresh = self.ctx, self.buffer, self.fresh
        if fresh and self.kept:
            source, target = ctx.span(buffer, 0, self.kept), ctx.span(fresh, 0, self.kept)
            if self.stream or buffer.device is not None:
                ctx.data.copy(source, target, self.queue)
            else:
                ctx.data.host_copy(source, target)
        ctx.memory.release(buffer, self.stream, verb="moves")
        try:
            ctx.memory.move(buffer, fresh or self.allocate())
        except Finding as failure:
            ctx.memory.end(buffer, f"freed {buffer.name}, and then could not replace it")
            message = (
                f"{failure}. The old memory was already freed, so {buffer.name} is now dead, "
                f"and its {size_text(buffer.size)} are lost"
            )
            related = [*failure.related, (buffer.line, f"makes {buffer.name}")]
            hint = "strategy: copy allocates first, so it loses nothing"
            raise Finding(failure.kind, message, related=related, hint=hint) from None
        self.fresh = None
