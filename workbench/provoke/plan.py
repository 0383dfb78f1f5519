"""What to do at which stacks, so that a recorded finding happens."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from enum import IntFlag
from functools import cache

from workbench.base.errors import UsageError
from workbench.base.text import listed
from workbench.checker.hazards import Stale
from workbench.findings.finding import Finding
from workbench.findings.sites import block_of
from workbench.findings.verdict import Verdict
from workbench.provoke.stacks import Stacks
from workbench.trace.calls import Origin

KINDS = ("stream-race", "uninitialized", "use-after-free")
_LEAST_HOLD, _LONGEST_HOLD = 0.1, 2.0


class Role(IntFlag):
    """The shim knows the first five, in cuda/shim.h."""

    HOLD = 1
    TIME = 2
    MEASURE = 4
    FILL_NEW = 8
    FILL_FREED = 16
    FIRST = 32
    SECOND = 64


class Occurrences:
    """Of each finding in a recording: all the stacks that it arises at."""

    def __init__(self, verdict: Verdict) -> None:
        self.origins: set[Origin] = set()  # of all calls
        self.roles: dict[Finding, dict[Origin, int]] = defaultdict(lambda: defaultdict(int))
        self.gaps: dict[Finding, float] = defaultdict(lambda: math.inf)  # the least, in seconds
        verdict.listeners.append(self._note)
        verdict.followers.append(
            lambda decoded: self.origins.update(c.site.origin for c in decoded)
        )

    def _note(self, finding: Finding, new: Finding) -> None:
        if new.kind in KINDS and not _obstacle(new):
            first, second = (site.call for site in new.sites)
            for origin, role in (_to_hold if new.kind == "stream-race" else _to_fill)(new):
                self.roles[finding][origin] |= role
            self.gaps[finding] = min(self.gaps[finding], (second.time or 0) - (first.time or 0))


def _to_hold(new: Finding) -> list[tuple[Origin, int]]:
    """A graph is held or timed as a whole, unless it makes both accesses."""
    first, second = (site.call for site in new.sites)
    held, timed = (call if _in_one_launch(new) else call.launch or call for call in (first, second))
    return [
        (first.origin, Role.FIRST | Role.MEASURE),
        (second.origin, Role.SECOND | Role.MEASURE),
        (held.origin, Role.HOLD),
        (timed.origin, Role.TIME),
    ]


def _to_fill(new: Finding) -> list[tuple[Origin, int]]:
    role = Role.FILL_NEW if new.kind == "uninitialized" else Role.FILL_FREED
    (filled, used), block = (site.call for site in new.sites), block_of(new)
    if isinstance(new.evidence, Stale) and new.evidence.cause.overwrite and block:
        filled = block.overwriter_freed or filled  # so that each replay fills them
    return [(filled.origin, role), (used.origin, Role.SECOND)]


def _in_one_launch(new: Finding) -> bool:
    first, second = (site.call.launch for site in new.sites)
    return bool(first and second and first.index == second.index)


def _obstacle(new: Finding) -> str:
    if new.kind not in KINDS or len(new.sites) != 2:
        return f"a finding of the kind {new.kind} is no matter of luck; only {listed(KINDS)} are"
    first, second = (site.call for site in new.sites)
    if new.kind != "stream-race":
        return ""
    if _in_one_launch(new):
        added = any(call.origin.call.startswith("cuGraph") for call in (first, second))
        return "both accesses are nodes of a graph that was not captured from streams" * added
    if first.stream is None:
        return "its first access is the CPU's"
    same = (first.process_index, first.stream) == (second.process_index, second.stream)
    return "both accesses are on one stream, so holding the first back holds the second too" * same


class Plan:
    def __init__(self, finding: Finding, occurrences: Occurrences, hold: float) -> None:
        """With a `hold` of 0, it outlasts the time that the program took to the second call."""
        if not (roles := occurrences.roles.get(finding)):
            raise UsageError(f"cannot provoke this finding: {_obstacle(finding)}")
        self.finding, self.fills = finding, finding.kind != "stream-race"
        gap = max(occurrences.gaps[finding], 0)
        self.hold = hold or round(min(_LEAST_HOLD + 1.5 * gap, _LONGEST_HOLD), 1)
        stacks, by_key = Stacks(occurrences.origins | roles.keys()), defaultdict[Hashable, int](int)
        for origin, role in roles.items():
            by_key[stacks.recorded_key(origin)] |= role
        self.roles: Callable[[Origin], int] = cache(lambda now: by_key.get(stacks.key(now), 0))

    @property
    def on_cpu(self) -> bool:
        return any(site.call.kind == "cpu" for site in self.finding.sites)

    @property
    def is_unwatched(self) -> bool:
        """The CPU can be watched there only by waiting for the GPU, which would end the race."""
        block = block_of(self.finding)
        by_kernel = any(site.call.kind == "kernel" for site in self.finding.sites)
        return self.on_cpu and (by_kernel or bool(block and block.memory == "managed"))
