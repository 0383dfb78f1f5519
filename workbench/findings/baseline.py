"""The findings of an earlier run, and which of them a later run has too."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.base.text import listed

STATES = ("new", "remaining", "unjudged", "fixed")


@dataclass(eq=False)
class Failure:
    keys: Sequence[Hashable]  # one for each set of lines that it arose at
    title: str
    times: int
    fix: str = ""


class Change(NamedTuple):
    state: str
    before: Failure | None
    after: Failure | None
    because: str = ""  # why it is unjudged, or new though it was there before

    @property
    def failure(self) -> Failure:
        latest = self.after or self.before
        assert latest
        return latest


class Baseline:
    def __init__(
        self, failures: Iterable[Failure], unjudged: Iterable[str] = (), *, by_lines: bool = False
    ) -> None:
        self.by_lines = by_lines  # its keys are line numbers
        self._unjudged = set(unjudged)
        self._unmet = dict.fromkeys(failures)
        self._by_key: dict[Hashable, list[Failure]] = defaultdict(list)
        for failure in self._unmet:
            for key in failure.keys:
                self._by_key[key].append(failure)

    def take(self, key: Hashable) -> Failure | None:
        """Lines that read alike have one key. It covers only as many as there were before."""
        if not (earlier := self._by_key.get(key)):
            return None
        self._unmet.pop(failure := earlier.pop(0), None)
        return failure

    def doubt(self, unjudged: Iterable[str]) -> str:
        if self.by_lines:
            return "a report of an earlier release is matched only by line numbers"
        more = [reason for reason in unjudged if reason not in self._unjudged]
        return f"more is unjudged now: {listed(more)}" if more else ""

    def gone(self, doubt: Callable[[Failure], str]) -> list[Change]:
        """A failure is fixed only if there is no `doubt` that it was looked for."""
        doubts = ((each, doubt(each)) for each in self._unmet)
        return [Change("unjudged" if why else "fixed", each, None, why) for each, why in doubts]

    def changes(self, later: Iterable[Failure], doubt: Callable[[Failure], str]) -> list[Change]:
        found = []
        for each in later:
            earlier = list(map(self.take, each.keys))
            before = next(filter(None, earlier), None)
            because = "it now arises at a further line" if before and not all(earlier) else ""
            found.append(Change("remaining" if all(earlier) else "new", before, each, because))
        return sorted([*found, *self.gone(doubt)], key=lambda change: STATES.index(change.state))


def tally(changes: Iterable[Change]) -> str:
    counts = Counter(change.state for change in changes)
    return ", ".join(
        f"{counts[each]} {each}" for each in STATES if counts[each] or each != "unjudged"
    )
