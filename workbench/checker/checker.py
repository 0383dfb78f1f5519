"""The one way in to the rules."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import get_args

from workbench.checker import calls, graph_launch, work
from workbench.checker.calls import Call, LaunchGraph, Work
from workbench.checker.capture import Resolved
from workbench.checker.clocks import HOST
from workbench.checker.effects import EFFECTS
from workbench.checker.flags import FLAGS
from workbench.checker.footprint import COPY, READ, Footprint, Id, Mode
from workbench.checker.hazards import RULES, WORK_RULES, Hazard, Kinds, Race, Stale, WorkRule
from workbench.checker.history import Access
from workbench.checker.kinds import KINDS
from workbench.checker.rules import blocks, races  # importing the package declares all rules
from workbench.checker.runs import size_of
from workbench.checker.sites import Site
from workbench.checker.state import HeldRead, Process, State, Unjudged

Source = Callable[[Site, Footprint], Hashable]
_MOST_HELD_READS = 256
_HOST_WAITS = frozenset((*get_args(calls.Sync), calls.EndSync, calls.PassEdge))


class Checker:
    def __init__(self, most_ended: int = 4096, *, recorded: bool = False) -> None:
        """A hazard says where its object was released if that is one of the last `most_ended`."""
        self.state = State(most_ended, recorded=recorded)
        self._correct: Work | None = None  # work that was just found to have no hazard
        self._touched: Resolved = []  # and what it touches

    def judge(self, call: Call, kinds: Kinds | None = None) -> Hazard | None:
        """The call's first hazard in order of precedence, of any kind or of these. No effect."""
        state = self.state
        if type(call) is LaunchGraph:
            found = self._in_launch(call, kinds)
            return min(found, key=lambda hazard: KINDS.index(hazard.kind), default=None)
        if type(call) is not Work:
            for kind, rule in RULES[type(call)]:
                if (evidence := rule(state, call)) and (kinds is None or kind in kinds):
                    return Hazard(kind, call, evidence)
            return None
        if call is self._correct:
            return None
        touched = state.resolve(call.footprints)
        for kind, work_rule in WORK_RULES if kinds is None else _work_rules(kinds):
            if evidence := work_rule(state, call, touched):
                return Hazard(kind, call, evidence)
        if kinds is None:
            self._correct, self._touched = call, touched
        return None

    def _in_launch(self, launch: LaunchGraph, kinds: Kinds | None) -> Iterator[Hazard]:
        """The launch's own hazards, and each node's first, whose call is that node."""
        for kind, rule in RULES[LaunchGraph]:
            if (evidence := rule(self.state, launch)) and (kinds is None or kind in kinds):
                yield Hazard(kind, launch, evidence)
        for node, touched in graph_launch.rehearse(self.state, launch):
            for kind, work_rule in WORK_RULES if kinds is None else _work_rules(kinds):
                if evidence := work_rule(self.state, node, touched):
                    yield Hazard(kind, node, evidence)
                    break

    def commit(self, call: Call) -> None:
        """The call was made, correct or not."""
        if call is self._correct:
            work.apply(self.state, self._correct, self._touched)
        elif effect := EFFECTS.get(type(call)):
            effect(self.state, call)
        self._correct = None

    def check(self, made: Iterable[Call]) -> Iterator[Hazard]:
        """The first hazard of each call, if the program went on after them."""
        for call in made:
            if hazard := self.judge(call):
                yield hazard
            self.commit(call)

    def follow(self, call: Call, source: Source) -> list[Hazard | Unjudged]:
        """Judge and commit a call that a program has made. It returns all that is now certain.

        Of the call's races, those whose accesses have the same two sources count as one. A race
        that a flag may yet order comes later, once the host has waited for the flag's loads.
        """
        state, explained = self.state, False
        found: list[Hazard | Unjudged] = []
        if type(call) is Work:
            if call.unmeasured:  # no rule can judge it, but it orders other work
                if queue := state.streams.get(call.stream):
                    work.start(state, queue, call)
                state.process.epoch += 1
                return [Unjudged("calls only", call.site)]
            call = work.queued(state, call)
            if call.in_blocks and (found := blocks.every_hazard(state, call)):
                explained = any(
                    isinstance(e, Hazard) and type(e.evidence) is not Stale for e in found
                )
                found = [each for each in found if not self._hold(each)]
        elif type(call) is calls.Free and (queue := state.streams.get(call.stream)):
            state.clocks.advance(queue)
        elif type(call) is calls.EndProcess:
            found += _answered(state.flags.settle(state.process, FLAGS * call.unfinished))
            found += _released(state.process, 0)
        if hazard := self.judge(call):
            found += self._every_hazard(hazard, source, explained=explained)
        self.commit(call)
        if hazard or type(call) in _HOST_WAITS:
            found += _answered(state.flags.answers())
        if state.process.held_reads:
            found += _released(state.process, _MOST_HELD_READS)
        if state.unjudged:
            found, state.unjudged = [*state.unjudged, *found], []
        return found

    def settle(self, process: Id) -> list[Hazard | Unjudged]:
        """The hazards of this process that `follow` still holds back."""
        own = self.state.processes[process]
        return [*_answered(self.state.flags.settle(own)), *_released(own, 0)]

    def _hold(self, found: Hazard | Unjudged) -> bool:
        if not isinstance(found, Hazard) or not isinstance(read := found.evidence, Stale):
            return False
        assert isinstance(found.call, Work) and found.call.clock
        if not self.state.flags.any_loading():
            return False
        held = HeldRead(found, read.footprint.allocation, read.runs, found.call.clock)
        self.state.process.held_reads.append(held)
        return True

    def _every_hazard(
        self, first: Hazard, source: Source, *, explained: bool
    ) -> Iterator[Hazard | Unjudged]:
        """A bad address that is `explained` by a block is not reported for its allocation too."""
        state, call = self.state, first.call
        if not isinstance(first.evidence, Race) and not explained:
            doubt = isinstance(call, Work) and call.footprints and call.footprints[0].doubt
            yield Unjudged(doubt, call.site) if doubt else first
        if not (racing := races.as_work(state, call)) or racing.fault:
            return
        certain, doubtful = {}, {}
        every = (
            blocks.with_blocks(state, each, racing) for each in races.every_race(state, racing)
        )
        for race in filter(None, every):
            assert race.footprint
            pair = (
                source(race.earlier.site, race.earlier.footprint),
                source(call.site, race.footprint),
            )
            if reason := _doubt(state, race.earlier, race.footprint):
                doubtful[pair] = Unjudged(reason, call.site, race.footprint)
            else:
                certain[pair] = race
        yield from (each for pair, each in doubtful.items() if pair not in certain)
        queue = state.streams.get(racing.stream)
        for race in certain.values():
            clocks = race.earlier.clock, racing.clock or (queue.last if queue else HOST)
            hazard = Hazard("stream-race", call, race)
            state.flags.ask(hazard, state.process, *clocks, signals=not _reads_a_sum(race))


