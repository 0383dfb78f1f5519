"""What a rule finds. A hazard is a value, and its words are made elsewhere."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from workbench.model.addresses import Mapping
from workbench.model.calls import Call
from workbench.model.findings import KINDS
from workbench.model.footprint import Footprint, Id, Runs
from workbench.model.history import Access
from workbench.model.sites import Site
from workbench.model.state import State


class Evidence(NamedTuple):
    """Each rule fills in what it has."""

    reason: str = ""  # where a kind has several
    subject: Id = None  # the object at fault
    ended: Site | None = None  # where that was released, unless long ago
    footprint: Footprint | None = None
    runs: Runs = ()  # the bytes at fault
    mapping: Mapping | None = None
    earlier: Access | None = None  # the other side of a race


class Hazard(NamedTuple):
    kind: str
    call: Call
    evidence: Evidence


Rule = Callable[[State, Any], Evidence | None]
R = TypeVar("R", bound=Rule)

RULES: dict[type, list[tuple[str, Rule]]] = defaultdict(list)  # each in order of precedence


def rule(kind: str, *calls: type[Call]) -> Callable[[R], R]:
    """Declare a function that looks for one kind of hazard in these calls."""

    def add(function: R) -> R:
        for call in calls:
            RULES[call].append((kind, function))
            RULES[call].sort(key=lambda entry: KINDS.index(entry[0]))
        return function

    return add
