"""Every case that the UI knows, and what has become of it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.base.text import one_line
from workbench.runner.events import CaseEvent, CaseResult, FindingData, Heading, MachineData
from workbench.tui.history import History
from workbench.tui.snapshot import Snapshot

if TYPE_CHECKING:
    from workbench.base.nodes import Problem
    from workbench.context.inspect import Page
    from workbench.scenario.loader import Case

BAD = ("failed", "error")
_PLACES = ("node", "device", "round")


@dataclass(eq=False)
class Entry:
    """A case, a file that is invalid, or the console."""

    heading: Heading
    source: str = ""
    path: Path | None = None
    case: "Case | None" = None
    problems: "list[Problem]" = field(default_factory=list)
    by_request: bool = False  # a bundled benchmark, which "run all" leaves out
    status: str = "new"  # a result's status, or running, paused, cancelled or invalid
    history: History | None = None
    result: CaseResult | None = None
    held: bool = False  # the worker still has its buffers
    queued: bool = False  # it is to run once other jobs have
    topic: str = ""  # of a bundled folder

    @property
    def shown_status(self) -> str:
        return "queued" if self.queued else self.status

    @property
    def file(self) -> str:
        return one_line(str(self.heading["file"]))

    @property
    def name(self) -> str:
        return one_line(str(self.heading["name"]))

    @property
    def params(self) -> str:
        """Its matrix values, and where it ran if a saved run has it more than once."""
        pairs = [*self.heading["params"].items()]
        pairs += [(key, at) for key in _PLACES if (at := self.heading.get(key)) is not None]
        return one_line(", ".join(f"{k}={'null' if v is None else v}" for k, v in pairs))

    @property
    def title(self) -> str:
        return f"{self.name} [{self.params}]" if self.params else self.name

    @property
    def next_line(self) -> int | None:
        """Of the step that it is at, and that has not ended."""
        unended = self.status in ("paused", "running", "cancelled")
        return self.history.next_line if unended and self.history else None

    def matches(self, words: str) -> bool:
        text = " ".join([self.file, self.title, self.topic, *self.heading["tags"]]).lower()
        return all(word in text for word in words.lower().split())

    def apply(self, event: CaseEvent) -> None:
        match event["type"]:
            case "case_started":
                self.history, self.result, self.status = History(event), None, "running"
                self.source = event["source"]
            case "case_finished":
                self.result, self.status = event["result"], event["result"]["status"]
                if self.history:
                    self.history.finish()
            case "step" if self.history:
                self.history.add(event)
            case "step_started" if self.history:
                self.history.next_line = event.get("line")


def bare_heading(name: str, file: str) -> Heading:
    return {
        "name": name,
        "file": file,
        "params": {},
        "line": 1,
        "end_line": 0,
        "description": "",
        "tags": [],
    }


class Look(NamedTuple):
    """What the inspector asks of the worker."""

    moment: tuple[int, int]
    buffer: str
    offset: int
    dtype: str
    cells: int


class Catalog:
    """Written by the thread that runs or reads cases. Its lists are replaced, never changed."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.console: Entry | None = None
        self.active: Entry | None = None  # the one that last went to the device
        self.machine: MachineData | None = None
        self.notice = "starting"  # why there is no machine
        self.loaded = False
        self.driver_used: tuple[int | None, ...] = ()  # by device, as last polled
        self.wanted: Look | None = None
        self.page: tuple[Look, Page] | None = None
        self.version = 0  # goes up with each change

    def touch(self) -> None:
        self.version += 1

    def totals(self) -> Counter[str]:
        return Counter(
            "by request" if entry.by_request and entry.status == "new" else entry.status
            for entry in self.entries
        )


class Scene(NamedTuple):
    """What the panels draw: one case after one of its steps."""

    entry: Entry | None
    snapshot: Snapshot
    machine: MachineData | None
    driver_used: tuple[int | None, ...] = ()
    past: bool = False

    @property
    def finding(self) -> FindingData | None:
        """That of the case's end, or else of the step."""
        result, event = self.entry and self.entry.result, self.snapshot.event
        ending = result["finding"] if result and not self.past else None
        return ending or (event["finding"] if event else None)
