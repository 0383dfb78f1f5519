"""What a rule finds: a hazard, with evidence of its own type. Its words are made elsewhere."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from workbench.checker.addresses import Mapping
from workbench.checker.blocks import Block, Cause
from workbench.checker.calls import Call, LoadModule, Work
from workbench.checker.capture import Capture, Resolved
from workbench.checker.footprint import Footprint, Id
from workbench.checker.history import Access
from workbench.checker.kinds import PRECEDENCE
from workbench.checker.runs import Runs
from workbench.checker.sites import Site
from workbench.checker.state import State


class Evidence(Struct, frozen=True, eq=False):
    pass


class Released(Evidence, frozen=True):
    subject: Id
    ended: Site | None  # where, unless that was long ago
    footprint: Footprint | None = None  # if it is memory that work touches


class BadBytes(Evidence, frozen=True):
    """Bytes of an access that lie outside its allocation, or have no memory behind them."""

    footprint: Footprint
    runs: Runs


class NoAccess(Evidence, frozen=True):
    reason: str
    footprint: Footprint
    runs: Runs = ()
    mapping: Mapping | None = None  # that lacks the grant


class Overlap(Evidence, frozen=True):
    source: Footprint
    target: Footprint


class BadArgument(Evidence, frozen=True):
    which: str = ""  # where a call has several
    runs: Runs = ()
    mapping: Mapping | None = None


class BadLaunch(Evidence, frozen=True):
    which: str
    load: LoadModule


class AddressInUse(Evidence, frozen=True):
    holder: Id


class InCapture(Evidence, frozen=True):
    reason: str
    capture: Capture | None
    subject: Id = None  # a stream, an event, a node or an allocation


class Race(Evidence, frozen=True):
    earlier: Access
    footprint: Footprint | None = None  # unless the call takes the earlier one's access away
    runs: Runs = ()  # that the two share
    node: Work | None = None  # if both are of one graph, and have come to map the same bytes
    blocks: tuple[Block | None, Block | None] = None, None  # that the two went through
    freed: Site = None  # where the earlier one's was, by the time of the later


class Unwritten(Evidence, frozen=True):
    footprint: Footprint
    runs: Runs
    node: Work | None  # that would have written them, had its graph been launched
    capture: Capture | None


class Stale(Evidence, frozen=True):
    """Bytes of a block that hold nothing which was written to it."""

    footprint: Footprint
    runs: Runs  # the first of them
    size: int
    cause: Cause


class Escaped(Evidence, frozen=True):
    """Work outside an open capture, on a block that the capture allocated."""

    footprint: Footprint


class Suspects(Evidence, frozen=True):
    """The kernels that may have faulted, likeliest first. None of them may have been measured."""

    kernels: list[Work]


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
        insort(rules, (kind, function), key=lambda entry: PRECEDENCE.index(entry[0]))
    return function
