"""The rows of a report: each is one case, in one round, perhaps on a given device or node."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from workbench.model.findings import Finding
from workbench.runner import events
from workbench.runner.events import CaseEvent, CaseResult, Heading, Labels, MachineData, RowName
from workbench.runner.needs import needs_machine
from workbench.scenario.loader import Case


class Row(NamedTuple):
    case: Case
    round: int | None = None  # from 1
    device: int | None = None

    @property
    def labels(self) -> Labels:
        labels: Labels = {} if self.round is None else {"round": self.round}
        return labels if self.device is None else labels | {"device": self.device}

    @property
    def heading(self) -> Heading:
        return {**events.heading(self.case), **self.labels}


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


def own_heading(name: str) -> Heading:
    """For a row that is about the machine, and comes from no file."""
    return events.heading(Case(name, Path(), file="workbench", line=0, end_line=0))


def unknown_machine(host: str, backend: str) -> MachineData:
    """One whose back end has not started."""
    return {
        "host": host, "backend": backend, "vendor": None, "simulated": False, "fell_back": False,
        "versions": {}, "devices": [],
    }  # fmt: skip


def error_events(
    heading: Heading, machine: MachineData, finding: Finding, index: int
) -> list[CaseEvent]:
    """The events of a row that could not be run."""
    named = {k: v for k, v in heading.items() if k in RowName.__annotations__}
    result = cast(CaseResult, named) | {
        "host": machine["host"],
        "backend": machine["backend"],
        "simulated": machine["simulated"],
        "status": "error",
        "reason": None,
        "finding": events.finding_data(finding, heading["line"]),
        "seconds": 0.0,
        "steps": [],
    }
    started: CaseEvent = {
        "type": "case_started", "case": index, "heading": heading, "machine": machine,
        "source": "", "outline": [], "changed": [],
    }  # fmt: skip
    return [started, {"type": "case_finished", "case": index, "result": result}]
