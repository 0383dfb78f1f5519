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
    """Set each element of a buffer to the value of a formula.

    Device memory is written by a kernel, in stream order. Pinned and pageable memory is written
    immediately by the CPU. So is managed memory, unless the step names a stream or a device.

    Args:
        index: The index of a single element, in place of `offset` and `size`. -1 is the last
            element.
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
    """Copy bytes from one buffer to another.

    The host waits for a copy into pageable memory, and for a copy from host memory to host memory.
    If bytes of the source have never been written, the matching bytes of the destination count as
    unwritten too.

    Args:
        size: The bytes to copy. The default is the rest of `from`.
        engine_index: The number of the copy engine to use. Only AMD GPUs allow this.
        rows: The number of rows, for a 2-D range. `size` is then the bytes of one row.
        from_pitch: The bytes from the start of one row of the source to the start of the next. The
            default is `size`.
        to_pitch: The same for the destination. The gaps between rows are not touched.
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
    """Compare every element of a buffer with a formula or a pattern.

    With no tolerance, the bits must be the same. With `atol` or `rtol`, the difference must be at
    most `atol + rtol * abs(expected)`. A NaN passes only where a NaN is expected.

    Device memory is read in stream order, and the host then waits for that stream. Pinned and
    pageable memory is read immediately by the CPU. So is managed memory, unless the step names a
    stream or a device.

    Args:
        equals: The expected value of each element.
        pattern: A list of bytes, or an integer that is stored in `width` bytes, little-endian.
        width: The number of bytes in an integer `pattern`. The default is 4.
        index: The index of a single element, in place of `offset` and `size`. -1 is the last
            element.
        atol: The absolute tolerance.
        rtol: The relative tolerance.
        wait: If false, the step does not count as a wait by the host, so it cannot hide a race in
            later steps.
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
