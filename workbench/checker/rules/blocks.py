"""Recorded work keeps within blocks that are alive, and reads only what was written to them."""

from collections.abc import Iterator

from msgspec.structs import replace

from workbench.checker.blocks import FRESH, Block
from workbench.checker.calls import Work
from workbench.checker.footprint import ATOMIC, COPY, WRITE, Footprint, Mode
from workbench.checker.hazards import BadBytes, Escaped, Hazard, Race, Released, Stale
from workbench.checker.runs import Runs, extent, size_of, within
from workbench.checker.state import State, Unjudged

_WORD = 4


def every_hazard(state: State, work: Work) -> list[Hazard | Unjudged]:
    """An overrun goes on into other blocks, so it is all that its access is accused of."""
    overruns: list[tuple[Footprint, Hazard | Unjudged]] = []
    others = overruns.copy()
    for part in work.in_blocks:
        block: Block = part.allocation
        if part.mode is Mode.FREE:
            continue
        if block.ended and not (block.in_pool or (block.capture and work.replay)):
            others.append(
                (part, Hazard("use-after-free", work, Released(block, block.ended, part)))
            )
        elif outside := _outside(work, part):
            overruns.append((part, Hazard("out-of-bounds", work, BadBytes(part, outside))))
        elif block.capture in state.objects and not work.replay:
            return [Hazard("capture-violation", work, Escaped(part))]
        elif block.unwritten is not None and part.mode is not WRITE:
            others += ((part, each) for each in _unwritten(work, part))
    if not overruns and not others:
        return []
    others = [each for each in others if all(each[0].label is not p.label for p, _ in overruns)]
    return [Unjudged(p.doubt, work.site) if p.doubt else found for p, found in overruns + others]


def _outside(work: Work, part: Footprint) -> Runs:
    block, runs = part.allocation, part.runs
    start, end = runs[0] if type(runs) is tuple and len(runs) == 1 else extent(runs)
    if block.is_heap:
        return runs
    if start >= 0 and end <= block.size:
        return ()
    size = block.size
    if any(each.mode is ATOMIC and each.allocation is block for each in work.in_blocks):
        size += -size % _WORD  # an atomic of one or two bytes is done on their word
    return within(runs, start, 0) or within(runs, size, end)


def _unwritten(work: Work, part: Footprint) -> Iterator[Hazard | Unjudged]:
    block: Block = part.allocation
    if work.partial or not (work.by_kernel or (part.mode is COPY and block.causes)):
        return
    fresh, missing = block.unwritten is FRESH, block.missing(part.runs)
    if not missing:
        return
    first, size = missing.first_run, missing.size
    if part.mode is COPY and not block.cause(first[0]).overwrite:
        return
    for each in work.in_blocks if work.reads_back is not False else ():
        if each.allocation is block and each.mode is WRITE:
            missing.remove(each.runs)
    some_of_a_tensor = part.mode is Mode.TILE and not (fresh or work.whole_maps)
    if missing and not some_of_a_tensor:
        first, size = missing.first_run, missing.size
        cause = block.cause(first[0])
        kind = "use-after-free" if cause.overwrite else "uninitialized"
        yield Hazard(kind, work, Stale(part, (first,), size, cause))
    elif not work.reads_back:
        yield Unjudged("unwritten", work.site)


def with_blocks(state: State, race: Race, later: Work) -> Race | None:
    """None if a library's poll orders it: that counts only once the earlier block is freed."""
    assert race.footprint
    earlier, frees = race.earlier, not race.footprint.mode.touches

    def polled(by: str) -> bool:
        return by in state.polls and state.polls[by].last.follows(earlier.lane, earlier.tick)

    left, first = size_of(race.runs), None
    for block, runs in _blocks(earlier.in_blocks, earlier.footprint, race.runs):
        if (block.ended or frees) and (
            polled("watchdog") or (block.guarded and polled("allocator"))
        ):
            left -= size_of(runs)
        elif not first:
            first, byte = block, runs[0][0]
    if not first:
        return race if left > 0 else None
    seconds = _blocks(later.in_blocks, race.footprint, ((byte, byte + 1),))
    return replace(race, blocks=(first, next(seconds, (None,))[0]), freed=first.ended)


def _blocks(
    parts: tuple[Footprint, ...], footprint: Footprint, runs: Runs
) -> Iterator[tuple[Block, Runs]]:
    """Through which the footprint touches these bytes of its allocation."""
    for part in parts:
        block: Block = part.allocation
        if part.label is not footprint.label or part.mode is Mode.FREE:
            continue
        if (block.holder or block) is footprint.allocation and (
            own := within(runs, block.offset, block.offset + block.size)
        ):
            yield block, own
