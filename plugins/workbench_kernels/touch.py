"""The `kernel.touch` operation, and the ranges that a kernel declares."""

from typing import TypedDict

from workbench import Buffer, Context, Finding, Size, Span, Stream, operation


class Range(TypedDict, total=False):
    offset: Size
    size: Size
    rows: int
    pitch: Size


class Part(Range, total=False):
    buffer: Buffer


def span(ctx: Context, buffer: Buffer, given: Range) -> Span:
    rows, pitch = given.get("rows", 1), given.get("pitch")
    return ctx.span(buffer, given.get("offset"), given.get("size"), rows=rows, pitch=pitch)


@operation("kernel.touch", one_of=("reads", "writes", "atomics"))
def touch(
    ctx: Context,
    reads: list[Buffer | Part] | None = None,
    writes: list[Buffer | Part] | None = None,
    atomics: list[Buffer | Part] | None = None,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Stand in for any kernel, by declaring only the bytes that it touches.

    The step reads the ranges in `reads`, atomically adds 0 to those in `atomics`, and writes 0x4B
    to those in `writes`. It needs no source code, so the simulator can judge it completely.

    Two atomic accesses do not race with each other. An atomic access can race with a read or a
    write.

    Args:
        reads: Each item is a whole buffer, or a range of one: `{buffer, offset, size, rows,
            pitch}`, as for `fill`.
        writes: Each item is a buffer or a range, as in `reads`.
        atomics: Each item is a buffer or a range, as in `reads`.
    """
    given = [[_spelled_out(part) for part in parts or ()] for parts in (writes, atomics, reads)]
    queue = ctx.where(stream, device, *(part["buffer"] for parts in given for part in parts))
    written, updated, read = ([span(ctx, p["buffer"], p) for p in parts] for parts in given)
    ctx.data.touch(queue, reads=read, writes=written, atomics=updated)


def _spelled_out(part: Buffer | Part) -> Part:
    if isinstance(part, Buffer):
        return {"buffer": part}
    if "buffer" not in part:
        raise Finding("invalid-argument", "a range names its buffer, as in {buffer: a, size: 64}")
    return part
