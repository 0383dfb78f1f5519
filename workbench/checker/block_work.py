"""What recorded work changes in its blocks."""

from collections.abc import Iterator

from workbench.checker.blocks import FRESH, Block, Cause
from workbench.checker.byte_set import ByteSet
from workbench.checker.calls import Work
from workbench.checker.footprint import COPY, READ, WRITE, Footprint, Mode
from workbench.checker.runs import Runs, shared
from workbench.checker.state import State

_Spoilt = tuple[Block, ByteSet, int, Runs, Cause]  # a block, and the arguments of its `spoil`


def refresh(state: State, work: Work) -> None:
    """A temporary is fresh at each replay, and work that was not measured may have written it."""
    epoch = state.process.epoch
    for part in work.in_blocks:
        block: Block = part.allocation
        if block.temporary and work.replay and block.replay is not work.replay:
            block.renew(state.process.replay_epoch)
            block.replay = work.replay
        if block.epoch != epoch:
            block.unwritten, block.epoch = None, epoch


def apply(state: State, work: Work) -> None:
    parts, carried = work.in_blocks, []
    if work.driver_copy:
        ends = [part for part in parts if part.mode is not Mode.FREE]
        modes = [part.mode for part in ends]
        if modes == [COPY, WRITE] and ends[0].allocation.unwritten is not None:
            carried = list(_carried(*ends))
    elif work.by_kernel:
        carried = list(_converted(parts))
    for part in parts:
        block: Block = part.allocation
        if part.mode is Mode.FREE:
            if block.unwritten is not FRESH:
                block.spoil(ByteSet(part.runs), 0, part.runs, Cause(block, work.site, part))
        elif block.capture in state.objects and not work.replay:
            block.uncheck()  # that is a finding already, and the replays would lack this write
        elif block.unwritten is not None and part.mode is not READ and part.mode is not COPY:
            _write(state, work, part)  # a kernel may store through the tensor map that it loads by
    for target, missing, shift, runs, cause in carried:
        target.spoil(missing, shift, runs, cause)


def _write(state: State, work: Work, part: Footprint) -> None:
    part.allocation.write(part.runs)
    for read in state.process.held_reads:
        ordered = work.clock and work.clock.follows(read.clock.lane, read.clock.tick)
        if read.block is part.allocation and not ordered and shared(read.runs, part.runs):
            read.may_wait = True


def _converted(parts: tuple[Footprint, ...]) -> Iterator[_Spoilt]:
    """Where a kernel that copies puts each byte is not known, so one spoils all that it writes."""
    for source in parts:
        block: Block = source.allocation
        if source.mode is not COPY or block.unwritten is None:
            continue
        missing = block.missing(source.runs)
        if missing and not (cause := block.cause(missing.first_run[0])).overwrite:
            for target in (each for each in parts if each.mode is WRITE):
                yield target.allocation, ByteSet(target.runs), 0, target.runs, cause


def _carried(source: Footprint, target: Footprint) -> Iterator[_Spoilt]:
    block: Block = source.allocation
    for start, to, size in _paired(source.runs, target.runs) if block.missing(source.runs) else ():
        if missing := block.missing(((start, start + size),)):
            cause = block.cause(missing.first_run[0])
            if not cause.overwrite:  # or the copy is a finding itself
                yield target.allocation, missing, to - start, ((to, to + size),), cause


def _paired(some: Runs, others: Runs) -> Iterator[tuple[int, int, int]]:
    """Where each stretch starts in both, and its size."""
    targets, to, to_end = iter(others), 0, 0
    for start, end in some:
        while start < end:
            if to == to_end:
                to, to_end = next(targets, (0, 0))
            if not (size := min(end - start, to_end - to)):
                return
            yield start, to, size
            start, to = start + size, to + size
