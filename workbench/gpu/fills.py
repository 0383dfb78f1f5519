"""The ways to repeat a pattern over a range, and to copy one range to another."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from workbench.backends.protocol import CopyEngine, Operand, Run
from workbench.gpu.core import Core
from workbench.model.findings import Finding
from workbench.model.memory import Span
from workbench.model.resources import Stream
from workbench.model.work import CARRY, WRITE, Work

FillEngine = Literal["driver", "kernel", "copy", "cpu", "dma"]

_PINNED_BLOCK = 8 << 20
_SPARSE = 16 << 20


def in_turn(runs: Sequence[Run]) -> Run:
    return runs[0] if len(runs) == 1 else lambda: [run() for run in runs]


def seams(*spans: Span) -> list[tuple[int, int]]:
    """The range in parts, cut at each mapping if any of it resides on the host.

    The CUDA driver crashes on one copy across a device stripe and a host stripe, and refuses one
    memset across two host stripes that the host may access.
    """
    cuts = {0, spans[0].size}
    for span in spans:
        if any(p.mapping.handle.location == "host" for p in span._pieces if p.mapping):
            cuts.update(piece.offset - span.offset for piece in span._pieces)
    ordered = sorted(cuts)
    return list(zip(ordered, ordered[1:], strict=False))  # noqa: RUF007


def check_engine_index(core: Core, index: int | None, device: int) -> None:
    if index is None:
        return
    engines = core.backend.devices[device].copy_engines
    if not engines:
        raise Finding("unsupported", "only an AMD GPU lets a copy engine be chosen")
    if not 0 <= index < engines:
        message = f"there is no copy engine {index}: device {device} has {engines}"
        raise Finding("invalid-argument", message)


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
    items = []
    for span in spans:
        if engine == "dma":
            holder = core.device((span.buffer.device or 0) if device is None else device)
            items.append(Work(None, ((span, WRITE),), holder, driver_copy=True))
        elif engine == "cpu":
            items.append(Work(None, ((span, WRITE),)))
        else:
            queue = core.where(stream, device, span.buffer)
            check_engine_index(core, index, queue.device)
            items.append(Work(queue, ((span, WRITE),), core.devices[queue.device]))
    core.judge(*items)
    if dry_run:
        return
    for span, item in zip(spans, items, strict=True):
        core.perform(item, _filler(core, span, pattern, engine, item, index), span.size)


def _filler(
    core: Core, span: Span, pattern: bytes, engine: FillEngine, item: Work, index: int | None
) -> Run:
    backend, stream, pointer, width = core.backend, item.stream, span._pointer, len(pattern)
    if not span.size:
        return tuple
    if engine == "dma" and item.executor:
        word = int.from_bytes(pattern * (4 // width), "little")
        # HSA takes only a range within one allocation.
        parts = [(pointer + p.offset - span.offset, p.end - p.start) for p in span._pieces]
        device = item.executor.index
        return in_turn([partial(backend.dma_fill, device, at, word, n // 4) for at, n in parts])
    if engine == "driver" and stream:
        value = int.from_bytes(pattern, "little")
        return in_turn([
            partial(backend.memset, pointer + start, value, width, (end - start) // width, stream)
            for start, end in seams(span)
        ])  # fmt: skip
    if engine == "copy" and stream and not _host_may_only_read(span):
        # Uploads use the copy engines on both vendors; copies within a device are kernels.
        block = min(span.size, max(1, _PINNED_BLOCK // width) * width)
        source = backend.pinned_block(block + width, pattern, stream)
        chosen: CopyEngine = "dma" if index is None else index
        upload = partial(backend.copy, stream=stream, engine=chosen)
        return in_turn([
            partial(upload, pointer + at, source + at % width, min(block, end - at))
            for start, end in seams(span)
            for at in range(start, end, block)
        ])  # fmt: skip
    return backend.fill(pointer, span.size, pattern, stream)


def copy(
    core: Core, source: Span, to: Span, stream: Stream, engine: CopyEngine | Literal["kernel"]
) -> None:
    backend = core.backend
    if isinstance(engine, int):
        check_engine_index(core, engine, stream.device)
    check_apart(core, source, to)
    uses = ((source, CARRY), (to, WRITE))
    item = Work(stream, uses, core.devices[stream.device], engine != "kernel")
    core.judge(item)
    target, origin, kinds = to._pointer, source._pointer, (source.buffer.memory, to.buffer.memory)
    if backend.simulated and source.size >= _SPARSE:
        # Never-written bytes have no value to copy, and moving them would commit real memory.
        parts = [(start, end) for start, end, content in source._content() if content]
    else:
        parts = seams(source, to) if "mapped" in kinds else [(0, to.size)]
    if engine != "kernel" and source.buffer.device is None and _host_may_only_read(to):
        engine = "kernel"
        if kinds[0] == "pageable":
            whole = Operand(origin, np.dtype("uint8"), (source.size,))
            origin = backend.staged(backend.download(whole, None), stream)
    runs = [
        backend.kernel_copy(target + start, origin + start, end - start, stream)
        if engine == "kernel"
        else partial(backend.copy, target + start, origin + start, end - start, stream, engine)
        for start, end in parts
        if end > start
    ]
    if engine != "kernel" and _read_too_soon(source, stream):
        core.catch_up(stream)
    core.perform(item, in_turn(runs), to.size)
    host_to_host = source.buffer.device is None and to.buffer.device is None
    if kinds[1] == "pageable" or host_to_host:
        core.sync_stream(stream)
    elif kinds[0] == "pageable":
        backend.sync_stream(stream)  # the source is free on return; drivers say only that it may be


def _host_may_only_read(to: Span) -> bool:
    """The CUDA driver crashes on a copy from the host into such a mapping, so a kernel does it."""
    return any(p.mapping and p.mapping.grants.get("host") == "r" for p in to._pieces)


def _read_too_soon(source: Span, stream: Stream) -> bool:
    """Whether only the default stream's rule orders a copy after a write to its host source.

    The CUDA driver breaks that rule there: the copy gets the bytes from before the write.
    """
    own_past = (stream._timeline.clock,)
    for memory, start, end, _, mapping in source._pieces:
        on_host = mapping.handle.location == "host" if mapping else source.buffer.device is None
        if on_host and memory and memory.history.unordered(start, end, own_past, writing=False):
            return True
    return False


def host_copy(core: Core, source: Span, to: Span) -> None:
    check_apart(core, source, to)
    item = Work(None, ((source, CARRY), (to, WRITE)))
    core.judge(item)
    written = [(start, end - start) for start, end, content in source._content() if content]
    runs = [
        partial(core.backend.host_copy, to._pointer + at, source._pointer + at, n)
        for at, n in written
    ]
    core.perform(item, in_turn(runs), to.size)


def check_apart(core: Core, source: Span, to: Span) -> None:
    if source.overlaps(to):
        finding = Finding(
            "overlap",
            f"the source {source} and the destination {to} share bytes",
            related=[(span.buffer.line, f"makes {span.buffer.name}") for span in (source, to)],
            hint="go through a separate buffer",
        )
        core.hazard(finding)
