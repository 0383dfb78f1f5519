"""The `fill` operation, and the rules of its engines."""

from functools import partial
from typing import Literal

from workbench import Buffer, Context, Finding, Formula, Size, Span, Stream, operation

Engine = Literal["driver", "kernel", "copy", "cpu", "dma"]

DEFAULT = b"\x4b"  # as float32, four of them are 13323083.0
_MEMSET_WIDTHS = (1, 2, 4)


@operation("fill")
def fill(
    ctx: Context,
    buffer: list[Buffer],
    value: Formula | None = None,
    pattern: int | list[int] | None = None,
    width: int | None = None,
    offset: Size = 0,
    size: Size | None = None,
    engine: Literal["auto", Engine] = "auto",
    engine_index: int | None = None,
    stream: Stream | None = None,
    device: int | None = None,
    rows: int = 1,
    pitch: Size | None = None,
) -> None:
    """Fill one or more buffers with a value or a byte pattern.

    If the step gives neither a `value` nor a `pattern`, every byte becomes 0x4B. `engine` chooses
    what does the work:

    - `driver` is the driver's memset. It takes patterns of 1, 2 or 4 bytes, at aligned offsets.
    - `kernel` is a kernel. It takes any pattern.
    - `copy` uses only the GPU's copy engines. It takes any pattern.
    - `cpu` is the CPU. It fills only host and managed memory.
    - `dma` is HSA's fill, which only AMD GPUs have. It fills multiples of 4 bytes, belongs to no
      stream, and is complete when the step returns.
    - `auto` uses the CPU for pageable memory, and also for pinned or managed memory if the step
      names no stream or device. Otherwise it uses the driver's memset if the pattern allows that,
      and a kernel if not.

    Args:
        value: The value to give every element.
        pattern: A list of bytes, or an integer that is stored in `width` bytes, little-endian. An
            integer from 1 to 255 needs a `width`, since it could mean one byte or four.
        width: The number of bytes in an integer `pattern`. The default is 4.
        engine_index: The number of the copy engine to use with `engine: copy`. Only AMD GPUs allow
            this.
        rows: The number of rows, for a 2-D range. `size` is then the bytes of one row.
        pitch: The bytes from the start of one row to the start of the next. The pattern starts
            again in each row, and the gaps between rows are not touched.
    """
    queued = stream is not None or device is not None
    for each in buffer:
        if engine not in ("cpu", "dma") and (engine != "auto" or each.device is not None):
            ctx.where(stream, device, each)
    if ctx.vendor != "amd" and (engine == "dma" or engine_index is not None):
        feature = "a source-less DMA fill" if engine == "dma" else "a choice of copy engine"
        raise Finding("unsupported", f"only an AMD GPU has {feature}", hint="use engine: copy")
    spans = [ctx.span(each, offset, size, rows=rows, pitch=pitch) for each in buffer]
    if not spans or (value is not None and pattern is not None) or (width and pattern is None):
        raise Finding(
            "invalid-argument", "give one or more buffers, and a value or a pattern and its width"
        )

    fills = []
    for span in spans:
        if value is not None:
            element = span.buffer.dtype.itemsize
            ctx.span(span.buffer, offset, span.size, unit=element, rows=rows, pitch=pitch)
            unit = ctx.data.element(span.buffer, value)
        else:
            unit = DEFAULT if pattern is None else ctx.data.pattern(pattern, width)
        chosen = _automatic(span, unit, queued, engine_index) if engine == "auto" else engine
        fills.append(
            partial(ctx.data.fill, [span], _fitted(ctx, span, unit, chosen), chosen, stream, device)
        )
        _check_use(span, chosen, engine_index, stream)
    for each_fill in fills if len(fills) > 1 else ():
        each_fill(engine_index=engine_index, dry_run=True)
    for each_fill in fills:
        each_fill(engine_index=engine_index)


def _automatic(span: Span, unit: bytes, queued: bool, engine_index: int | None) -> Engine:
    memory = span.buffer.memory
    if engine_index is not None:
        return "copy"
    if memory == "pageable" or (memory in ("pinned", "managed") and not queued):
        return "cpu"
    fits = len(unit) in _MEMSET_WIDTHS and _is_aligned(span, len(unit))
    return "driver" if fits else "kernel"


def _is_aligned(span: Span, width: int) -> bool:
    starts_well = (span.buffer.start + span.offset) % width == 0
    return starts_well and (span.rows == 1 or span.pitch % width == 0)


def _fitted(ctx: Context, span: Span, unit: bytes, engine: Engine) -> bytes:
    """The pattern as the engine takes it."""
    fitted = unit
    if engine in ("driver", "dma") and len(unit) not in _MEMSET_WIDTHS:
        widths = [n for n in reversed(_MEMSET_WIDTHS) if unit == unit[:n] * (len(unit) // n)]
        if not widths:
            message = f"the {engine} engine takes patterns of 1, 2 or 4 bytes, not {len(unit)}"
            raise Finding("unsupported", message, hint="use engine: kernel or copy")
        fitted = unit[: widths[0]]
    if span.size % len(unit):
        message = f"{span} is not a whole number of {len(unit)}-byte patterns"
        ctx.hazard(Finding("misaligned", message, hint="offset and size count bytes"))
    align = {"driver": len(fitted), "dma": 4}.get(engine, 1)
    if span.size % align or not _is_aligned(span, align):
        message = f"the {engine} engine fills whole, aligned {align}-byte words, and {span} is not"
        ctx.hazard(Finding("misaligned", message, hint="engine: kernel takes any range"))
    return fitted


def _check_use(span: Span, engine: Engine, engine_index: int | None, stream: Stream | None) -> None:
    if engine_index is not None and engine != "copy":
        message = f"the {engine} engine takes no engine_index"
        raise Finding("invalid-argument", message, hint="engine: copy can choose a copy engine")
    if engine == "dma" and stream:
        raise Finding("invalid-argument", "a dma fill is outside all streams, so it takes none")
    if engine == "cpu" and span.buffer.device is not None:
        raise Finding(
            "invalid-argument", f"the cpu engine is for host memory, and {span.buffer.name} is not"
        )
