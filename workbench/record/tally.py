"""The hazards of one process, counted by their stacks."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from workbench.checker.checker import Checker
from workbench.checker.clocks import HOST
from workbench.checker.flags import FLAGS
from workbench.checker.footprint import Footprint, Runs, clipped
from workbench.checker.hazards import Evidence, Hazard
from workbench.checker.work import Work
from workbench.record.sides import ATOMICS, IN_PLACE, Side
from workbench.trace.addresses import Block

FAULT = "kernel-fault"
_OF_MEMORY = ("use-after-free", "out-of-bounds", "overlap", "unmapped")
KINDS = (*_OF_MEMORY, "stream-race", FAULT)
# A race with one of these is too uncertain for a finding. Each has its reason for being unjudged.
_DOUBTFUL = {IN_PLACE: "in place", "constant": "constant"}
_UNMEASURED = ("not patched", "unfinished")


class Example(NamedTuple):
    kind: str
    sides: tuple[tuple[Side, int], ...]  # in program order, each with its bytes
    block: Block  # of the last side
    runs: tuple[tuple[int, int], ...]  # of each side, the one in which the fault begins
    at_fault: int = 0  # bytes


Counts = dict[object, tuple[Example, int]]  # the first of each kind and pair of stacks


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
        self.checker = Checker(most_ended=0, kinds=KINDS)
        self.launches: Counter[int] = Counter()  # by stack
        self.kernels: dict[int, int] = {}  # that each stack launches, or 0 if there are several
        self.unjudged: Counter[tuple[str, int]] = Counter()  # by reason and stack
        self.unwatched: Counter[int] = Counter()  # the CPU's last watched accesses, by stack
        self._all: Counts = {}
        self._recent: Counts = {}

    def launch(self, stack: int, kernel: int) -> None:
        self.launches[stack] += 1
        if self.kernels.setdefault(stack, kernel) != kernel:
            self.kernels[stack] = 0

    @property
    def measured(self) -> int:
        """Launches."""
        return sum(
            max(0, count - sum(self.unjudged[reason, stack] for reason in _UNMEASURED))
            for stack, count in self.launches.items()
        )

    def judge(self, work: Work) -> None:
        if not (hazard := self.checker.judge(work)):
            return
        if hazard.kind != "stream-race":
            self._count_or_doubt(_example(hazard))
        pairs, doubtful = {}, {}
        for race in self.checker.races(work):
            assert race.earlier and race.footprint
            earlier, later = race.earlier.footprint.label, race.footprint.label
            pair = _identity(earlier), _identity(later)
            if reason := _doubt(earlier, later):
                doubtful[pair] = reason
            else:
                pairs[pair] = _race(race), race.earlier.clock
        self.unjudged.update(
            (why, pair[1][0]) for pair, why in doubtful.items() if pair not in pairs
        )
        for example, earlier_clock in pairs.values():
            flags, signals = self.checker.state.flags, not _reads_a_sum(example)
            flags.ask(example, earlier_clock, work.clock or HOST, signals=signals)
        self.settle()

    def judge_memory(self, work: Work) -> bool:
        """Whether its addresses are wrong."""
        if hazard := self.checker.judge(work, _OF_MEMORY):
            self.count(_example(hazard))
        return bool(hazard)

    def settle(self, *, final: bool = False) -> None:
        """Count the races of which it is known by now whether a flag could order them."""
        for example, reason in self.checker.state.flags.answers(final=final):
            self._count_or_doubt(example, reason)

    def _count_or_doubt(self, example: Example, reason: str = "") -> None:
        last = example.sides[-1][0]
        if reason := reason or last.doubt:
            self.unjudged[reason, last.stack] += 1
        else:
            self.count(example)

    def count(self, example: Example) -> None:
        key = example.kind, _identity(example.sides[0][0]), _identity(example.sides[-1][0])
        for counts in (self._all, self._recent):
            first, count = counts.get(key, (example, 0))
            counts[key] = first, count + 1

    def take_recent(self) -> list[tuple[Example, int]]:
        """The hazards since it was last called."""
        self.settle(final=True)
        recent, self._recent = self._recent, {}
        return _in_order(recent)

    def end(self) -> list[tuple[Example, int]]:
        self.settle(final=True)
        return _in_order(self._all)


def _in_order(counts: Counts) -> list[tuple[Example, int]]:
    return sorted(counts.values(), key=lambda each: each[0].sides[-1][0].at)


def _doubt(earlier: Side, later: Side) -> str:
    if earlier.mode in ATOMICS and later.mode in ATOMICS:  # both may be a flag's
        return FLAGS
    uncertain = _DOUBTFUL.get(earlier.mode) or _DOUBTFUL.get(later.mode)
    return uncertain or earlier.doubt or later.doubt


def _reads_a_sum(race: Example) -> bool:
    """Atomics whose result is then read plainly add something up. They are no flag."""
    (earlier, size), (later, _) = race.sides
    return earlier.counts and later.mode == "read" and race.at_fault == size


def _race(race: Evidence) -> Example:
    assert race.earlier and race.footprint
    earlier, later, shared = race.earlier.footprint, race.footprint, race.runs[0]
    runs = (shared, shared)  # through two mappings, their offsets differ
    if earlier.allocation is later.allocation and later.allocation.kind != "mapped":
        runs = _run_at(earlier.runs, shared[0]), _run_at(later.runs, shared[0])
    sides = _side(earlier), _side(later)
    return Example("stream-race", sides, later.allocation, runs, _size(race.runs))


def _example(hazard: Hazard) -> Example:
    footprint = hazard.evidence.footprint
    assert footprint
    block, own = footprint.allocation, footprint.runs
    outside = (*clipped(own, own[0][0], 0), *clipped(own, block.size, own[-1][1]))
    at_fault = hazard.evidence.runs or outside
    sides, runs = [_side(footprint)], [_run_at(own, (at_fault or own)[0][0])]
    if hazard.kind == "use-after-free":
        sides.insert(0, (Side(block.freed_at, "free"), block.size))
        runs.insert(0, (0, block.size))
    return Example(hazard.kind, tuple(sides), block, tuple(runs), _size(at_fault))
