"""The accesses to some physical memory that later ones could still race with."""

from collections import deque
from collections.abc import Iterator
from typing import TypeAlias

from msgspec import Struct, field

from workbench.checker.clocks import HOST, Clock, Lane
from workbench.checker.footprint import Footprint, Id
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Runs, extent, shared, within
from workbench.checker.sites import Site


class Access(Struct, frozen=True, eq=False):
    """A footprint of work that was queued. A stream of None is the host."""

    site: Site
    stream: Id
    footprint: Footprint
    runs: Runs  # in the memory whose history this is
    races_as: str
    lane: Lane
    tick: int
    clock: Clock
    in_blocks: tuple[Footprint, ...] = ()  # its work's

    def races(self, clock: Clock, races_as: str) -> bool:
        """With an access to the same bytes."""
        clash = self.races_as != races_as or races_as in ("write", "tile")
        return clash and not clock.follows(self.lane, self.tick)


# Newest first: (access, the older ones, its length, the length at which it is pruned).
_Chain: TypeAlias = "tuple[Access, _Chain | None, int, int]"
_FEW = 4
_MOST_LANES = 16
_MANY_RUNS = 32
_MOST_WHOLE = 64
_MOST_DEFERRED = 4096


# The latest work of some lanes. Whatever follows it all cannot race with what it follows.
_Latest = dict[Lane, int]


class History(Struct, eq=False):
    """For each byte, the last write and the other accesses that it does not follow.

    Order is transitive, so that is enough.
    """

    _writes: RangeMap[Access] = field(default_factory=RangeMap)
    _others: RangeMap[_Chain] = field(default_factory=RangeMap)
    _only_reads: bool = True  # whether that is all the others have ever been
    _whole: tuple[Access, ...] = ()  # those that would be cut into many parts
    _deferred: deque[Access] | None = None  # newer than all the rest
    _latest: _Latest = field(default_factory=dict)  # after all accesses
    _writers: _Latest = field(default_factory=dict)  # after all but the reads
    _until_pruned: int = 0

    def conflict(self, runs: Runs, clock: Clock, races_as: str) -> Access | None:
        """An earlier access that this one would race with."""
        if len(self._latest) == 1 and clock.lane in self._latest:
            return None
        if _precedes(self._writers if races_as == "read" else self._latest, clock):
            return None
        return next(self.races(runs, clock, races_as), (None,))[0]

    def races(self, runs: Runs, clock: Clock, races_as: str) -> Iterator[tuple[Access, Runs]]:
        """All such accesses, with the bytes in common. One access may come in several parts."""
        self._catch_up()
        for other in self._whole:
            if other.races(clock, races_as) and (common := shared(runs, other.runs)):
                yield other, common
        others = self._others.starts and not (races_as == "read" and self._only_reads)
        writes = not _precedes(self._writers, clock)
        for start, end in runs if len(runs) <= _MANY_RUNS else [extent(runs)]:
            for low, high, chain in self._others.within(start, end) if others else ():
                for other in _each(chain):
                    if other.races(clock, races_as) and (common := within(runs, low, high)):
                        yield other, common
            for low, high, other in self._writes.within(start, end) if writes else ():
                if other.races(clock, races_as) and (common := within(runs, low, high)):
                    yield other, common

    def written(self, start: int, end: int) -> list[Access]:
        """The writes to these bytes that are still kept."""
        self._catch_up()
        return [access for _, _, access in self._writes.within(start, end)] + [
            other
            for other in self._whole
            if other.races_as == "write" and within(other.runs, start, end)
        ]

    def add(self, access: Access, correct: bool, defer: bool = False) -> None:
        """Unless it is known to be `correct`, what it races with stays, for later work to meet.

        A correct one can be deferred: mostly the host waits for it before anything looks at it.
        """
        latest = self._latest
        latest[access.lane] = access.tick
        if access.races_as != "read":
            self._writers[access.lane] = access.tick
        if len(latest) > 1:
            self._prune(access.clock)
        if not defer:
            if self._deferred:
                self._catch_up()
            self._enter(access, correct)
        elif (deferred := self._deferred) is None:
            self._deferred = deque((access,))
        else:
            while deferred and deferred[0].tick <= deferred[0].lane.waited:
                deferred.popleft()
            deferred.append(access)
            if len(deferred) > _MOST_DEFERRED:
                self._enter(deferred.popleft(), True)

    def _prune(self, clock: Clock) -> None:
        self._until_pruned -= 1
        if self._until_pruned < 0:
            for latest in (self._latest, self._writers):
                stands_in = latest.get(clock.lane) == clock.tick
                for lane, tick in list(latest.items()):
                    if lane is not clock.lane and (clock if stands_in else HOST).follows(
                        lane, tick
                    ):
                        del latest[lane]
            self._until_pruned = len(self._latest) + len(self._writers) + _FEW

    def _catch_up(self) -> None:
        while self._deferred:
            if (access := self._deferred.popleft()).tick > access.lane.waited:
                self._enter(access, True)

    def _enter(self, access: Access, correct: bool) -> None:
        runs, writes = access.runs, access.races_as == "write"
        many = len(runs) > _MANY_RUNS
        if not many and not writes and len(self._others.starts) > _MANY_RUNS:
            many = self._others.count(*extent(runs)) > _MANY_RUNS
        if many and access.tick:
            self._keep_whole(access)
            return
        for start, end in runs:
            if writes:
                self._overwrite(start, end, access, correct)
            else:
                self._put_beside(start, end, access, replacing=True)

    def _overwrite(self, start: int, end: int, access: Access, correct: bool) -> None:
        raced = [] if correct else self._writes.within(start, end)
        for low, high, chain in () if correct else self._others.within(start, end):
            raced += [(low, high, other) for other in _each(chain)][::-1]
        self._writes.assign(start, end, access)
        if self._others.starts:
            self._others.assign(start, end, None)
        for low, high, other in raced:
            if not access.clock.follows(other.lane, other.tick):
                self._put_beside(low, high, other, replacing=False)

    def _put_beside(self, start: int, end: int, access: Access, *, replacing: bool) -> None:
        """Beside the last write, and perhaps in place of the accesses like it that it follows."""
        self._only_reads &= access.races_as == "read"
        same = self._others.throughout(start, end)
        parts = (
            [(start, end, same)]
            if same or not self._others.starts
            else self._others.cover(start, end)
        )
        pruned: dict[tuple[Access, ...], _Chain] = {}  # equal ones are one, so that parts merge
        for low, high, older in parts:
            chain: _Chain
            if older and replacing and _replaces(access, older[0]):
                older = older[1]
            if not older and len(parts) == 1:
                chain = access, None, 1, _FEW + 1
            elif older and not (
                replacing and (older[2] >= older[3] or len(parts) > older[2] + _FEW)
            ):
                chain = access, older, older[2] + 1, older[3]
            else:
                kept = _pruned(older, access)
                chain = pruned.get(kept) or pruned.setdefault(kept, _chain(kept))
            self._others.assign(low, high, chain)

    def _keep_whole(self, access: Access) -> None:
        kept = [
            older
            for older in self._whole
            if older.tick > older.lane.waited
            and not (_replaces(access, older) and older.runs == access.runs)
        ]
        # Each costs every later access a look, so cutting it up pays once there are enough.
        if len(kept) >= _MOST_WHOLE and len(kept) >= len(kept[0].runs):
            for start, end in (oldest := kept.pop(0)).runs:
                self._put_beside(start, end, oldest, replacing=False)
        self._whole = (*kept, access)


