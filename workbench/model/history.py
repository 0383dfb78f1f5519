"""The accesses to one physical allocation that later ones could still race with."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from workbench.model.order import Lane, Past, reached
from workbench.model.ranges import RangeMap

if TYPE_CHECKING:
    from workbench.model.resources import Stream


class Access(NamedTuple):
    lane: Lane
    tick: int
    stream: "Stream | None"  # None is the host
    line: int
    step: int
    verb: str
    name: str
    offset: int
    size: int


# Newest first: (access, the older ones, how many more may join before the list is pruned).
_Readers: TypeAlias = "tuple[Access, _Readers | None, int]"
_FEW = 4


def _each(readers: "_Readers | None") -> Iterator[Access]:
    while readers:
        access, readers, _ = readers
        yield access


class History:
    """For each byte, the last write and the reads since. Order is transitive, so that is enough."""

    __slots__ = ("_reads", "_writers", "_writes")

    def __init__(self) -> None:
        self._writes: RangeMap[Access] = RangeMap()
        self._reads: RangeMap[_Readers] = RangeMap()
        # The last write of each lane, while there are few: it spares a scan of many ranges.
        self._writers: dict[Lane, int] | None = {}

    def unordered(self, start: int, end: int, past: Past, *, writing: bool) -> Access | None:
        """An earlier access that conflicts with this one and is not in its past."""
        if writing and self._reads:
            for _, _, readers in self._reads.within(start, end):
                for access in _each(readers):
                    if not reached(past, access.lane, access.tick):
                        return access
        if self._writers is not None:
            for lane, tick in self._writers.items():
                if not reached(past, lane, tick):
                    break
            else:
                return None
        for _, _, access in self._writes.within(start, end):
            if not reached(past, access.lane, access.tick):
                return access
        return None

    def last_write(self, start: int, end: int) -> Access | None:
        writes = (access for _, _, access in self._writes.within(start, end))
        return max(writes, key=lambda access: access.step, default=None)

    def add_write(self, start: int, end: int, access: Access) -> None:
        self._writes.assign(start, end, access)
        self._reads.assign(start, end, None)
        if (writers := self._writers) is not None:
            writers[access.lane] = access.tick
            if len(writers) > _FEW:
                pending = {lane: tick for lane, tick in writers.items() if tick > lane.waited}
                self._writers = pending if len(pending) <= _FEW else None

    def add_read(self, start: int, end: int, access: Access, past: Past) -> None:
        alone: _Readers = (access, None, _FEW)
        for low, high, older in self._reads.cover(start, end):
            if older and reached(past, older[0].lane, older[0].tick):
                older = older[1]
            if older and older[2] == 0:
                older = _pruned(older, past)
            self._reads.assign(low, high, (access, older, older[2] - 1) if older else alone)


class Dependents:
    """The latest work of each lane that needs one device's grant, or its access to a peer."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Lane, bool], Access] = {}

    def add(self, access: Access, *, writing: bool) -> None:
        latest = self._latest
        while latest and latest[oldest := next(iter(latest))].tick <= oldest[0].waited:
            del latest[oldest]
        latest[access.lane, writing] = access

    def unfinished(self, *, writers_only: bool = False) -> Access | None:
        """Work that the host has not waited for."""
        for (lane, writing), access in self._latest.items():
            if access.tick > lane.waited and (writing or not writers_only):
                return access
        return None


def _pruned(readers: _Readers, past: Past) -> "_Readers | None":
    newest: dict[Lane, Access] = {}
    for access in _each(readers):
        if not reached(past, access.lane, access.tick):
            newest.setdefault(access.lane, access)
    kept: _Readers | None = None
    for access in reversed(newest.values()):
        kept = (access, kept, len(newest) + _FEW)
    return kept
