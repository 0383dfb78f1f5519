"""What the finding's calls did in the run that provoked it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.checker import calls
from workbench.checker.footprint import Footprint, Mode
from workbench.checker.runs import shared
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.provoke.plan import Plan, Role
from workbench.record.receiver import Ended, Filled, Released
from workbench.trace.calls import Call

_Which = tuple[int, float | None, int | None]  # a call's process and time, and its node
_WRITES = ("write", "atomic")


class Access(NamedTuple):
    site: Call
    footprints: Sequence[Footprint]


class Trial:
    def __init__(self, plan: Plan) -> None:
        self.verdict, self._plan = Verdict(), plan
        self.firsts: list[Access] = []
        self.seconds: list[Access] = []
        self._slow: list[Call] = []
        self.found: list[tuple[Call, Call]] = []  # by the checker
        self.fills = 0
        self._released: dict[_Which, float] = {}
        self._ended: dict[_Which, float] = {}
        self.verdict.followers.append(self._follow)
        self.verdict.listeners.append(self._note)

    def hear(self, news: Ended | Filled | Released, process: int, epoch: int) -> None:
        if isinstance(news, Filled):
            self.fills += 1
        else:
            times = self._ended if isinstance(news, Ended) else self._released
            times[process, (epoch + news.began) / 1e9, news.node] = (epoch + news.time) / 1e9

    def _follow(self, decoded: Sequence[calls.Call]) -> None:
        for call in decoded:
            site = call.site
            if isinstance(call, calls.Work | calls.Free) and (roles := self._roles(site)):
                made = Access(site, getattr(call, "footprints", ()))
                self.firsts += [made] * bool(roles & Role.FIRST)
                self.seconds += [made] * bool(roles & Role.SECOND)
            if self.firsts and (site.seconds or 0) > self._plan.hold / 2:
                self._slow.append(site)

    def _roles(self, call: Call) -> int:
        """A CPU that waits leaves no trace, so one at an unknown line must not pass for it."""
        on_cpu = self._plan.on_cpu and call.detail == "cpu"
        return Role.SECOND if on_cpu else self._plan.roles(call.origin)

    def _note(self, _: Finding, new: Finding) -> None:
        """Nodes and threads may come in another order than they did in the recording."""
        if new.kind != self._plan.finding.kind:
            return
        pair = new.sites[0].call, new.sites[-1].call
        for first, second in [pair] if self._plan.fills else [pair, pair[::-1]]:
            is_first = self._plan.fills or self._plan.roles(first.origin) & Role.FIRST
            if is_first and self._plan.roles(second.origin) & Role.SECOND:
                self.found.append((first, second))

    @property
    def doubts(self) -> list[str]:
        """Why something that the two calls did may not have been seen."""
        beside = {"cpu unwatched"} if not self._plan.on_cpu else set()
        beside |= {"unwritten", "scratch"} if not self._plan.fills else set()
        roles = Role.FIRST | Role.SECOND
        own = (reason for reason, at in self.verdict.doubted if self._plan.roles(at) & roles)
        return sorted(set(own) - beside)

    def released(self, call: Call) -> float:
        """It began no earlier. If it was not held, this is 0."""
        return _time(self._released, call) or 0

    def blocked(self, first: Call, second: Call) -> Call | None:
        """A call between the two that did not return until the first was released."""
        for call in self._slow:
            began, is_between = call.time or 0, first.index <= call.index <= second.index
            if is_between and began < self.released(first) < began + (call.seconds or 0):
                return call
        return None

    def _is_over(self, call: Call, by: float) -> bool:
        if call.stream is None:
            return call.time is not None and call.time + (call.seconds or 0) < by
        return (_time(self._ended, call) or by) < by

    @property
    def held(self) -> list[Call]:
        return [each.site for each in self.firsts if self.released(each.site)]

    @property
    def is_timed(self) -> bool:
        return all(e.site.stream is None or _time(self._ended, e.site) for e in self.seconds[:1])

    def overtaken(self) -> dict[int, tuple[Call, Call]]:
        """By its index, each held call with a later one that was done with the same bytes first.

        Only the checker knows when two addresses are the same memory, so its pairs count too.
        """
        pairs = (each for each in self.found if not _is_earlier(*each[::-1]))
        found: dict[int, tuple[Call, Call]] = {}
        for first, second in (*pairs, *self._conflicts()):
            if self._is_over(second, self.released(first)):
                found.setdefault(first.index, (first, second))
        return found

    def _conflicts(self) -> Iterator[tuple[Call, Call]]:
        """Each second call, with the calls that were still held when it was made."""
        coming, held = self.firsts[::-1], []
        for second in self.seconds:
            while coming and coming[-1].site.index < second.site.index:
                held.append(coming.pop())
            held = [each for each in held if self.released(each.site) > (second.site.time or 0)]
            for first in held:
                if any(_clash(a, b) for a in first.footprints for b in second.footprints):
                    yield first.site, second.site


def _is_earlier(one: Call, other: Call) -> bool:
    """In the program's own order."""
    same_thread = (one.process_index, one.thread) == (other.process_index, other.thread)
    return same_thread and (one.launch or one).index < (other.launch or other).index


def _time(times: dict[_Which, float], call: Call) -> float | None:
    """A node has one of its own, or else its launch's."""
    made = call.process_index, call.time
    return times.get((*made, call.node)) or times.get((*made, None))


def _clash(one: Footprint, other: Footprint) -> bool:
    modes = {one.mode.races_as, other.mode.races_as}
    if one.allocation is not other.allocation or modes.isdisjoint(_WRITES) or modes == {"atomic"}:
        return False
    guessed = one.doubt or other.doubt or Mode.CONSTANT in (one.mode, other.mode)
    return not guessed and bool(shared(one.runs, other.runs))
