"""Poison in the never-written bytes that work says it will write, so that a skipped byte shows.

Fresh memory is often zero, or holds the right answer from an earlier case. The poison goes on the
work's own stream just before the work, and the checker never hears of it, so it adds no order.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from workbench.backends.transfers import in_turn
from workbench.checker.addresses import all_written, in_allocation
from workbench.checker.calls import Work
from workbench.checker.footprint import WRITE
from workbench.checker.ranges import RangeMap
from workbench.context.core import Core
from workbench.resources.base import Stream
from workbench.resources.memory import Span

# Far from zero in every dtype, so that no sane tolerance passes it.
POISON = b"\xed"


def before_work(core: Core, writes: Sequence[Span], stream: Stream | None) -> None:
    """Call it just before the work is queued or captured. With no stream, the CPU does the work."""
    if not (stream and stream.capturing):
        _fill_untimed(core, unwritten(core, writes), stream)
        return
    capture = core.captures[stream]
    # A graph's own allocation exists only while the graph runs, so its poison must be a node.
    own = [span for span in writes if span.region in capture.allocations]
    if parts := unwritten(core, own, stream):
        with core.driver.relaxed():
            fills = [core.compute.fill(at.start, len(at), POISON, stream) for at in parts]
        core.driver.enqueue(stream, in_turn(fills))
        capture.graph.poisons = True
    if others := [span for span in writes if span not in own]:
        core.when_run(stream, partial(_before_launch, core, others, stream.device))


def _before_launch(core: Core, writes: Sequence[Span], device: int, stream: Stream) -> None:
    if stream.device == device:
        _fill_untimed(core, unwritten(core, writes), stream)
    elif parts := unwritten(core, writes):  # only the capture's device is sure to reach them
        core.drain()
        _fill_untimed(core, parts, core.devices[device].default)
        core.drain()


def _fill_untimed(core: Core, parts: Sequence[range], stream: Stream | None) -> None:
    if not parts:
        return
    with ExitStack() as stack:
        stack.enter_context(core.driver.relaxed())  # another stream may be in a capture
        for meter in core.meters:
            stack.enter_context(meter.leaving_out(stream))
        for at in parts:
            core.compute.fill(at.start, len(at), POISON, stream)()


def unwritten(core: Core, spans: Sequence[Span], captured: Stream | None = None) -> list[range]:
    """The addresses to poison. With a `captured` stream, its graph's nodes count as written."""
    if core.notes.let_through:  # the driver is to meet the mistake as it was made
        return []
    nodes = core.captures[captured].nodes if captured and spans else ()
    earlier = [*core.declared, *(work for work, _ in nodes)]
    return [at for span in spans for at in _gaps(span, earlier)]


def _gaps(span: Span, earlier: Iterable[Work]) -> Iterator[range]:
    if all_written(pieces := span.pieces()):
        return
    region, gaps = span.region, RangeMap[bool]()
    for memory, start, end, mapping in pieces:
        gaps.assign(*in_allocation((memory, start, end, mapping)), True)
        for low, high, _ in memory.content.within(start, end) if memory else ():
            gaps.assign(*in_allocation((memory, low, high, mapping)), None)
    for footprint in (each for work in earlier for each in work.footprints):
        if footprint.mode is WRITE and footprint.allocation is region:
            for start, end in footprint.runs:
                gaps.assign(start, end, None)
    for start, end, _ in gaps.within(0, region.size):
        yield range(region.pointer + start, region.pointer + end)
