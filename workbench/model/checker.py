"""The one way in to the rules."""

from collections.abc import Container, Iterable, Iterator

from workbench.model import rules  # noqa: F401 - importing them declares them
from workbench.model.calls import Call
from workbench.model.hazards import RULES, Hazard
from workbench.model.state import State


class Checker:
    def __init__(self) -> None:
        self.state = State()

    def judge(self, call: Call, kinds: Container[str] | None = None) -> Hazard | None:
        """The call's first hazard in order of precedence, of any kind or of these. No effect."""
        state = self.state
        for kind, find in RULES[type(call)]:
            if (kinds is None or kind in kinds) and (evidence := find(state, call)):
                return Hazard(kind, call, evidence)
        if kinds is None:
            state.sound = call
        return None

    def commit(self, call: Call) -> None:
        """The call was made, sound or not."""
        call.apply(self.state)
        self.state.sound = None

    def check(self, calls: Iterable[Call]) -> Iterator[Hazard]:
        """The hazards of a program that went on after each of them."""
        for call in calls:
            if hazard := self.judge(call):
                yield hazard
            self.commit(call)
