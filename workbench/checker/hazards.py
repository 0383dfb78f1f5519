"""What a rule finds. A hazard is a value, and its words are made elsewhere."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from workbench.checker.addresses import Mapping
from workbench.checker.calls import Call
from workbench.checker.capture import Capture
from workbench.checker.footprint import Footprint, Id, Runs
from workbench.checker.history import Access
from workbench.checker.kinds import KINDS
from workbench.checker.sites import Site
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


class Evidence(NamedTuple):
    """Each rule fills in what it has."""

    reason: str = ""  # where a kind has several
    subject: Id = None  # the object at fault
    ended: Site | None = None  # where that was released, unless long ago
    footprint: Footprint | None = None
    runs: Runs = ()  # the bytes at fault
    mapping: Mapping | None = None
    earlier: Access | None = None  # the other side of a race
    capture: Capture | None = None


class Hazard(NamedTuple):
    kind: str
    call: Call
    evidence: Evidence


Kinds = tuple[str, ...]
Rule = Callable[[State, Any], Evidence | None]
WorkRule = Callable[[State, Work, Resolved], Evidence | None]  # it gets what the work touches too
R = TypeVar("R", bound=Rule)
W = TypeVar("W", bound=WorkRule)

# Each list is in order of precedence.
RULES: dict[type, list[tuple[str, Rule]]] = defaultdict(list)
WORK_RULES: list[tuple[str, WorkRule]] = []


def rule(kind: str, *calls: type[Call]) -> Callable[[R], R]:
    """Declare a function that looks for one kind of hazard in these calls."""
    return partial(_declare, kind, [RULES[call] for call in calls])


def work_rule(kind: str) -> Callable[[W], W]:
    return partial(_declare, kind, [WORK_RULES])


def _declare(kind: str, lists: list[Any], function: Any) -> Any:
    for rules in lists:
        insort(rules, (kind, function), key=lambda entry: KINDS.index(entry[0]))
    return function
