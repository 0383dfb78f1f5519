"""From records to findings: one for each kind and pair of lines, over all processes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.findings.suppressions import Suppression
from workbench.record.origins import Origin, Site, origin_of
from workbench.record.replay import Replay
from workbench.record.sides import Side
from workbench.record.tally import Example, Tally
from workbench.trace.events import Damaged, End, Events, Record, Sources, Start


@dataclass
class Finding:
    first: Example
    sites: list[Site]
    sources: Sources  # of the process that the first was in
    count: int = 0
    suppression: Suppression | None = None

    @property
    def kind(self) -> str:
        return self.first.kind


@dataclass
class Excused:
    """What is unjudged for one reason, and suppressed."""

    first: Site
    suppression: Suppression
    count: int = 0


@dataclass
class Verdict:
    suppressions: Sequence[Suppression] = ()
    program: list[str] = field(default_factory=list)
    exit: int = 0
    recorded: bool = False  # anything at all
    profiler: bool = False  # one was kept from CUDA
    launches: int = 0
    measured: int = 0  # of those
    tried: bool = False  # to measure any
    findings: dict[object, Finding] = field(default_factory=dict)
    suppressed: dict[object, Finding] = field(default_factory=dict)
    excused: dict[str, Excused] = field(default_factory=dict)  # by reason
    matched: set[Suppression] = field(default_factory=set)
    unjudged: Counter[str] = field(default_factory=Counter)
    first_unjudged: dict[str, Origin] = field(default_factory=dict)

    @property
    def unmatched(self) -> list[Suppression]:
        return [each for each in self.suppressions if not (each in self.matched or each.default)]

    @property
    def blind(self) -> bool:
        """Kernels ran, and none could be measured."""
        return self.tried and not self.measured

    def add_process(self, tally: Tally, sources: Sources) -> None:
        found, unjudged = tally.end(), tally.unjudged
        self.launches += tally.launches.total()
        self.measured += tally.measured
        self.tried |= bool(tally.launches) or any(why == "not announced" for why, _ in unjudged)
        for stack in self.add(found, sources).intersection(tally.unwatched):
            unjudged["cpu unwatched", stack] += tally.unwatched[stack]  # no finding stands for them
        for (reason, stack), count in unjudged.items():
            kernel = sources.kernels.get(tally.kernels.get(stack) or -1, "")
            self._add_unjudged(
                reason, Site(origin_of(stack, sources), Side(stack, ""), 0, kernel), count
            )

    def _add_unjudged(self, reason: str, site: Site, count: int) -> None:
        if matches := [each for each in self.suppressions if each.excuses(reason, site)]:
            self.matched.update(matches)
            self.excused.setdefault(reason, Excused(site, matches[0])).count += count
        else:
            self.unjudged[reason] += count
            self.first_unjudged.setdefault(reason, site.origin)

    def add(self, found: list[tuple[Example, int]], sources: Sources) -> set[int]:
        """Each is matched before it is merged, as one line may launch many kernels.

        It returns the stacks of those that are suppressed.
        """
        silenced: set[int] = set()
        for example, count in found:
            sites = [
                Site(
                    origin_of(side.stack, sources), side, size, sources.kernels.get(side.kernel, "")
                )
                for side, size in example.sides
            ]
            matches = [each for each in self.suppressions if each.matches(example.kind, sites)]
            self.matched.update(matches)
            fresh = Finding(example, sites, sources, 0, matches[0] if matches else None)
            key = example.kind, frozenset(site.origin.key for site in sites)
            (self.suppressed if matches else self.findings).setdefault(key, fresh).count += count
            silenced.update(site.side.stack for site in sites if matches)
        return silenced


class Question(NamedTuple):
    """A running program asks what has been found in these processes since it last asked."""

    processes: list[int]
    sources: Callable[[int], Sources]  # of one that still runs
    answer: Callable[[Verdict], None]


def judge(
    records: Iterable[Record | Question], suppressions: Sequence[Suppression] = ()
) -> Verdict:
    verdict = Verdict(suppressions)
    replays: dict[int, Replay] = defaultdict(Replay)
    untold: dict[int, tuple[list[tuple[Example, int]], Sources]] = {}  # of ended processes
    for record in records:
        match record:
            case Start(program):
                verdict.program = program
            case Events(process, events):
                replays[process].play(events)
                verdict.recorded |= bool(events)
            case Sources(process) if process in replays:
                tally = replays.pop(process).tally
                verdict.add_process(tally, record)
                if found := tally.take_recent():
                    untold[process] = found, record
            case End(code, profiler):
                verdict.exit, verdict.profiler = code, profiler
            case Question(processes, sources, answer):
                recent = Verdict(suppressions)
                for process in processes:
                    if process in untold:
                        recent.add(*untold.pop(process))
                    elif process in replays and (found := replays[process].tally.take_recent()):
                        recent.add(found, sources(process))
                answer(recent)
    if replays:
        raise Damaged("it is damaged (a process has no end)")
    return verdict
