"""Copying one range to another, and repeating a pattern over ranges."""

from collections.abc import Sequence
from typing import Literal

from workbench.backends.driver import CopyEngine, Run
from workbench.backends.transfers import Engine, in_turn
from workbench.checker.calls import SyncStream, Work
from workbench.checker.footprint import COPY, WRITE
from workbench.context.core import Core
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Span


def copy(core: Core, source: Span, to: Span, stream: Stream, engine: Engine) -> None:
    if isinstance(engine, int):
        check_engine_index(core, engine, stream)
    footprints = source.footprint(COPY), to.footprint(WRITE)
    work = Work(core.site, stream, footprints, stream.device, engine != "kernel")
    core.queue(work, to.total, core.transfers.copy, to, source, stream, engine)
    from_kind, to_kind = source.region.kind, to.region.kind
    orders = to_kind == "pageable" or (to_kind == "pinned" and from_kind in ("pinned", "pageable"))
    if (orders or from_kind == "pageable") and not stream.capturing:
        wait_after_copy(core, stream, orders=orders)


def wait_after_copy(core: Core, stream: Stream, *, orders: bool) -> None:
    """Pageable memory is done with on return, where drivers say only that it may be."""
    with core.driver.relaxed():
        core.driver.sync_stream(stream)
    if orders:
        core.commit(SyncStream(core.site, stream))


def host_copy(core: Core, source: Span, to: Span) -> None:
    core.queue(_by_cpu(core, source, to), to.size, core.transfers.host_copy, to, source)


def check_apart(core: Core, source: Span, to: Span) -> None:
    core.check(_by_cpu(core, source, to), kinds=("overlap",))


def _by_cpu(core: Core, source: Span, to: Span) -> Work:
    return Work(core.site, None, (source.footprint(COPY), to.footprint(WRITE)))


def check_engine_index(core: Core, index: int, stream: Stream) -> None:
    core.check(SyncStream(core.site, stream), kinds=("capture-violation",))  # the host orders it
    device = stream.device
    engines = core.driver.devices[device].copy_engines
    if not engines:
        raise Finding("unsupported", "only an AMD GPU lets a copy engine be chosen")
    if not 0 <= index < engines:
        message = f"there is no copy engine {index}: device {device} has {engines}"
        raise Finding("invalid-argument", message)


FillEngine = Literal["driver", "kernel", "copy", "cpu", "dma"]


def fill(
    core: Core,
    spans: Sequence[Span],
    pattern: bytes,
    engine: FillEngine,
    stream: Stream | None,
    device: int | None,
    index: int | None,
    dry_run: bool,
) -> None:
    works = []
    for span in spans:
        queue = executor = None
        if engine == "dma":
            executor = core.device((span.buffer.device or 0) if device is None else device).index
        elif engine != "cpu":
            queue = core.where(stream, device, span.buffer)
            executor = queue.device
            if index is not None:
                check_engine_index(core, index, queue)
        works.append(Work(core.site, queue, (span.footprint(WRITE),), executor, engine == "dma"))
    if dry_run or len(works) > 1:
        core.check(*works)
    for work in () if dry_run else works:
        span = work.footprints[0].label
        core.queue(work, span.total, _prepare, core, work, span, pattern, engine, index)


def _prepare(
    core: Core, work: Work, span: Span, pattern: bytes, engine: FillEngine, index: int | None
) -> Run:
    if not span.size:
        return tuple
    if engine == "driver":
        return core.transfers.memset(span, pattern, work.stream)
    if engine == "dma":
        return core.transfers.dma_fill(span, pattern, work.device or 0)
    if engine == "copy":
        chosen: CopyEngine = "dma" if index is None else index
        return core.transfers.fill_by_upload(span, pattern, work.stream, chosen)
    if span.rows == 1 or span.pitch == span.size:
        return core.compute.fill(span.pointer, span.total, pattern, work.stream)
    rows = span.each_row()
    return in_turn([core.compute.fill(row.pointer, row.size, pattern, work.stream) for row in rows])
