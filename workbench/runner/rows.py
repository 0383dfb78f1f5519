"""The rows of a report: each is one case, in one round, perhaps on a given device or node."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from workbench.base.text import one_line
from workbench.findings.finding import Finding
from workbench.runner import events
from workbench.runner.events import (
    CaseEvent,
    CaseResult,
    Heading,
    Labels,
    MachineData,
    RowName,
)
from workbench.runner.needs import needs_machine
from workbench.scenario.loader import Case, title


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


class Repeated:
    """The rows once, and again while the duration lasts. A round that has begun is finished."""

    def __init__(self, rows: Sequence[Row], first: int, duration: float) -> None:
        self._rows, self._first = rows, first
        self._deadline = time.monotonic() + duration
        self._skipped = 0  # in a row

    def __iter__(self) -> Iterator[Row]:
        yield from self._rows
        while time.monotonic() < self._deadline and self._skipped < len(self._rows):
            yield from self._rows

    def numbered(self, event: CaseEvent) -> CaseEvent:
        """With its row's index in the run, which is the same in every round."""
        event["case"] = self._first + event["case"] % len(self._rows)
        if event["type"] == "case_finished":
            self._skipped = self._skipped + 1 if event["result"]["status"] == "skipped" else 0
        return event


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


def place_text(row: Mapping[str, Any], keys: tuple[str, ...] = ("node", "device", "round")) -> str:
    return ", ".join(f"{key} {row[key]}" for key in keys if row.get(key) is not None)


def row_title(row: RowName) -> str:
    name, place = title(row["name"], row["params"]), place_text(row)
    return f"{name} ({one_line(place)})" if place else name
