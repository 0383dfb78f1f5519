"""What buffers hold."""

from typing import Literal

from workbench import Buffer, Context, Finding, Formula, Size, Stream, operation


@operation("write")
def write(
    ctx: Context,
    buffer: Buffer,
    value: Formula,
    offset: Size | None = None,
    size: Size | None = None,
    index: int | None = None,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Give each element the value of a formula.

    The write is queued for device memory, and done at once by the CPU for host memory.

    Args:
        index: One element; -1 is the last.
    """
    if buffer.device is not None:
        stream = ctx.where(stream, device, buffer)
    span = ctx.span(buffer, offset, size, index=index, unit=buffer.dtype.itemsize)
    ctx.data.write(span, value, stream, device)


@operation("copy")
def copy(
    ctx: Context,
    from_: Buffer,
    to: Buffer,
    size: Size | None = None,
    from_offset: Size = 0,
    to_offset: Size = 0,
    engine: Literal["driver", "kernel"] = "driver",
    engine_index: int | None = None,
    stream: Stream | None = None,
    device: int | None = None,
    rows: int = 1,
    from_pitch: Size | None = None,
    to_pitch: Size | None = None,
) -> None:
    """Copy bytes. Unwritten bytes stay unwritten in the copy.

    The host waits for a copy into pageable memory, and for one from host to host.

    Args:
        size: By default the rest of `from`. With `rows`, the bytes of one row.
        from_pitch: The bytes from the start of one row to the next; by default `size`, as is
            `to_pitch`. The gaps are not touched.
        engine_index: One of an AMD GPU's copy engines.
    """
    stream = ctx.where(stream, device, to, from_)
    if engine_index is not None and ctx.vendor != "amd":
        raise Finding("unsupported", "only an AMD GPU lets a copy engine be chosen")
    source = ctx.span(from_, from_offset, size, rows=rows, pitch=from_pitch)
    target = ctx.span(to, to_offset, source.size, rows=rows, pitch=to_pitch)
    if engine == "kernel" and engine_index is not None:
        raise Finding(
            "invalid-argument", "a kernel runs on no copy engine, so it takes no engine_index"
        )
    ctx.data.copy(source, target, stream, engine="kernel" if engine == "kernel" else engine_index)


@operation("verify", one_of=("equals", "pattern"), checks=True)
def verify(
    ctx: Context,
    buffer: Buffer,
    equals: Formula | None = None,
    pattern: int | list[int] | None = None,
    width: int | None = None,
    offset: Size | None = None,
    size: Size | None = None,
    index: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    stream: Stream | None = None,
    device: int | None = None,
    wait: bool = True,
) -> None:
    """Check every element.

    With no tolerance the bits must be the same; with one, the difference must be within
    `atol + rtol * abs(expected)`. NaN passes only where NaN is expected. Device memory is read in
    stream order, and the host then waits for that stream. Host memory is read at once.

    Args:
        pattern: A list of bytes, or a little-endian integer of `width` bytes (4 if not given).
        index: One element; -1 is the last.
        wait: If false, later steps do not run after the read, so a wait that they lack still shows.
    """
    if buffer.device is not None:
        stream = ctx.where(stream, device, buffer)
    span = ctx.span(buffer, offset, size, index=index, unit=buffer.dtype.itemsize if equals else 1)
    expected: Formula | bytes
    if pattern is not None and equals is None:
        expected = ctx.data.pattern(pattern, width)
        if span.size % len(expected):
            raise Finding(
                "misaligned", f"{span} is not a whole number of {len(expected)}-byte patterns"
            )
    elif equals is not None and pattern is None and width is None:
        expected = equals
    else:
        raise Finding("invalid-argument", "give either equals, or a pattern and its width")
    ctx.data.verify(span, expected, stream, device, atol=atol, rtol=rtol, wait=wait)
