"""What may run after what, through flags in memory.

A store can reach a load of the same bytes unless the load certainly came first. Values are not
known, so that order is only possible: it clears no race, and leaves one undecided. A kernel that
waits is often queued before the kernel that releases it, so a race is not certain until the host
has waited for both accesses, unless no load is under way.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench.checker.addresses import Memory
from workbench.checker.clocks import HOST, Clock, Lane
from workbench.checker.footprint import Coherence, Id
from workbench.checker.runs import Runs, shared

FLAGS = "flags"
# Beyond these, precision goes: a race may then be undecided where it was certain.
_MOST_USES = 64  # of one lane in one memory
_MOST_OPEN = 256


class FlagUse(NamedTuple):
    clock: Clock
    runs: Runs
    coherence: Coherence
    loads: bool
    stores: bool

    def meets(self, other: "FlagUse") -> bool:
        if self.coherence.value + other.coherence.value < Coherence.VOLATILE.value:
            return False
        return bool(shared(self.runs, other.runs))


class _Link(NamedTuple):
    store: Clock
    load: int  # a tick


class _Path(NamedTuple):
    """From one access of a race towards the other."""

    reached: dict[Lane, int]  # the earliest work of each lane that may follow the first
    target: Clock
    silent: Clock | None = None  # work whose own stores are no flags


class _Race(NamedTuple):
    subject: Any
    process: Id
    paths: tuple[_Path, _Path]


class Flags:
    def __init__(self) -> None:
        self._uses: WeakKeyDictionary[Memory, dict[Lane, deque[FlagUse]]] = WeakKeyDictionary()
        # By the lanes of the store and the load, and the reason. Both ticks rise in each list.
        self._links: dict[tuple[Lane, Lane, str], list[_Link]] = defaultdict(list)
        self._loading: dict[Lane, int] = {}  # the latest load of each
        self._polling: dict[Lane, deque[Clock]] = defaultdict(deque)  # loads of host memory
        self._open: deque[_Race] = deque()
        self._decided: list[tuple[Any, str]] = []

    def use(self, memory: Memory, use: FlagUse) -> None:
        clock, lanes = use.clock, self._uses.setdefault(memory, {})
        for lane, earlier in list(lanes.items()):
            while earlier and HOST.follows(lane, earlier[0].clock.tick):
                earlier.popleft()
            if not earlier:
                del lanes[lane]
            elif not clock.follows(lane, earlier[-1].clock.tick):
                self._pair(use, earlier)
        if clock is HOST:
            return
        if use.loads:
            self._loading[clock.lane] = clock.tick
        own = lanes.setdefault(clock.lane, deque())
        own.append(use)
        if len(own) > _MOST_USES:
            _merge_oldest(own)

    def _pair(self, use: FlagUse, earlier: deque[FlagUse]) -> None:
        for other in earlier:
            if not use.clock.follows(other.clock.lane, other.clock.tick) and use.meets(other):
                if other.stores and use.loads:
                    self.link(other.clock, use.clock)
                if use.stores and other.loads:
                    self.link(use.clock, other.clock)

    def poll(self, load: Clock) -> None:
        """The CPU may store to what this work loads, unseen, for as long as the work runs."""
        self._polling[load.lane].append(load)

    def link(self, store: Clock, load: Clock, reason: str = FLAGS) -> None:
        """The second may run after the first. Either can be the host."""
        if store is not HOST and not self._keep(store, load, reason):
            return
        while len(self._open) > _MOST_OPEN:
            self._decided.append((self._open.popleft().subject, reason))
        for _ in range(len(self._open)):
            race = self._open.popleft()
            if why := self._cross(race, store, load, reason):
                self._decided.append((race.subject, why))
            else:
                self._open.append(race)

    def _keep(self, store: Clock, load: Clock, reason: str) -> bool:
        """False if an earlier link says as much."""
        links = self._links[store.lane, load.lane, reason]
        first = end = bisect_left(links, store.tick, key=lambda link: link.store.tick)
        if end < len(links) and links[end].load <= load.tick:
            return False
        end += end < len(links) and links[end].store.tick == store.tick
        while first and links[first - 1].load >= load.tick:
            first -= 1
        links[first:end] = [_Link(store, load.tick)]
        return True

    def _cross(self, race: _Race, store: Clock, load: Clock, reason: str) -> str:
        for path in race.paths:
            reached = any(map(store.follows, path.reached, path.reached.values()))
            if (
                reached
                and store is not path.silent
                and (why := self._follow(path, load.lane, load.tick, reason))
            ):
                return why
        return ""

    def _follow(self, path: _Path, lane: Lane, tick: int, reason: str, *, now: bool = False) -> str:
        """Why the target may follow this work, if it may.

        What the host has waited for precedes the target only if that is being queued `now`.
        """
        todo = [(lane, tick, reason)]
        while todo:
            lane, tick, reason = todo.pop()
            if path.reached.get(lane, tick + 1) <= tick:
                continue
            path.reached[lane], over = tick, HOST.follows(lane, tick)
            if reason and (now or not over) and path.target.follows(lane, tick):
                return reason
            if not over:
                todo += self._loads_after(lane, tick, path.silent)
        return ""

    def _loads_after(
        self, lane: Lane, tick: int, silent: Clock | None
    ) -> Iterator[tuple[Lane, int, str]]:
        for (_, loader, reason), links in self._links.items():
            first = bisect_left(links, True, key=lambda link: link.store.follows(lane, tick))
            first += first < len(links) and links[first].store is silent
            if first < len(links):
                yield loader, links[first].load, reason

    def any_loading(self) -> bool:
        return not all(map(HOST.follows, self._loading, self._loading.values()))

    def ask(self, subject: Any, process: Id, first: Clock, second: Clock, *, signals: bool) -> None:
        """Whether flags may order a race whose second access is being queued.

        Unless it `signals`, the first work sets no flag itself.
        """
        forward, backward = _Path({}, second, None if signals else first), _Path({}, first)
        why = self._follow(forward, first.lane, first.tick, "", now=True)
        why = why or self._follow(backward, second.lane, second.tick, "")
        if why or not self.any_loading():
            self._decided.append((subject, why))
        else:
            self._open.append(_Race(subject, process, (forward, backward)))

    def answers(self) -> list[tuple[Any, str]]:
        """Each subject that is now settled, with the reason if its race is undecided.

        Call it whenever the host has waited.
        """
        self._forget_finished()
        for loads in self._polling.values() if self._open else ():
            self.link(HOST, loads[0])
        while self._open and (not self._loading or _is_over(self._open[0])):
            self._decided.append((self._open.popleft().subject, ""))
        decided, self._decided = self._decided, []
        return decided

    def settle(self, process: Id, reason: str = "") -> list[tuple[Any, str]]:
        """The answers, and all the process's other subjects too: no more stores are expected."""
        decided = self.answers()
        decided += [(race.subject, reason) for race in self._open if race.process is process]
        self._open = deque(race for race in self._open if race.process is not process)
        return decided

    def _forget_finished(self) -> None:
        for lane in [lane for lane, tick in self._loading.items() if tick <= lane.waited]:
            del self._loading[lane]
        for lane, loads in list(self._polling.items()):
            while loads and loads[0].tick <= lane.waited:
                loads.popleft()
            if not loads:
                del self._polling[lane]
        for key, links in list(self._links.items()):
            del links[: bisect_left(links, key[0].waited + 1, key=lambda link: link.store.tick)]
            if not links:
                del self._links[key]


def _is_over(race: _Race) -> bool:
    return all(HOST.follows(path.target.lane, path.target.tick) for path in race.paths)


def _merge_oldest(uses: deque[FlagUse]) -> None:
    """Into one load as early as the first of them, and one store as late as the last."""
    oldest = [uses.popleft() for _ in range(_MOST_USES // 2)]
    span = ((min(use.runs[0][0] for use in oldest), max(use.runs[-1][1] for use in oldest)),)
    coherence = max((use.coherence for use in oldest), key=lambda each: each.value)
    loads, stores = any(use.loads for use in oldest), any(use.stores for use in oldest)
    uses.appendleft(FlagUse(oldest[-1].clock, span, coherence, loads, stores))
    uses.appendleft(FlagUse(oldest[0].clock, span, coherence, loads, False))
