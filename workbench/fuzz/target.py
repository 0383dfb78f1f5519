"""The back end under test, in a worker process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.backends.driver import DeviceInfo
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.fuzz.reference import PROBE, Disagreement, Expectation, Layout, registry
from workbench.fuzz.script import Step, flow, scenario
from workbench.fuzz.state import BYTES, State, differences
from workbench.runner.batch import Options, run_case
from workbench.runner.worker import Worker
from workbench.scenario.loader import load_file

_LOADS = Step("fuzz.loads", {})


class Target:
    """Plugins are loaded into its worker alone, so that they cannot change the reference."""

    def __init__(self, backend: str, plugins: Sequence[Path] = ()) -> None:
        self.backend, self.plugins = backend, plugins
        self._worker = Worker(backend, [PROBE, *plugins])
        registry()  # while the worker starts
        self.machine = self._worker.ready()
        for reason in self._worker.call("broken", on_event=print, timeout=60)["plugins"]:
            raise UsageError(reason)
        metrics = self._run([Step("fuzz.peers", {})])
        if isinstance(metrics, Disagreement):
            raise BackendUnavailable(metrics.message)
        devices = [DeviceInfo(**device) for device in self.machine["devices"]]
        assert self.machine["vendor"]
        self.layout = Layout(self.machine["vendor"], devices, metrics[0]["peers"])

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *error: object) -> None:
        self._worker.close()

    @property
    def title(self) -> str:
        machine, devices = self.machine, self.layout.devices
        driver = f", driver {version}" if (version := machine["versions"].get("driver")) else ""
        return f"{machine['backend']} ({len(devices)} x {devices[0].name}{driver})"

    def observe(self, expected: Expectation, in_full: str | None = None) -> State | Disagreement:
        """The final state, or what ended the case."""
        probe = Step("fuzz.state", {"in_full": in_full} if in_full else {})
        steps = [_LOADS, *expected.steps, _LOADS, probe]
        metrics = self._run(steps)
        if (
            isinstance(metrics, list)
            and metrics[-2]["loads"] - metrics[0]["loads"] > expected.loads
        ):
            # Loading the back end's own kernels has drained the delays. Now they are there.
            metrics = self._run(steps)
        return metrics if isinstance(metrics, Disagreement) else dict(metrics[-1]["state"])

    def _run(self, steps: Sequence[Step]) -> list[dict[str, Any]] | Disagreement:
        """Each step's metrics."""
        known, source = registry(), scenario(steps)
        file = load_file(Path("fuzz.yaml"), known.operations, known.resources, source=source)
        for problem in file.problems:
            return Disagreement("invalid-argument", f"the file is refused: {problem.message}")
        result = run_case(self._worker, file.cases[0], 0, Options(), lambda event: None)
        if finding := result["finding"]:
            return Disagreement(finding["kind"], finding["message"])
        return [step["metrics"] for step in result["steps"]]


def compare(expected: State, got: State | Disagreement) -> Disagreement | None:
    if isinstance(got, Disagreement):
        return got
    for name, fact in differences(expected, got):
        if fact == BYTES:
            return Disagreement("bytes", f"{name} ends with other bytes", name, fact)
        values = f"{flow(got.get(name, {}).get(fact))}, not {flow(expected[name][fact])}"
        return Disagreement("facts", f"{name} ends with {fact} {values}", name, fact)
    return None
