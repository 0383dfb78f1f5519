"""The JSON report."""

import json
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any

from workbench.base.files import Output
from workbench.node.soak import drift
from workbench.runner.events import CaseResult, Event, MachineData, summarize

FORMAT = 1


class Collector:
    """Folds events into the report's data."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self._machines: list[MachineData] = []
        self._planned = 0
        self._results: dict[int, CaseResult] = {}
        self._started = datetime.now(UTC).isoformat(timespec="seconds")

    def __call__(self, event: Event) -> None:
        if event["type"] == "run_started":
            self._machines = event.get("machines", [event["machine"]])
            self._planned = len(event["cases"])
        elif event["type"] == "case_finished":
            self._results[event["case"]] = event["result"]
        elif event["type"] == "run_finished":
            cases = [self._results[index] for index in sorted(self._results)]
            self.data = {
                "format": FORMAT,
                "summary": summarize(cases),
                "started": self._started,
                "seconds": round(event["seconds"], 6),
                "interrupted": event["interrupted"],
                "not_run": self._planned - len(cases),
                "machines": self._machines,
                "drift": drift(cases),
                **{key: value for key, value in event.items() if key in ("verdicts", "telemetry")},
                "cases": cases,
            }


class FileReport(Collector, ABC):
    """A report that is made from the data, and written whole when the run ends."""

    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output
        self.sources: dict[str, str] = {}  # by file

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if event["type"] == "case_started" and event["source"]:
            self.sources[event["heading"]["file"]] = event["source"]
        elif event["type"] == "run_finished":
            self._output.write(self.text())

    @abstractmethod
    def text(self) -> str: ...


class JsonReport(FileReport):
    def text(self) -> str:
        return json.dumps(self.data, indent=1) + "\n"
