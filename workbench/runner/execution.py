"""One case's steps on one back end, in this process."""

import time
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import workbench
from workbench.backends.driver import Driver, DriverError
from workbench.base.nodes import Problem
from workbench.checker.kinds import ERRORS
from workbench.checker.sites import Line, Turn
from workbench.context.cleanup import clean_up
from workbench.context.context import Context
from workbench.context.core import Core
from workbench.context.graphs import abandon_all
from workbench.context.journal import Journal
from workbench.context.monitors import Readings
from workbench.context.readings import CaseReadings
from workbench.context.submit import StepNotes
from workbench.context.turns import when
from workbench.findings.finding import BeyondSimulator, Finding, refuse_returned
from workbench.formula.formula import Formula
from workbench.resources.base import Resource
from workbench.resources.memory import Buffer
from workbench.runner.events import FindingData, Outcome, Status, StepFinished, finding_data
from workbench.runner.measuring import Measured
from workbench.runner.plugins import Registry
from workbench.scenario.kinds import Reference
from workbench.scenario.loader import Case
from workbench.scenario.scope import BUILT_IN, Scope
from workbench.scenario.settings import POSITIVE_SIZE
from workbench.scenario.steps import Step, Values, read_values
from workbench.scenario.types import Mark

_NESTED = frozenset((list, tuple, dict, Formula))


def bind(core: Core, arguments: dict[str, Any]) -> dict[str, Any]:
    faults: list[Finding] = []
    bound, names = arguments.copy(), core.names
    for keyword, value in arguments.items():
        if type(value) is Reference:
            found = bound[keyword] = names.get(value.name)
            if not isinstance(found, value.resource) or found.workbench_end:
                bound[keyword] = _nested(core, value, faults)
        elif type(value) in _NESTED:
            bound[keyword] = _nested(core, value, faults)
    if faults:
        faults.sort(key=lambda finding: finding.rank)
        if core.unchecked and faults[-1].kind == "invalid-argument":
            raise faults[-1]  # with no resource there is nothing to hand to the driver
        core.hazard(faults[0])
    return bound


def _resource(
    core: Core, name: str, kind: type[Resource], mark: Mark | None, faults: list[Finding]
) -> Any:
    try:
        resource = core.lookup(name, kind)
    except Finding as finding:
        faults.append(finding)
        return None
    ended = resource.workbench_end and mark is not Mark.ANY_STATE
    if ended and (dead := core.judge_use(resource, releasing=mark is Mark.RELEASED)):
        faults.append(dead)
    return resource


def _nested(core: Core, value: Any, faults: list[Finding]) -> Any:
    if type(value) is Reference:
        return _resource(core, value.name, value.resource, value.mark, faults)
    if type(value) is Formula:
        for name in value.names:
            _resource(core, name, Buffer, None, faults)
    elif type(value) is dict:
        return {_nested(core, k, faults): _nested(core, v, faults) for k, v in value.items()}
    elif type(value) in (list, tuple):
        return type(value)([_nested(core, item, faults) for item in value])
    return value


_UNREAD = Values({}, None, None, None)
_OF_VALUES = ("mismatch", "weak-check")