def _released(process: Process, most: int) -> Iterator[Hazard | Unjudged]:
    """The held reads that the host has waited for, and the oldest of more than these."""
    held = process.held_reads
    while held and (len(held) > most or HOST.follows(held[0].clock.lane, held[0].clock.tick)):
        read = held.popleft()
        yield Unjudged(FLAGS, read.hazard.call.site) if read.may_wait else read.hazard


def _answered(answers: list[tuple[Hazard, str]]) -> list[Hazard | Unjudged]:
    return [
        Unjudged(reason, each.call.site, each.evidence.footprint)
        if reason and isinstance(each.evidence, Race)
        else each
        for each, reason in answers
    ]


def _is_coherent(footprint: Footprint) -> bool:
    return bool(footprint.flag and footprint.flag.coherence.value)


def _doubt(state: State, first: Access, later: Footprint) -> str:
    earlier, records = first.footprint, (event.clock for event in state.shared_events.values())
    if any(clock and clock.follows(first.lane, first.tick) for clock in records):
        return "other process"  # which may have waited for that event, and then said so
    if _is_coherent(earlier) and _is_coherent(later):  # both may be a flag's
        return FLAGS
    if Mode.CONSTANT in (earlier.mode, later.mode):
        return "constant"
    if {earlier.mode.races_as, later.mode.races_as} <= {"read", "tile"}:
        return "in place"
    return earlier.doubt or later.doubt


def _reads_a_sum(race: Race) -> bool:
    """Atomics whose result is then read plainly add something up. They are no flag."""
    earlier, later = race.earlier.footprint, race.footprint
    if not (earlier.flag and earlier.flag.only_atomic and later and later.mode in (READ, COPY)):
        return False
    return size_of(race.runs) == size_of(earlier.runs)


@cache
def _work_rules(kinds: Kinds) -> list[tuple[str, WorkRule]]:
    return [entry for entry in WORK_RULES if entry[0] in kinds]
