"""What the workbench can find wrong."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.checker.kinds import KINDS

if TYPE_CHECKING:
    from workbench.checker.hazards import Evidence
    from workbench.findings.rules import RuleResult
    from workbench.findings.sites import Site


class Related(NamedTuple):
    """A line of the scenario, and what happened there."""

    line: int
    note: str


class Finding(Exception):
    """Something wrong with a step or a recorded program. An operation raises it to fail its step.

    `related` names other lines as (line, note) pairs, `hint` is the fix, and `log` is text
    to show as it is, such as a compiler's output. `devices` are the GPUs to blame, of several.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        related: Iterable[tuple[int, str]] = (),
        hint: str | None = None,
        log: str | None = None,
        devices: Iterable[int] | None = None,
        evidence: "Evidence | None" = None,
        sites: "Sequence[Site]" = (),
    ) -> None:
        if kind not in KINDS and not sites:
            raise ValueError(f"{kind!r} is not a kind of finding")
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.related = [Related(*site) for site in related if site[0]]
        self.hint = hint
        self.log = log
        self.devices = None if devices is None else sorted(devices)
        self.note = message  # the wording to put under the step's line, after the related ones
        self.detail: dict[str, Any] = {}
        self.evidence = evidence  # if the checker found it
        self.result: RuleResult | None = None  # if a plugin's rule returned one
        # In a recording: its calls in program order, how often it arose, and on which ranks.
        self.sites = sites
        self.count = 0
        self.keys: list[str] = []  # one for each set of lines that it arose at
        self.ranks: set[int] = set()
        # By site, the other lines that take its part in further occurrences.
        self.others: dict[int, set[str]] = defaultdict(set)

    @property
    def rank(self) -> int:
        return KINDS.index(self.kind)


def refuse_returned(result: object, source: str) -> None:
    """What a plugin's function returns is dropped, so a finding in there would pass unseen."""
    for item in result if isinstance(result, list | tuple) else [result]:
        if isinstance(item, BaseException):
            message = f"{source} returned a {type(item).__name__}: {item}"
            raise Finding("plugin-error", message, hint="raise it, in place of returning it")
    if isinstance(result, GeneratorType | CoroutineType):
        hint = "write it with no yield and no async"
        raise Finding("plugin-error", f"{source} returned code that has not run", hint=hint)


class BeyondSimulator(Finding):
    """The simulator cannot go on. This skips the case even where another kind was expected."""

    def __init__(
        self, message: str, *, related: Iterable[tuple[int, str]] = (), hint: str | None = None
    ) -> None:
        super().__init__("unsupported", message, related=related, hint=hint)
