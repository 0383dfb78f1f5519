"""The path that every call takes: check, do, commit, announce."""

from collections.abc import Callable, Mapping
from typing import Any

from workbench.backends.driver import Driver, Run
from workbench.checker.calls import Call, Unsafe, Work
from workbench.checker.checker import Checker
from workbench.checker.hazards import Kinds
from workbench.checker.kinds import KINDS
from workbench.checker.sites import Line
from workbench.context.explain import explain
from workbench.context.journal import Journal
from workbench.context.meter import Meter
from workbench.findings.finding import Finding
from workbench.resources.base import Stream


class StepNotes:
    """What a step has to report, other than a finding that stops it."""

    built_in: bool = False  # the operation is the workbench's, whose tests compile its kernels
    metrics: Mapping[str, Any] = {}
    unjudged: str | None = None
    unknown: Finding | None = None  # it was to verify bytes that the simulator does not know
    uncompiled: str | None = None  # a kernel that no compiler has seen
    # Kinds of finding that a GPU might have made here, and the simulator cannot.
    blind_to: tuple[str, ...] = ()
    let_through: Finding | None = None


def before(kind: str) -> Kinds:
    """The kinds that take precedence over this one."""
    return KINDS[: KINDS.index(kind)]


class Submitter:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.compute, self.transfers = driver, driver.compute, driver.transfers
        self.checker = Checker(most_ended=16)  # a resource knows its own end
        self.captures = self.checker.state.captures
        self.site = Line(0, 0)
        self.unchecked = False
        self.notes = StepNotes()
        self.journal: Journal | None = None
        self.meters: list[Meter] = []
        self.timed_part: list[Run] | None = None  # collects the work of a stopwatch's part

    def submit(self, call: Call, do: Callable[..., Any] | None = None, *args: Any) -> Any:
        """`do(*args)` makes the call on the back end, unless the checker refuses it."""
        if hazard := self.checker.judge(call):
            self.hazard(explain(hazard))
        result = do(*args) if do else None
        self.commit(call)
        return result

    def commit(self, call: Call) -> None:
        """On its own, for a call that was judged as a part of another."""
        self.checker.commit(call)
        if self.journal:
            self.journal.announce(call)

    def queue(
        self, work: Work, payload: int | None, prepare: Callable[..., Run], *args: Any
    ) -> None:
        """Submit work that `prepare(*args)` makes ready. Only with a payload may it be repeated."""
        self.submit(work, self.run, work, payload, prepare, args)

    def run(self, work: Work, payload: int | None, prepare: Callable[..., Run], args: Any) -> None:
        """The back end's part of `queue`."""
        if not self.captures:
            run = prepare(*args)
        else:
            with self.driver.relaxed():
                run = prepare(*args)
            if work.stream in self.captures:
                self.driver.enqueue(work.stream, run)
                self.captured(work, payload)
                return
        again = None if payload is None else run
        if again and self.timed_part is not None:
            self.timed_part.append(run)
        if not self.meters:
            run()
            return
        ends = [meter.begin(work, payload or 0, again) for meter in self.meters]
        run()
        for end in ends:
            end()

    def captured(self, work: Work, payload: int | None) -> None:
        """The work has become a node, so its graph keeps its scratch memory."""
        graph = self.captures[work.stream].graph
        graph.at_destroy.append(self.compute.set_aside())
        graph.payload += payload or 0
        graph.repeatable &= payload is not None or not work.footprints

    def when_run(self, stream: Stream, function: Callable[[Stream], object]) -> None:
        """Call it just before the stream's next work is really queued: now, or at each launch."""
        if capture := self.captures.get(stream):
            capture.graph.before_launch.append(function)
        else:
            function(stream)

    def check_unsafe(self, what: str, stream: Stream | None = None, *, waits: bool = False) -> None:
        """Refuse during a capture: in global mode, or in any if it `waits` for a device."""
        if self.captures:
            self.check(Unsafe(self.site, what, stream, waits))

    def judge(self, call: Call, kinds: Kinds | None = None) -> Finding | None:
        hazard = self.checker.judge(call, kinds)
        return explain(hazard) if hazard else None

    def check(self, *calls: Call, kinds: Kinds | None = None) -> None:
        """Refuse now what any of the calls would meet, so that none of them has an effect."""
        if findings := [finding for call in calls if (finding := self.judge(call, kinds))]:
            self.hazard(min(findings, key=lambda finding: finding.rank))

    def hazard(self, finding: Finding) -> None:
        """Refuse the step, unless it is the one that `--unchecked` lets through."""
        if not self.unchecked:
            raise finding
        self.notes.let_through = self.notes.let_through or finding

    def changes_state(self) -> None:
        """This step creates or destroys something, so it cannot be repeated to time it."""
        for meter in self.meters:
            meter.creates = True
