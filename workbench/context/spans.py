"""Ranges that are known to lie in their buffers, and work on them."""

from collections.abc import Iterable

from workbench.base.text import counted
from workbench.checker.calls import Slice, Work
from workbench.checker.footprint import ATOMIC, READ, WRITE
from workbench.context import explain
from workbench.context.core import Core
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span


def checked_span(core: Core, buffer: Buffer, offset: int, size: int | None, unit: int = 1) -> Span:
    if size is None and not offset and unit == 1:
        return Span(buffer, 0, buffer.size)
    if size is None:
        size = max(buffer.size - offset, 0)
    call = Slice(core.site, buffer, buffer.start, buffer.size, offset, size, unit)
    if hazard := core.checker.judge(call):
        core.hazard(explain.explain(hazard))
    if size < 0:
        raise Finding("invalid-argument", f"a size of {size} is negative")
    return Span(buffer, offset, size)


def pitched_span(
    core: Core,
    buffer: Buffer,
    offset: int,
    size: int | None,
    rows: int,
    pitch: int | None,
    unit: int,
) -> Span:
    if rows > 1 and size is None:
        raise Finding("invalid-argument", "rows need a size: the bytes of one row")
    size = checked_span(core, buffer, offset, size, unit).size
    pitch = size if pitch is None else pitch
    if rows < 1 or pitch < 0:
        raise Finding("invalid-argument", f"there cannot be {rows} rows at a pitch of {pitch}")
    try:
        checked_span(core, buffer, offset + (rows - 1) * pitch, size)
        checked_span(core, buffer, offset + pitch * (rows > 1), size, unit)
    except Finding as finding:
        row = rows if finding.kind == "out-of-bounds" else 2
        finding.message = finding.note = f"row {row} of {rows}: {finding.message}"
        raise
    if pitch < size:
        message = f"rows of {size} bytes at a pitch of {pitch} would overlap"
        raise Finding("invalid-argument", message, hint="the pitch counts bytes, from row to row")
    return Span(buffer, offset, size, rows if size else 1, pitch)


def element_span(core: Core, buffer: Buffer, index: int) -> Span:
    width = buffer.dtype.itemsize
    offset = (index + buffer.count * (index < 0)) * width
    if core.checker.judge(Slice(core.site, buffer, buffer.start, buffer.size, offset, width)):
        finding = Finding(
            "out-of-bounds",
            f"{buffer.name} has {counted(buffer.count, 'element')}, so no index {index}",
            related=[explain.made(buffer)],
            hint="indices count from 0, and -1 is the last",
        )
        core.hazard(finding)
    return checked_span(core, buffer, offset, width, width)


def work_on(
    core: Core,
    stream: Stream | None,
    reads: Iterable[Span],
    writes: Iterable[Span],
    atomics: Iterable[Span] = (),
) -> Work:
    """Work by the stream's device, or by the CPU."""
    footprints = [span.footprint(READ) for span in reads]
    footprints += [span.footprint(ATOMIC) for span in atomics]
    footprints += [span.footprint(WRITE) for span in writes]
    return Work(core.site, stream, tuple(footprints), stream.device if stream else None)


def runs_on_gpu(buffer: Buffer, stream: Stream | None, device: int | None) -> bool:
    """The CPU touches managed memory, unless a stream or a device is named."""
    named = stream is not None or device is not None
    return buffer.device is not None or (named and buffer.memory == "managed")
