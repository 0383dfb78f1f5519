"""The panels for a recording."""

from collections.abc import Callable
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from workbench.findings import report, words
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.tui.look import MUTED, ON_BAD, key, plain, row
from workbench.tui.timeline.of_recording import RecordedTimeline
from workbench.tui.widgets.panel import ListPanel, Panel
from workbench.tui.widgets.timeline import TimelinePanel

_SIDES, _ON_SIDE = ascii_uppercase, f"bold red {ON_BAD}"


@dataclass
class Checked:
    """What the panels show. Until there is a verdict, the recording is still being read."""

    verdict: Verdict | None = None
    finding: Finding | None = None
    outcomes: dict[int, Text] = field(default_factory=dict)  # of reducing, by a finding's id


class Findings(ListPanel):
    TITLE = "Findings"

    def __init__(self, checked: Checked, on_move: Callable[[], None]) -> None:
        super().__init__("findings")
        self._checked, self._on_move = checked, on_move
        self.findings: list[Finding] = []

    def count_rows(self) -> int:
        return max(1, len(self.findings))

    def item(self, index: int) -> Text:
        if not self.findings:
            return plain("No findings." if self._checked.verdict else "Checking...", MUTED)
        finding = self.findings[index]
        times = f"  {finding.count:,} times" * (finding.count > 1)
        return row(("✗ ", "bold red"), f"{index + 1}. {words.title(finding)}", (times, MUTED))

    def moved(self) -> None:
        self._on_move()


class Detail(Panel):
    TITLE = "Why"

    def __init__(self, checked: Checked) -> None:
        super().__init__("detail")
        self._checked = checked

    def draw(self) -> list[Text] | str:
        verdict, finding, rows = self._checked.verdict, self._checked.finding, list[Text]()
        if finding:
            if outcome := self._checked.outcomes.get(id(finding)):
                rows += outcome.wrap(self.app.console, self.room)
            for side, site, action in zip(
                _SIDES, finding.sites, words.actions(finding), strict=False
            ):
                head = row((side, _ON_SIDE), " ", (site.origin.place, "bold"), " ", action)
                rows += head.wrap(self.app.console, self.room)
                if site.origin.text:
                    rows += [row("  ", part) for part in self.wrapped(site.origin.text, "cyan", 2)]
            for cause in words.causes(finding):
                rows += self.wrapped(cause)
            for advice in words.advice(finding):
                rows += self.wrapped(advice, "green")
        for remark in report.remarks(verdict) if verdict else ():
            rows += self.wrapped(remark, "yellow")
        return rows or (self.wrapped(report.summary(verdict)) if verdict else "")


class Lanes(TimelinePanel):
    BINDINGS: ClassVar[list[BindingType]] = [
        *TimelinePanel.BINDINGS,
        key("p", "next_process", "Process", "Show the next process"),
    ]

    def __init__(self) -> None:
        super().__init__("Reading…")
        self._processes: dict[int, RecordedTimeline] = {}
        self._process = 0

    def load(self, processes: dict[int, RecordedTimeline]) -> None:
        self._processes, self.nothing = processes, "No call was recorded."
        for number, timeline in processes.items() if len(processes) > 1 else ():
            timeline.title = f"process {number + 1} ({len(processes)} recorded)"
        self._turn_to(min(processes, default=0))

    def _turn_to(self, process: int) -> None:
        self._process = process
        self.put(self._processes.get(process))
        self.redraw()

    def mark(self, finding: Finding) -> None:
        sites = list(zip(_SIDES, (site.call for site in finding.sites), strict=False))
        for process, timeline in self._processes.items():
            own = [
                (letter, c.index) for letter, c in sites if c.index and c.process_index == process
            ]
            timeline.mark(own, race=finding.kind == "stream-race")
        self._turn_to(finding.sites[-1].call.process_index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_process":
            return len(self._processes) > 1
        return super().check_action(action, parameters)

    def action_next_process(self) -> None:
        later = (number for number in self._processes if number > self._process)
        self._turn_to(min(later, default=min(self._processes)))
