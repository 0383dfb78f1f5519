"""One item of work: whether it is sound, and what it changes."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from workbench.model import explain, order
from workbench.model.findings import Finding
from workbench.model.history import Access
from workbench.model.memory import Content, Span
from workbench.model.resources import Device, Stream


class Mode(Enum):
    READ = "reads"
    CARRY = "copies"  # a read that does not mind unwritten bytes
    WRITE = "writes"
    # These three race like writes, but need no access and leave the bytes alone.
    ALLOCATE = "allocates"
    FREE = "frees"
    UNMAP = "unmaps"


READ, CARRY, WRITE = Mode.READ, Mode.CARRY, Mode.WRITE
Use = tuple[Span, Mode]


class Work(NamedTuple):
    stream: Stream | None  # None happens at once
    uses: Sequence[Use] = ()
    executor: Device | None = None  # None is the CPU
    driver_copy: bool = False  # reaches any device's plain memory, and pageable memory
    after: Sequence[Device] = ()  # the host waits for these first


def judge(work: Work) -> Finding | None:
    """The first thing wrong with the work, in the findings' order of precedence."""
    stream, uses, executor, _, after = work
    barred = None
    for span, mode in uses:
        region = span.buffer.block._region
        at_home = executor and region.device == executor.index and region.memory
        if not at_home and span.size and mode in (READ, CARRY, WRITE):
            finding = _barred(work, span, mode)
            if finding and finding.kind == "unmapped":
                return finding
            barred = barred or finding
    if barred:
        return barred

    past = stream._timeline.next_past() if stream else ()
    if after:
        past = [*past, *order.past_of(device.order for device in after)]
    for span, mode in uses:
        writing = mode is not READ and mode is not CARRY
        for memory, start, end, _, _ in span._pieces:
            if memory and (other := memory.history.unordered(start, end, past, writing=writing)):
                return explain.race(other, span, _verb(mode), stream)

    for span, mode in uses:
        if mode is READ and (finding := unwritten(span)):
            return finding
    return None


def unwritten(span: Span) -> Finding | None:
    gaps = [(low, high) for low, high, content in span._content() if content is None]
    return explain.unwritten(span, gaps) if gaps else None


def _barred(work: Work, span: Span, mode: Mode) -> Finding | None:
    buffer, executor = span.buffer, work.executor
    if buffer.memory == "mapped":
        for piece in span._pieces:
            if not piece.mapping:
                return explain.unmapped(span, piece)
    if executor is None:
        return None if buffer.device is None else explain.not_host_memory(buffer)
    if buffer.memory == "mapped":
        needed = ("rw",) if mode is WRITE else ("r", "rw")
        for piece in span._pieces:
            if piece.mapping and piece.mapping.grants.get(executor.index) not in needed:
                return explain.no_grant(buffer, piece, executor.index, writing=mode is WRITE)
    elif buffer.memory == "pageable":
        if not (work.driver_copy and work.stream):
            return explain.pageable(buffer, executor.index)
    elif buffer.memory == "device" and not work.driver_copy and buffer.device not in executor.peers:
        return explain.no_peer(buffer, executor.index)
    return None


def commit(work: Work, line: int, step: int, content: Content | None = None) -> None:
    """Record work that was done. Its writes hold `content`, or are as certain as what it read."""
    stream, uses, executor = work.stream, work.uses, work.executor
    lane, tick = stream._timeline.advance() if stream else (order.HOST, 0)
    carried = None
    written = content or Content.WRITTEN
    for span, mode in uses:
        if mode is CARRY:
            carried = span._content()
        elif mode is READ and content is None:
            written = least_certain(span, written)
    for span, mode in uses:
        name = span.buffer.name
        access = Access(lane, tick, stream, line, step, _verb(mode), name, span.offset, span.size)
        for memory, start, end, _, mapping in span._pieces:
            if not memory:
                continue
            if stream and executor and span.size and mode in (READ, CARRY, WRITE):
                if mapping:
                    mapping.dependents[executor.index].add(access, writing=mode is WRITE)
                elif not work.driver_copy and span.buffer.device not in (None, executor.index):
                    executor.dependents[span.buffer.device or 0].add(access, writing=mode is WRITE)
            if mode is not READ and mode is not CARRY:
                memory.history.add_write(start, end, access)
                if mode is WRITE and carried is None:
                    memory.content.assign(start, end, written)
            elif stream and span.buffer.memory != "pageable":  # that is read by the time of return
                memory.history.add_read(start, end, access, (stream._timeline.clock,))
        if mode is WRITE and carried is not None:
            for low, high, run in carried:
                span._mark(run, low, high)


def least_certain(span: Span, worst: Content = Content.WRITTEN) -> Content:
    for _, _, content in span._content():
        if content is Content.UNKNOWN or (content is Content.MODELLED and worst is Content.WRITTEN):
            worst = content
    return worst


def _verb(mode: Mode) -> str:
    return "reads" if mode is CARRY else mode._value_
