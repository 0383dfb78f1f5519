"""The simulator, in this process and one step at a time. It says which steps are correct."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from workbench.backends.driver import DeviceInfo, Module, Program
from workbench.backends.sim.driver import Simulator
from workbench.base import document
from workbench.base.nodes import Problem
from workbench.checker.kinds import ERRORS
from workbench.fuzz import state
from workbench.fuzz.script import Step
from workbench.runner.events import FindingData, StepFinished
from workbench.runner.execution import Execution
from workbench.runner.plugins import Registry
from workbench.scenario.loader import Case
from workbench.scenario.steps import StepReader

PROBE = Path(__file__).with_name("probe.py")


class Layout(NamedTuple):
    """What the simulator must share with a machine to give its verdicts."""

    vendor: Literal["nvidia", "amd"]
    devices: list[DeviceInfo]
    peers: list[list[int]]


class Disagreement(NamedTuple):
    kind: str  # `bytes`, `facts`, `effect`, or the kind of a finding
    message: str
    name: str = ""  # of the resource whose final state differs
    fact: str = ""


class Defect(Exception):
    """The workbench went wrong on the simulator itself, in the last of the steps."""

    def __init__(self, steps: list[Step], kind: str, message: str) -> None:
        self.steps = steps
        self.disagreement = Disagreement(kind, f"on the simulator itself, {message}")


@cache
def registry() -> Registry:
    return Registry([PROBE])


class _Twin(Simulator):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.vendor, len(layout.devices))
        self.devices, self._peers = layout.devices, layout.peers

    def can_peer(self, device: int, peer: int) -> bool:
        return [device, peer] in self._peers

    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        self.loads += 1
        return Module(program, device)


class Reference:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.steps: list[Step] = []
        self.concurrent = False  # whether two streams ever held work that was not yet waited for
        case = Case("fuzz", Path("fuzz.yaml").absolute())
        self._execution = Execution(case, registry(), _Twin(layout), self._on_event)
        self.ctx = self._execution.context
        self._problems: list[Problem] = []
        self._reader = StepReader(registry().operations, self._problems)
        self._finding: FindingData | None = None
        self._clocks = self._execution.core.checker.state.clocks
        self._trace = self._take_trace()

    def __enter__(self) -> "Reference":
        return self

    def __exit__(self, *error: object) -> None:
        self._execution.close()

    @property
    def loads(self) -> int:
        return self._execution.core.driver.loads

    def attempt(self, step: Step) -> bool:
        """Run the step and keep it, unless it is refused."""
        if step.assumes and any(state.differences(step.assumes, state.facts(self.ctx))):
            return False
        step, armed = step._replace(expect=None), len(self._execution.core.failures)
        (node,) = document.documents(str(step), self._problems)
        parsed, self._finding = self._reader.step(node), None
        if self._problems:
            self._problems.clear()  # the shrinker has taken away an argument that is needed
            return False
        for _ in self._execution.steps([parsed]):
            pass
        before, self._trace = self._trace, self._take_trace()
        if not (finding := self._found()):
            self.steps.append(step)
            self.concurrent |= len(self._clocks.busy()) > 1
            return True
        if len(self._execution.core.failures) < armed:  # the other side must use it up too
            self.steps.append(step._replace(expect=finding["kind"]))
            return False
        if finding["kind"] in ERRORS or finding["kind"] == "mismatch":
            raise Defect([*self.steps, step], finding["kind"], finding["message"])
        if before != self._trace:
            message = f"the last step is refused as {finding['kind']}, yet it has an effect"
            raise Defect([*self.steps, step], "effect", message)
        return False

    def _on_event(self, event: StepFinished, urgent: bool) -> None:
        self._finding = event["finding"]

    def _found(self) -> FindingData | None:
        return self._finding

    def _take_trace(self) -> object:
        """All that a refused step must leave alone: any work or wait would change what is busy."""
        core = self._execution.core
        captured = {stream: capture.past(stream) for stream, capture in core.captures.items()}
        failures = [failure.after for failure in core.failures]
        return state.facts(self.ctx), self._clocks.busy(), captured, failures


class Expectation(NamedTuple):
    """Correct steps, and what the simulator makes of them."""

    steps: list[Step]
    state: state.State
    loads: int
    concurrent: bool

    @classmethod
    def of(cls, reference: Reference, in_full: str | None = None) -> "Expectation":
        final = state.snapshot(reference.ctx, in_full)
        return cls(reference.steps, final, reference.loads, reference.concurrent)


def replay(layout: Layout, steps: Sequence[Step], in_full: str | None = None) -> Expectation:
    """Run the steps, less those that are no longer correct."""
    with Reference(layout) as reference:
        for at, step in enumerate(steps):
            try:
                reference.attempt(step)
            except Defect as defect:
                if defect.disagreement.kind != "mismatch":
                    raise
                # This verify is out of date, and it has already waited for its stream.
                return replay(layout, [*reference.steps, *steps[at + 1 :]], in_full)
        return Expectation.of(reference, in_full)
