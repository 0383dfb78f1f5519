"""Repeating a pattern over ranges."""

from collections.abc import Sequence
from typing import Literal

from workbench.backends.driver import CopyEngine, Run
from workbench.backends.transfers import in_turn
from workbench.gpu.copies import check_engine_index
from workbench.gpu.core import Core
from workbench.model.footprint import WRITE
from workbench.model.work import Work
from workbench.resources.base import Stream
from workbench.resources.memory import Span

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
