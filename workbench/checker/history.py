"""The accesses to some physical memory that later ones could still race with."""

from collections.abc import Iterator
from typing import TypeAlias

from msgspec import Struct, field

from workbench.checker.clocks import Clock, Lane
from workbench.checker.footprint import Footprint, Id, clipped
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Site


class Access(Struct, frozen=True, eq=False):
    """A footprint of work that was queued. A stream of None is the host."""

    site: Site
    stream: Id
    footprint: Footprint
    races_as: str
    lane: Lane
    tick: int
    clock: Clock


# Newest first: (access, the older ones, how many more may join before the chain is pruned).
_Chain: TypeAlias = "tuple[Access, _Chain | None, int]"
_FEW = 4
MANY_RUNS = 32
_MOST_SCATTERED = 64


class History(Struct, eq=False):
    """For each byte, the last write and the other accesses that it does not follow.

    Order is transitive, so that is enough.
    """

    writes: RangeMap[Access] = field(default_factory=RangeMap)
    _others: RangeMap[_Chain] = field(default_factory=RangeMap)
    _only_reads: bool = True  # whether that is all the others have ever been
    # Writes that between them follow all writes, while there are few: it spares a long scan.
    _writers: dict[Lane, int] | None = field(default_factory=dict)
    # Accesses with many runs are kept whole: mostly the host waits for one before any can race.
    _scattered: tuple[Access, ...] = ()

    def conflict(self, start: int, end: int, clock: Clock, races_as: str) -> Access | None:
        """An earlier access that this one would race with."""
        for other in self._scattered:
            clash = races_as == "write" or other.races_as != races_as
            if clash and not clock.follows(other.lane, other.tick):
                for _ in clipped(other.footprint.runs, start, end):
                    return other
        if self._others.starts and not (races_as == "read" and self._only_reads):
            for _, _, chain in self._others.within(start, end):
                for other in _each(chain):
                    clash = races_as == "write" or other.races_as != races_as
                    if clash and not clock.follows(other.lane, other.tick):
                        return other
        if self._writers is not None:
            for lane, tick in self._writers.items():
                if not clock.follows(lane, tick):
                    break
            else:
                return None
        for _, _, other in self.writes.within(start, end):
            if not clock.follows(other.lane, other.tick):
                return other
        return None

    def add_write(self, start: int, end: int, access: Access, clock: Clock, correct: bool) -> None:
        """Unless it is known to be `correct`, what it races with stays, for later work to meet."""
        raced = () if correct else self._unordered(start, end, clock)
        self.writes.assign(start, end, access)
        if self._others.starts:
            self._others.assign(start, end, None)
        for low, high, other in raced:
            self.add(low, high, other, None)
        if (writers := self._writers) is not None:
            writers[access.lane] = access.tick
            if len(writers) > _FEW:
                self._prune_writers(writers, clock)

    def written(self, start: int, end: int) -> list[Access]:
        """The writes to these bytes that are still kept."""
        return [access for _, _, access in self.writes.within(start, end)] + [
            other
            for other in self._scattered
            if other.races_as == "write" and any(clipped(other.footprint.runs, start, end))
        ]

    def unordered(self, start: int, end: int, clock: Clock) -> list[tuple[int, int, Access]]:
        """The accesses to these bytes that the clock does not follow."""
        return self._unordered(start, end, clock) + [
            (low, high, other)
            for other in self._scattered
            if not clock.follows(other.lane, other.tick)
            for low, high in clipped(other.footprint.runs, start, end)
        ]

    def _unordered(self, start: int, end: int, clock: Clock) -> list[tuple[int, int, Access]]:
        found = self.writes.within(start, end)
        for low, high, chain in self._others.within(start, end):
            found += [(low, high, other) for other in _each(chain)][::-1]
        return [part for part in found if not clock.follows(part[2].lane, part[2].tick)]

    def _prune_writers(self, writers: dict[Lane, int], clock: Clock) -> None:
        kept = {lane: tick for lane, tick in writers.items() if not clock.follows(lane, tick)}
        self._writers = kept | {clock.lane: clock.tick} if len(kept) < _FEW else None

    def add(self, start: int, end: int, access: Access, clock: Clock | None) -> None:
        """Add it beside the last write. With its clock, it replaces its like that it follows."""
        self._only_reads &= access.races_as == "read"
        alone: _Chain = (access, None, _FEW)
        same = self._others.throughout(start, end)
        for low, high, older in [(start, end, same)] if same else self._others.cover(start, end):
            if older and clock and _replaces(access, clock, older[0]):
                older = older[1]
            if older and clock and older[2] <= 0:
                older = _pruned(older, access, clock)
            self._others.assign(low, high, (access, older, older[2] - 1) if older else alone)

    def add_scattered(self, access: Access, clock: Clock) -> None:
        """Add all its runs at once. They must count from the start of this memory."""
        kept = [
            older
            for older in self._scattered
            if older.tick > older.lane.waited
            and not (
                _replaces(access, clock, older) and older.footprint.runs == access.footprint.runs
            )
        ]
        if len(kept) >= _MOST_SCATTERED:
            oldest = kept.pop(0)
            for start, end in oldest.footprint.runs:
                self.add(start, end, oldest, None)
        self._scattered = (*kept, access)


def _each(chain: "_Chain | None") -> Iterator[Access]:
    while chain:
        access, chain, _ = chain
        yield access


def _replaces(access: Access, clock: Clock, older: Access) -> bool:
    return access.races_as == older.races_as and clock.follows(older.lane, older.tick)


def _pruned(chain: _Chain, access: Access, clock: Clock) -> "_Chain | None":
    newest: dict[tuple[Lane, str], Access] = {}
    for older in _each(chain):
        if older.tick <= older.lane.waited or _replaces(access, clock, older):
            continue
        if newest.setdefault(key := (older.lane, older.races_as), older).tick < older.tick:
            newest[key] = older  # a scattered access joins the chain late
    kept: _Chain | None = None
    for older in reversed(newest.values()):
        kept = (older, kept, len(newest) + _FEW)
    return kept


class Dependents:
    """The latest work of each lane that needs one device's grant, or its access to a peer."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Lane, bool], Access] = {}

    def add(self, access: Access) -> None:
        latest = self._latest
        while latest and latest[oldest := next(iter(latest))].tick <= oldest[0].waited:
            del latest[oldest]
        latest[access.lane, access.races_as != "read"] = access

    def unfinished(self, *, writers_only: bool = False) -> Access | None:
        """Work that the host has not waited for."""
        for (lane, writing), access in self._latest.items():
            if access.tick > lane.waited and (writing or not writers_only):
                return access
        return None