def _precedes(latest: _Latest, clock: Clock) -> bool:
    """False may only mean that there is too much to look at."""
    return len(latest) <= _MOST_LANES and all(map(clock.follows, latest, latest.values()))


def _each(chain: "_Chain | None") -> Iterator[Access]:
    while chain:
        yield chain[0]
        chain = chain[1]


def _chain(newest_first: tuple[Access, ...]) -> _Chain:
    most = 2 * len(newest_first) + _FEW - 1
    chain: _Chain = newest_first[-1], None, 1, most
    for access in newest_first[-2::-1]:
        chain = access, chain, chain[2] + 1, most
    return chain


def _replaces(access: Access, older: Access) -> bool:
    alike = access.races_as == older.races_as or (access.races_as, older.races_as) == (
        "tile",
        "read",
    )
    return alike and access.clock.follows(older.lane, older.tick)


def _pruned(chain: "_Chain | None", access: Access) -> tuple[Access, ...]:
    """The access, and those of the chain that still matter beside it."""
    newest: dict[tuple[Lane, str], Access] = {}
    for older in _each(chain):
        if older.tick <= older.lane.waited or _replaces(access, older):
            continue
        if newest.setdefault(key := (older.lane, older.races_as), older).tick < older.tick:
            newest[key] = older  # one that was kept whole joins the chain late
    return access, *newest.values()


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
