"""The hazards of one process, counted by their stacks."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.model.checker import Checker
from workbench.model.footprint import WRITE, Footprint, Id, Runs
from workbench.model.hazards import Evidence, Hazard
from workbench.model.sites import Stack
from workbench.model.work import Work
from workbench.record.sides import ATOMICS, IN_PLACE, Side

KINDS = ("use-after-free", "out-of-bounds", "overlap", "unmapped", "stream-race")
_SIGNALS = frozenset({"atomic store", "system atomic"})
# A race with one of these is too uncertain for a finding. Each has its reason for being unjudged.
_DOUBTFUL = {IN_PLACE: "in place", "constant": "constant"}
_LARGEST_FLAG = 8
_MOST_STREAM_PAIRS = 256


class Example(NamedTuple):
    kind: str
    sides: tuple[tuple[Side, int], ...]  # in program order, each with its bytes
    memory: str
    at_fault: int = 0  # bytes


@dataclass
class Repeats:
    first: Example
    by_streams: Counter[frozenset[Id]] = field(default_factory=Counter)


def _size(runs: Runs) -> int:
    return sum(end - start for start, end in runs)


def _side(footprint: Footprint) -> tuple[Side, int]:
    return footprint.label, _size(footprint.runs)


class Tally:
    def __init__(self) -> None:
        self.checker = Checker(kinds=KINDS)
        self.launches = 0
        self.unjudged: Counter[tuple[str, int]] = Counter()  # by reason and stack
        self._repeats: dict[tuple[str, int, int], Repeats] = {}
        # The streams, or None for the host, that may order their work through flags in memory.
        self._flagged: set[frozenset[Id]] = set()

    def judge(self, work: Work) -> None:
        if any(footprint.label.mode in ATOMICS for footprint in work.footprints):
            self._note_flags(work)
        if not (hazard := self.checker.judge(work)):
            return
        if hazard.kind != "stream-race":
            self._count(_example(hazard), frozenset())
        pairs, doubtful = {}, {}
        for race in self.checker.races(work):
            assert race.earlier and race.footprint
            earlier, later = race.earlier.footprint, race.footprint
            streams = frozenset((race.earlier.stream, work.stream))
            if _sets_flag(earlier, later) or _sets_flag(later, earlier):
                self._flagged.add(streams)
            pair = earlier.label.stack, later.label.stack
            if reason := _DOUBTFUL.get(earlier.label.mode) or _DOUBTFUL.get(later.label.mode):
                doubtful[pair] = reason
            else:
                pairs[pair] = race, streams
        self.unjudged.update((why, pair[1]) for pair, why in doubtful.items() if pair not in pairs)
        for race, streams in pairs.values():
            self._count(_race(race), streams)

    def _note_flags(self, work: Work) -> None:
        """Atomics do not race with each other, so ask what they would race with as writes."""
        flags = [each for each in work.footprints if each.label.mode in ATOMICS]
        for each in flags:
            if each.allocation.kind in ("pinned", "managed") and each.label.mode != "atomic":
                signals = each.label.mode in _SIGNALS  # the CPU can pass that on to any stream
                self._flagged.add(frozenset([work.stream] if signals else [work.stream, None]))
        writes = tuple(Footprint(WRITE, each.allocation, each.runs, each.label) for each in flags)
        for race in self.checker.races(Work(work.site, work.stream, writes, clock=work.clock)):
            assert race.earlier and race.footprint
            modes = {race.earlier.footprint.label.mode, race.footprint.label.mode}
            if modes <= ATOMICS and modes != {"atomic load"}:
                self._flagged.add(frozenset((race.earlier.stream, work.stream)))

    def _count(self, example: Example, streams: frozenset[Id]) -> None:
        key = example.kind, example.sides[0][0].stack, example.sides[-1][0].stack
        counts = self._repeats.setdefault(key, Repeats(example)).by_streams
        counts[
            streams if streams in counts or len(counts) < _MOST_STREAM_PAIRS else frozenset()
        ] += 1

    def end(self) -> list[tuple[Example, int]]:
        """Each hazard with its count. Races that a flag may have ordered become unjudged."""
        found = []
        for repeats in self._repeats.values():
            certain = 0
            for streams, count in repeats.by_streams.items():
                if {streams, *(frozenset([stream]) for stream in streams)} & self._flagged:
                    self.unjudged["flags", repeats.first.sides[-1][0].stack] += count
                else:
                    certain += count
            if certain:
                found.append((repeats.first, certain))
        return found


def _sets_flag(setter: Footprint, poller: Footprint) -> bool:
    """As a small copy does, to stop a kernel that spins."""
    small = setter.label.work != "kernel" and _size(setter.runs) <= _LARGEST_FLAG
    return small and setter.label.mode == "write" and poller.label.mode == "atomic load"


def _race(race: Evidence) -> Example:
    assert race.earlier and race.footprint
    sides = _side(race.earlier.footprint), _side(race.footprint)
    return Example("stream-race", sides, race.footprint.allocation.kind, _size(race.runs))


def _example(hazard: Hazard) -> Example:
    footprint, ended = hazard.evidence.footprint, hazard.evidence.ended
    assert footprint
    block, sides = footprint.allocation, [_side(footprint)]
    if isinstance(ended, Stack):
        sides.insert(0, (Side(ended.number, "free"), block.size))
    beyond = tuple(
        (max(start, block.size), end) for start, end in footprint.runs if end > block.size
    )
    return Example(hazard.kind, tuple(sides), block.kind, _size(hazard.evidence.runs or beyond))
