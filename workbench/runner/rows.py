"""The rows of a report: each is one case, in one round, perhaps on a given device or node."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.model.findings import Finding
from workbench.runner import events
from workbench.runner.events import Event
from workbench.runner.needs import needs_machine
from workbench.scenario.loader import Case


class Row(NamedTuple):
    case: Case
    round: int | None = None  # from 1
    device: int | None = None

    @property
    def labels(self) -> dict[str, Any]:
        """What sets this row apart from the others of its case."""
        labels = {"round": self.round, "device": self.device}
        return {key: value for key, value in labels.items() if value is not None}

    @property
    def heading(self) -> dict[str, Any]:
        return events.heading(self.case) | self.labels


def plan(cases: Sequence[Case], count: int = 1, devices: int = 0) -> list[Row]:
    """Round after round, with each one-device case on each of `devices`, if there are any."""
    places: list[tuple[Case, int | None]] = []
    for case in cases:
        if devices and not needs_machine(case):
            places += [(case, device) for device in range(devices)]
        else:
            places.append((case, None))
    rounds = range(1, count + 1) if count > 1 else [None]
    return [Row(case, number, device) for number in rounds for case, device in places]


def own_heading(name: str) -> dict[str, Any]:
    """For a row that is about the machine, and comes from no file."""
    return events.heading(Case(name, Path(), file="workbench", line=0, end_line=0))


def unknown_machine(host: str, backend: str) -> dict[str, Any]:
    """One whose back end has not started."""
    return {
        "host": host, "backend": backend, "vendor": None, "simulated": False, "fell_back": False,
        "versions": {}, "devices": [],
    }  # fmt: skip


def error_events(
    heading: Mapping[str, Any], machine: Mapping[str, Any], finding: Finding, index: int
) -> list[Event]:
    """The events of a row that could not be run."""
    result = {
        **{k: v for k, v in heading.items() if k not in ("end_line", "description", "tags")},
        **{key: machine[key] for key in ("host", "backend", "simulated")},
        "status": "error",
        "reason": None,
        "finding": events.finding_data(finding, heading["line"]),
        "seconds": 0.0,
        "steps": [],
    }
    nothing: dict[str, Any] = {"source": "", "outline": [], "changed": []}
    return [
        {"type": "case_started", "case": index, "heading": heading, "machine": machine, **nothing},
        {"type": "case_finished", "case": index, "result": result},
    ]
