"""Whether a line's memory keeps rising as the program repeats itself, as docs/memory.md defines."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from workbench import Call, Origin
from workbench_usage.stacks import line_of

LEAST_ROUNDS = 5
_MOST_BUCKETS = 64
_PARTS = 3  # of the rounds after the warm-up, each of which must see a rise


class Amounts(NamedTuple):
    bytes: int
    blocks: int
    kept: int  # unused bytes of the segments that the line made its allocator take
    segments: int


class Progress(NamedTuple):
    """How far the program had come."""

    rounds: int
    visits: int
    firsts: int
    kernels: int
    frees: int
    time: float | None


@dataclass(eq=False, slots=True)
class Loop:
    """A place that the program may come back to: a line, or a call of a model."""

    rounds_by: str
    first: Origin | None = None
    first_is_block: bool = False
    rounds: int = 0
    visits: int = 0  # those rounds before which some other place allocated
    firsts: int = 0  # how often its first stack has allocated


@dataclass(eq=False, slots=True)
class Holder:
    """One line of the user's within one loop, and what it holds."""

    loop: Loop
    call: Call  # its latest allocation
    bytes: int = 0
    blocks: int = 0
    kept: int = 0
    segments: int = 0
    pool_growth: int = 0  # by how much its allocations have made the driver's pools grow
    # Its bytes before the frees that have come since the kernel of this number.
    held: tuple[int, int] = (-1, 0)
    round: int = 0  # of its loop, at the latest sample
    _samples: int = 0
    _width: int = 1  # samples in a bucket. It doubles, so a run of any length takes the same room
    _lows: list[Amounts] = field(default_factory=list)
    _highs: list[Amounts] = field(default_factory=list)
    _starts: list[Progress] = field(default_factory=list)
    _last: tuple[int, int, int, int, int, float | None] = (0, 0, 0, 0, 0, None)

    def sample(self, call: Call, kernels: int, frees: int, in_pools: int) -> None:
        """As a round begins."""
        self.round = self.loop.rounds
        self._last = self._samples, self.loop.visits, self.loop.firsts, kernels, frees, call.time
        now = self.bytes, self.blocks, self.kept + in_pools, self.segments
        if not self._samples % self._width:
            if len(self._lows) == _MOST_BUCKETS:
                self._halve()
            self._lows.append(Amounts(*now))
            self._highs.append(self._lows[-1])
            self._starts.append(Progress(*self._last))
        elif now != self._lows[-1] and now != self._highs[-1]:
            self._lows[-1] = Amounts(*map(min, self._lows[-1], now))
            self._highs[-1] = Amounts(*map(max, self._highs[-1], now))
        self._samples += 1

    def _halve(self) -> None:
        for series, pick in ((self._lows, min), (self._highs, max)):
            pairs = zip(series[::2], series[1::2], strict=True)
            series[:] = [Amounts(*map(pick, *pair)) for pair in pairs]
        self._starts, self._width = self._starts[::2], 2 * self._width

    @property
    def repeats(self) -> bool:
        return self._samples >= LEAST_ROUNDS

    @property
    def history(self) -> list[int]:
        """What it has held as its rounds began."""
        return [each.bytes for each in self._highs]

    def growth(self, kernels: int, peak: int) -> "Growth | None":
        """The process has launched this many kernels in all, and had this much in use."""
        if not self.repeats:
            return None
        warm = max(1, len(self._lows) // 4 - 1)
        used, blocks, kept, segments = (
            _Series(lows, highs, warm)
            for lows, highs in zip(
                zip(*self._lows, strict=True), zip(*self._highs, strict=True), strict=True
            )
        )
        in_use = used.gain * ((blocks.rises and used.rises) or used.rises_steadily)
        is_cached = segments.rises and kept.rises and kept.gain > in_use
        unused = kept.gain * (is_cached and not self._is_timing(kept, peak))
        at_end = self.held[1] if self.held[0] == kernels else self.bytes
        if not in_use + unused or not self._goes_on(kernels, is_held=2 * at_end >= in_use):
            return None
        first, start, last = self._starts[0], self._starts[warm], Progress(*self._last)
        # The gains are from the end of the warm-up to the start of the last bucket.
        samples = self._starts[-1].rounds - start.rounds
        gain, whole, rounds = in_use + unused, self._samples / samples, _rounds(first, last)
        seconds = (self._starts[-1].time or 0) - (start.time or 0)
        return Growth(
            self.call,
            round(min(in_use * whole, used.most + in_use / samples)),
            round(min(unused * whole, kept.most + unused / samples)),
            round(blocks.gain * whole) * bool(in_use),
            rounds,
            gain * whole / rounds,
            gain / seconds if seconds > 0 else None,
        )

    def _is_timing(self, kept: "_Series", peak: int) -> bool:
        """A pinned cache and the driver's pools also grow when the host happens to run ahead."""
        if self.pool_growth:
            return not kept.rises_steadily or 2 * kept.gain < peak
        return not self.call.memory or self.call.memory.kind == "pinned"

    def _goes_on(self, kernels: int, *, is_held: bool) -> bool:
        """A loop that sets the program up is followed by more work than it does itself."""
        first, last = self._starts[0], Progress(*self._last)
        during, after = last.kernels - first.kernels, kernels - last.kernels
        rounds = _rounds(first, last)
        in_one = during / (rounds - 1)
        if after <= in_one + max(in_one, during / 10, min(2, rounds // 4) * bool(during)):
            return True
        has_temporaries = 2 * (last.frees - first.frees) >= rounds
        return is_held and has_temporaries and 2 * (during + in_one) >= kernels


def _rounds(first: Progress, last: Progress) -> int:
    """A line that allocates several times in a row does so in one step of the program's."""
    counts = last.visits - first.visits + 1, last.firsts - first.firsts + 1
    return next((each for each in counts if each >= LEAST_ROUNDS), last.rounds + 1)


class _Series:
    """One amount after the warm-up: the least that it ever is again, and the most so far."""

    def __init__(self, lows: tuple[int, ...], highs: tuple[int, ...], warm: int) -> None:
        floors = list(accumulate(lows[::-1], min))[::-1][warm:]
        ceilings = list(accumulate(highs, max))[warm:]
        self.gain, self.most = floors[-1] - floors[0], ceilings[-1]
        self._steps = [[b > a for a, b in pairwise(each)] for each in (floors, ceilings)]

    @property
    def rises(self) -> bool:
        return all(map(_keeps_rising, self._steps))

    @property
    def rises_steadily(self) -> bool:
        """Sizes that vary set a new record now and then."""
        return self.rises and all(4 * sum(steps) >= 3 * len(steps) for steps in self._steps)


def _keeps_rising(steps: list[bool]) -> bool:
    """In each part, and with no longer a pause at the end than between two rises."""
    rises = [at for at, rose in enumerate(steps) if rose]
    if len({at * _PARTS // len(steps) for at in rises}) < _PARTS:
        return False
    return len(steps) - 1 - rises[-1] <= max(b - a for a, b in pairwise(rises))


class Growth(NamedTuple):
    call: Call
    in_use: int
    kept: int
    blocks: int
    rounds: int
    per_round: float
    per_second: float | None

    @property
    def bytes(self) -> int:
        return self.in_use + self.kept


def by_line(holders: list[Holder], kernels: int, peak: int) -> list[Growth]:
    """Largest first. A line can be in several loops."""
    lines: dict[str, list[Growth]] = {}
    found = list(filter(None, (each.growth(kernels, peak) for each in holders)))
    # A leak at one line leaves fragments in the segments of others.
    least = sum(each.in_use for each in found) / 4
    for growth in (each for each in found if each.in_use or each.kept > least):
        lines.setdefault(line_of(growth.call.origin), []).append(growth)
    return sorted(map(_summed, lines.values()), key=lambda each: -each.bytes)


def _summed(parts: list[Growth]) -> Growth:
    most = max(parts, key=lambda each: each.bytes)
    return most._replace(
        in_use=sum(each.in_use for each in parts),
        kept=sum(each.kept for each in parts),
        blocks=sum(each.blocks for each in parts),
        per_round=sum(each.per_round * each.rounds for each in parts) / most.rounds,
        per_second=most.per_second and sum(each.per_second or 0 for each in parts),
    )
