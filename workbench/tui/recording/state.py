"""All that the UI knows of a recording: the checker's updates, folded."""

from msgspec.structs import replace

from workbench.tables import Table
from workbench.tui.feed import messages
from workbench.tui.feed.messages import Found, Status, Update
from workbench.tui.recording.tensors import Tensors
from workbench.tui.timeline.of_recording import Known, RecordedTimeline

MOST_LIVE_BYTES = 32 << 20  # of each process's rows. Past that, the older half of its calls go


class Process:
    def __init__(self, known: Known) -> None:
        self.timeline = RecordedTimeline(known)
        self.tensors = Tensors(self.timeline)
        self.latest = messages.Process("")

    def apply(self, new: messages.Process, *, live: bool) -> None:
        self.latest, timeline = new, self.timeline
        timeline.extend(new)
        self.tensors.extend(new)
        if live and timeline.size + self.tensors.size > MOST_LIVE_BYTES:
            timeline.drop(len(timeline.calls) // 2)
            self.tensors.drop()

    def tables(self, title: str) -> list[Table]:
        return self.latest.tables.get(title, [])

    def of_plugins(self, titles: list[str]) -> list[Table]:
        """They share one panel, so each bears its own panel's title."""
        return [
            replace(table, title=f"{title} {table.title}".strip())
            for title in titles
            for table in self.tables(title)
        ]


class State:
    def __init__(self) -> None:
        self.status, self.known = Status(), Known()
        self.findings: list[Found] = []
        self.processes: dict[int, Process] = {}

    @property
    def ended(self) -> bool:
        return self.status.state == "ended"

    def apply_verdict(self, update: Update) -> None:
        self.status = update.status
        for at, found in sorted(update.findings.items()):
            self.findings[at : at + 1] = [found]

    def apply(self, update: Update) -> None:
        self.apply_verdict(update)
        self.known += update.recorded
        self.known.began = update.status.began
        for index, new in update.processes.items():
            if index not in self.processes:
                self.processes[index] = Process(self.known)
            self.processes[index].apply(new, live=update.status.state == "running")
