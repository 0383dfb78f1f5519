"""The one way in to the rules."""

from collections.abc import Iterable, Iterator
from functools import cache

from workbench.checker.calls import Call
from workbench.checker.graph_launch import LaunchGraph
from workbench.checker.hazards import RULES, WORK_RULES, Evidence, Hazard, Kinds, WorkRule
from workbench.checker.kinds import KINDS
from workbench.checker.rules.races import every_race  # importing the package declares all rules
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


class Checker:
    def __init__(self, most_ended: int = 4096, kinds: Kinds | None = None) -> None:
        """A hazard says where its object was released if that is one of the last `most_ended`.

        With `kinds`, which must hold stream-race, it looks for no others.
        """
        self.state = State(most_ended, contents=kinds is None or "uninitialized" in kinds)
        self._kinds = kinds
        self._correct: Work | None = None  # work that was just found to have no hazard
        self._touched: Resolved = []  # and what it touches

    def judge(self, call: Call, kinds: Kinds | None = None) -> Hazard | None:
        """The call's first hazard in order of precedence, of any kind or of these. No effect."""
        state, kinds = self.state, self._kinds if kinds is None else kinds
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
        if kinds is self._kinds:
            self._correct, self._touched = call, touched
        return None

    def _in_launch(self, launch: LaunchGraph, kinds: Kinds | None) -> Iterator[Hazard]:
        """The launch's own hazards, and each node's first, whose call is that node."""
        state = self.state
        for kind, rule in RULES[LaunchGraph]:
            if (evidence := rule(state, launch)) and (kinds is None or kind in kinds):
                yield Hazard(kind, launch, evidence)
        for work, touched in launch.rehearse(state):
            for kind, work_rule in WORK_RULES if kinds is None else _work_rules(kinds):
                if evidence := work_rule(state, work, touched):
                    yield Hazard(kind, work, evidence)
                    break

    def races(self, work: Work) -> list[Evidence]:
        """All that the work would race with, where `judge` names only the first."""
        return every_race(self.state, work, self.state.resolve(work.footprints))

    def commit(self, call: Call) -> None:
        """The call was made, correct or not."""
        if call is self._correct:
            self._correct.apply(self.state, self._touched)
        else:
            call.apply(self.state)
        self._correct = None

    def check(self, calls: Iterable[Call]) -> Iterator[Hazard]:
        """The hazards of a program that went on after each of them."""
        for call in calls:
            if hazard := self.judge(call):
                yield hazard
            self.commit(call)


@cache
def _work_rules(kinds: Kinds) -> list[tuple[str, WorkRule]]:
    return [entry for entry in WORK_RULES if entry[0] in kinds]