class Execution:
    """Iterate to run the case: each item is the step that is about to run.

    `emit` gets the step events, and whether each is news that should not wait in a batch.
    Step number `unchecked` has its hazards let through to the driver, and ends the case.
    """

    def __init__(
        self,
        case: Case,
        registry: Registry,
        backend: Driver,
        emit: Callable[[StepFinished, bool], None],
        *,
        detail: bool = False,
        unchecked: int | None = None,
        earlier: Mapping[str, Readings] | None = None,
    ) -> None:
        self.case = case
        self.ending: Outcome | None = None  # of the step that ended the case
        self.driver_said: str | None = None
        self.spoiled = False  # whether the driver can no longer be trusted
        self.core = core = Core(backend)
        self.context = Context(core)
        self._operations = registry.operations
        self._emit = emit
        self._unchecked = unchecked
        self._fixed: dict[Step, Values] = {}  # of steps in loops that use no counter
        self._earlier: dict[Step, Values] = {}  # and of the first turn of the others
        self._reported: set[int] = set()
        self._loops: list[Values] = []
        self._turn: Turn = ()
        self._passed_over: dict[Step, None] = {}  # repeats that had no turn
        self._unknown: Outcome | None = None  # of the first verify that the simulator could not do
        self._began = time.perf_counter()
        counters = {"granule": self.context.mapping.granule, "devices": len(backend.devices)}
        folder = case.path.parent
        self._scope = Scope(case.variables, counters, folder, registry.resources, core.least_free)
        core.guarded &= unchecked is None  # they would hide the end of a buffer from the driver
        if case.memory_limit:
            core.memory_limit = POSITIVE_SIZE.read(case.memory_limit, self._scope)
        for name, make in registry.resources.items():
            core.register(name, make()).leaks = False
        if detail:
            core.journal = Journal()
            for resource in core.live:
                core.journal.changed(resource)
        core.readings = readings = CaseReadings(backend, registry.monitors, earlier)
        if not readings.started and (case.readings or _names_any(case, readings.facts)):
            readings.start()

    def __iter__(self) -> Iterator[Step]:
        if ending := (yield from self.steps(self.case.steps)):
            self.ending = ending
            return
        self.ending = self._unknown
        for step in (inner for loop in self._passed_over for inner in loop.walk()):
            if step.id not in self._reported and self._is_check(step):
                self.core.notes = StepNotes()
                self.core.notes.unjudged = "a repeat of 0 times never ran this step"
                self._report(step, _UNREAD, "skipped", None, time.perf_counter())

    def _is_check(self, step: Step) -> bool:
        if step.settings.keys() & {"expect", "measure"}:
            return True
        return step.op != "repeat" and self._operations[step.op].checks

    def close(self) -> None:
        clean_up(self.core)

    def steps(self, steps: list[Step]) -> Generator[Step, None, Outcome | None]:
        """Returns the event of the step that ends the case, if one does."""
        for step in steps:
            yield step
            ending = (yield from self._repeat(step)) if step.op == "repeat" else self._run(step)
            if ending:
                return ending
        return None

    def _values(self, step: Step) -> Values:
        problems: list[Problem] = []
        self._scope.begin()
        values = read_values(step, self._operations, self._scope, problems, self._earlier.get(step))
        if problems:
            raise _Unreadable(values, problems[0])
        if self._loops and step not in self._earlier:
            varies = self._scope.used.intersection(self._scope.counters).difference(BUILT_IN)
            (self._earlier if varies else self._fixed)[step] = values
        return values

    def _begin(self, step: Step) -> float:
        core = self.core
        core.site, core.notes = Line(step.line, core.site.step + 1, self._turn), StepNotes()
        return time.perf_counter()

    def _run(self, step: Step) -> Outcome | None:
        core, began = self.core, self._begin(step)
        if self._unchecked:
            core.unchecked = core.site.step == self._unchecked
        values, finding = _UNREAD, None
        try:
            values = self._fixed.get(step) or self._values(step)
            operation = self._operations[step.op]
            function, core.notes.built_in = operation.function, operation.built_in
            arguments = bind(core, values.arguments)
            if values.measure:
                with Measured(core, values.measure, loop=False):
                    returned = function(self.context, **arguments)
            else:
                returned = function(self.context, **arguments)
            if returned is not None:
                refuse_returned(returned, step.op)
            if core.late_checks and not core.meters:
                core.run_late_checks()
        except _Unreadable as error:
            values, finding = error.values, error.finding
        except Finding as raised:
            finding = raised
        except (Exception, SystemExit) as error:
            finding = plugin_error(step.op, error)
        if core.unchecked:
            self.driver_said = self._ask_driver(finding)
            return {"status": "passed", "finding": None}
        try:
            core.compute.tidy(fully=False)
        except Finding as raised:
            finding = finding or raised
        return self._conclude(step, values, finding, began)

    def _repeat(self, step: Step) -> Generator[Step, None, Outcome | None]:
        core, counters, began = self.core, self._scope.counters, self._begin(step)
        values, finding, ending, outer = _UNREAD, None, None, self._turn
        try:
            values = self._fixed.get(step) or self._values(step)
            if not values.arguments["times"]:
                self._passed_over[step] = None
            self._loops.append(values)
            with Measured(core, values.measure, loop=True) as measured:
                try:
                    for count in range(values.arguments["times"]):
                        self._turn = (*outer, (step.counter, count))
                        if step.counter:
                            counters[step.counter] = count
                        if ending := (yield from self.steps(step.body)):
                            measured.abandon()
                            break
                finally:
                    self._loops.pop()
                    counters.pop(step.counter or "", None)
                    self._turn = outer
                    core.site, core.notes = Line(step.line, core.site.step, outer), StepNotes()
            if not core.meters and not ending:
                core.run_late_checks()
        except _Unreadable as error:
            values, finding = error.values, error.finding
        except Finding as raised:
            finding = raised
        if ending and ending["finding"]:
            met = ending["status"] == "passed" and ending["finding"]["kind"] == values.expect
            self._report(step, values, ending["status"], ending["finding"], began)
            return None if met else ending
        return ending or self._conclude(step, values, finding, began)

    def _conclude(
        self, step: Step, values: Values, finding: Finding | None, began: float
    ) -> Outcome | None:
        notes, expect = self.core.notes, values.expect
        status: Status = "passed"
        if finding is None and notes.unknown:
            notes.blind_to += _OF_VALUES
            # Past a repeat that expects such a finding, nobody can tell which steps come next.
            ends = any(loop.expect in (*_OF_VALUES, "unsupported") for loop in self._loops)
            if expect == "unsupported" or ends:
                finding = notes.unknown
            elif not expect or expect in notes.blind_to:
                notes.unjudged, data = notes.unknown.message, finding_data(notes.unknown, step.line)
                event = self._report(step, values, "skipped", data, began)
                self._unknown = self._unknown or event
                return None
        if finding is None:
            if expect and expect in notes.blind_to:
                notes.unjudged = notes.unjudged or f"only a GPU could show the expected {expect}"
            elif expect:
                finding = Finding("missed", f"expected {expect}, but the step has no finding")
            elif step.id in self._reported and not (
                self.core.journal or notes.metrics or notes.unjudged or notes.uncompiled
            ):
                return None
        if finding and (turn := when(self.core.site)):
            finding.message += f"; this step is{turn}"
            finding.note += f"; this step is{turn}"
        if finding and (finding.kind != expect or expect == "missed"):
            status = self._status(finding, expect)
        self.spoiled |= bool(finding and finding.kind == "driver-error")
        event = self._report(
            step, values, status, finding_data(finding, step.line) if finding else None, began
        )
        return event if finding and (finding.kind != expect or status != "passed") else None

    def _status(self, finding: Finding, expect: str | None) -> Status:
        if not expect and any(loop.expect == finding.kind for loop in self._loops):
            return "passed"  # it ends the repeat that expects it
        if isinstance(finding, BeyondSimulator) or (finding.kind == "unsupported" and not expect):
            return "skipped"
        if expect and finding.kind != "missed":
            finding.message += f" (the step expects {expect})"
            finding.note += f" (the step expects {expect})"
        return "error" if finding.kind in ERRORS else "failed"

    def _report(
        self, step: Step, values: Values, status: Status, finding: FindingData | None, began: float
    ) -> StepFinished:
        core = self.core
        event: StepFinished = {
            "type": "step",
            "step": step.id,
            "n": core.site.step,
            "op": step.op,
            "line": step.line,
            "status": status,
            "finding": finding,
            "metrics": dict(core.notes.metrics),
            "unjudged": core.notes.unjudged,
            "label": values.label,
        }
        if core.notes.uncompiled:
            event["uncompiled"] = core.notes.uncompiled
        if core.journal:
            taken = core.journal.take()
            event |= {"changed": taken["changed"], "gone": taken["gone"], "work": taken["work"]}
            event["at"], event["seconds"] = began - self._began, time.perf_counter() - began
            event["counters"] = {k: v for k, v in self._scope.counters.items() if k not in BUILT_IN}
        news = step.id not in self._reported
        self._reported.add(step.id)
        self._emit(event, news and len(self._reported) < 2000)
        return event

    def _ask_driver(self, finding: Finding | None) -> str:
        self.spoiled = True
        try:
            if isinstance(finding, DriverError):
                raise finding
            abandon_all(self.core)
            self.core.drain()
        except DriverError as error:
            return error.error
        reached = self.core.notes.let_through and (not finding or finding.kind == "mismatch")
        return "accepted" if reached else "not asked"


def _names_any(case: Case, facts: list[str]) -> bool:
    return any(name.lower() in facts for step in case.walk() for name in step.arguments)


def plugin_error(op: str, error: BaseException) -> Finding:
    trace = traceback.TracebackException.from_exception(error)
    runner = str(Path(workbench.__file__).with_name("runner"))
    trace.stack[:] = [frame for frame in trace.stack if not frame.filename.startswith(runner)]
    message = f"{op} raised {type(error).__name__}: {error}"
    return Finding("plugin-error", message, log="".join(trace.format()).rstrip())


class _Unreadable(Exception):
    """An argument that depends on a counter or the device came out unusable."""

    def __init__(self, values: Values, problem: Problem) -> None:
        self.values = values
        self.finding = Finding("invalid-argument", problem.message, hint=problem.hint)
