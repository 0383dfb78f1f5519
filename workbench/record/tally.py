"""The hazards of one process, counted by their stacks."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.model.checker import Checker
from workbench.model.footprint import WRITE, Footprint, Id, Runs, clipped
from workbench.model.hazards import Evidence, Hazard
from workbench.model.sites import Stack
from workbench.model.work import Work
from workbench.record.addresses import Block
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
    block: Block  # of the last side
    runs: tuple[tuple[int, int], ...]  # of each side, the one in which the fault begins
    at_fault: int = 0  # bytes


@dataclass
class Repeats:
    first: Example
    by_streams: Counter[frozenset[Id]] = field(default_factory=Counter)


def _size(runs: Runs) -> int:
    return sum(end - start for start, end in runs)


def _identity(side: Side) -> tuple[int, int]:
    return side.stack, side.kernel


def _run_at(runs: Runs, byte: int) -> tuple[int, int]:
    return runs[bisect_right(runs, byte, key=lambda run: run[0]) - 1]


def _side(footprint: Footprint) -> tuple[Side, int]:
    return footprint.label, _size(footprint.runs)


class Tally:
    def __init__(self) -> None:
        self.checker = Checker(kinds=KINDS)
        self.launches = 0
        self.unjudged: Counter[tuple[str, int]] = Counter()  # by reason and stack
        self._repeats: dict[object, Repeats] = {}
        self._recent: dict[object, Repeats] = {}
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
            pair = _identity(earlier.label), _identity(later.label)
            if reason := _DOUBTFUL.get(earlier.label.mode) or _DOUBTFUL.get(later.label.mode):
                doubtful[pair] = reason
            else:
                pairs[pair] = race, streams
        self.unjudged.update(
            (why, pair[1][0]) for pair, why in doubtful.items() if pair not in pairs
        )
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
        key = example.kind, _identity(example.sides[0][0]), _identity(example.sides[-1][0])
        for repeats in (self._repeats, self._recent):
            counts = repeats.setdefault(key, Repeats(example)).by_streams
            room = streams in counts or len(counts) < _MOST_STREAM_PAIRS
            counts[streams if room else frozenset()] += 1

    def _by_flags(self, repeats: Repeats) -> int:
        """How many of them a flag may have ordered."""
        return sum(
            count
            for streams, count in repeats.by_streams.items()
            if {streams, *(frozenset([stream]) for stream in streams)} & self._flagged
        )

    def _certain(self, hazards: Iterable[Repeats]) -> list[tuple[Example, int]]:
        counts = ((each.first, each.by_streams.total() - self._by_flags(each)) for each in hazards)
        return [(example, count) for example, count in counts if count]

    def take_recent(self) -> list[tuple[Example, int]]:
        """The hazards since it was last called."""
        recent, self._recent = self._recent, {}
        return self._certain(recent.values())

    def end(self) -> list[tuple[Example, int]]:
        """Each hazard with its count. Races that a flag may have ordered become unjudged."""
        for repeats in self._repeats.values():
            if count := self._by_flags(repeats):
                self.unjudged["flags", repeats.first.sides[-1][0].stack] += count
        return self._certain(self._repeats.values())


def _sets_flag(setter: Footprint, poller: Footprint) -> bool:
    """As a small copy does, to stop a kernel that spins."""
    small = setter.label.work != "kernel" and _size(setter.runs) <= _LARGEST_FLAG
    return small and setter.label.mode == "write" and poller.label.mode == "atomic load"


def _race(race: Evidence) -> Example:
    assert race.earlier and race.footprint
    earlier, later, shared = race.earlier.footprint, race.footprint, race.runs[0]
    runs = (shared, shared)  # through two mappings, their offsets differ
    if earlier.allocation is later.allocation and later.allocation.kind != "mapped":
        runs = _run_at(earlier.runs, shared[0]), _run_at(later.runs, shared[0])
    sides = _side(earlier), _side(later)
    return Example("stream-race", sides, later.allocation, runs, _size(race.runs))


def _example(hazard: Hazard) -> Example:
    footprint, ended = hazard.evidence.footprint, hazard.evidence.ended
    assert footprint
    block = footprint.allocation
    beyond = tuple(clipped(footprint.runs, block.size, footprint.runs[-1][1]))
    at_fault = hazard.evidence.runs or beyond
    sides, runs = [_side(footprint)], [_run_at(footprint.runs, (at_fault or footprint.runs)[0][0])]
    if isinstance(ended, Stack):
        sides.insert(0, (Side(ended.number, "free"), block.size))
        runs.insert(0, (0, block.size))
    return Example(hazard.kind, tuple(sides), block, tuple(runs), _size(at_fault))
