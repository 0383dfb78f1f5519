"""Plugins' rules over a recording."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.checker.kinds import PRECEDENCE

if TYPE_CHECKING:
    from workbench.trace.calls import Call

UNJUDGED = "unjudged"
_OPEN = ("out-of-memory",)  # a scenario's kind that the checker never finds in a recording


@dataclass(frozen=True)
class RuleResult:
    """A finding that needs more than text. `related` has (role, call, note) for other lines."""

    message: str
    call: "Call"
    fix: str = ""
    related: Sequence[tuple[str, "Call", str]] = ()


_Function = Callable[["Call"], str | RuleResult | None]


@dataclass(frozen=True)
class Rule:
    kind: str
    function: _Function

    def __call__(self, call: "Call") -> str | RuleResult | None:
        return self.function(call)

    @property
    def hint(self) -> str:
        """The first paragraph of its docstring."""
        text = inspect.getdoc(self.function) if inspect.isroutine(self.function) else None
        return " ".join((text or "").partition("\n\n")[0].split())


def rule(kind: str) -> Callable[[_Function], Rule]:
    """Declare a function that sees every call. Text that it returns is a finding of this kind."""
    if not isinstance(kind, str) or not re.fullmatch(r"[a-z0-9]+([-_.][a-z0-9]+)*", kind):
        raise ValueError('a rule needs a kind in lower case, as in @rule("sync-in-forward")')
    if kind in (*PRECEDENCE, UNJUDGED) and kind not in _OPEN:
        raise ValueError(f"{kind} is a built-in kind of finding: give the rule another")
    return lambda function: Rule(kind, function)
