"""`workbench view` on a recording."""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Static
from textual.worker import get_current_worker

from workbench.base.errors import UsageError
from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.checker import calls
from workbench.findings import fixes, places, report, story, words
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.trace.events import Damaged
from workbench.trace.reader import Recordings
from workbench.tui.look import MUTED, ON_BAD, key, plain, row
from workbench.tui.themed import Themed
from workbench.tui.timeline.of_recording import RecordedTimeline, Timelines
from workbench.tui.widgets.keys import Keys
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
            for each in story.rows(finding):
                rows += self._row(each)
            for cause in words.causes(finding):
                rows += self.wrapped(cause)
            for advice in fixes.advice(finding):
                rows += self.wrapped(advice, "green")
        for remark in report.remarks(verdict) if verdict else ():
            rows += self.wrapped(remark, "yellow")
        return rows or (self.wrapped(report.summary(verdict)) if verdict else "")

    def _row(self, shown: story.Row) -> list[Text]:
        """Only the accesses get their source, so that the fix stays in sight."""
        origin, text = shown.origin, f"{shown.verb} {shown.detail}".rstrip()
        side = (" ", "") if shown.site is None else (_SIDES[shown.site], _ON_SIDE)
        rows = list(
            row(side, " ", (origin.place, "bold"), " ", text).wrap(self.app.console, self.room)
        )
        library = places.in_library(origin)
        sources = origin.text, f"{places.place(library)}  {library.text}" if library else ""
        for source in filter(None, sources if shown.site is not None else ()):
            rows += [row("  ", part) for part in self.wrapped(source, "cyan", 2)]
        return rows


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


_ROOM_FOR_BOTH = 30  # rows, for the timeline and the finding's words


class RecordingViewer(Themed, inherit_bindings=False):
    """It exits with the reason if the recording cannot be read."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#findings"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("r", "reduce", "Reduce to a test", "Reduce the selected finding to a short scenario"),
        key("4", "timeline", "Timeline", "Go to the timeline, or back to the findings"),
        *Themed.BINDINGS,
    ]

    def __init__(self, recording: Path, verdict: Verdict | None = None) -> None:
        super().__init__()
        self.failure = ""
        self._recording, self._verdict = recording, verdict or Verdict()
        self._checked = checked = Checked()
        self._heading = Static(self._heading_text(), id="heading")
        self._findings, self._lanes = Findings(checked, self._redraw), Lanes()
        self._detail = Detail(checked)
        self._panels = self._findings, self._detail, self._lanes

    def compose(self) -> ComposeResult:
        yield from (self._heading, *self._panels, Keys())

    def on_mount(self) -> None:
        self.call_after_refresh(self._check)

    @property
    def computing(self) -> bool:
        return any(worker.is_running for worker in self.workers)

    def _heading_text(self) -> Text:
        verdict = self._checked.verdict
        summary = report.summary(verdict) if verdict else "checking"
        program = " ".join(verdict.program) if verdict else ""
        badge = " RECORDING ", "bold black on magenta"
        return row(
            " ", badge, " ", (self._recording.name, "bold"), f"  {summary}  ", (program, MUTED)
        )

    def _read(self, listener: Callable[[list[calls.Call]], None]) -> Recordings:
        worker, recordings = get_current_worker(), Recordings([self._recording])
        for decoded in recordings:
            self.priority.give_way()
            if worker.is_cancelled:
                break
            listener(decoded)
        return recordings

    @work(thread=True)
    def _check(self) -> None:
        """The timeline comes first, since it takes a fraction of the verdict's time."""
        try:
            self._read((timelines := Timelines()).read)
            gc.freeze()  # scanning a million calls would stall keys
            if not get_current_worker().is_cancelled:
                self.call_from_thread(self._lanes.load, timelines.by_process)
            self._verdict.conclude(self._read(self._verdict.judge).recordings)
        except (Damaged, OSError) as error:
            if not get_current_worker().is_cancelled:
                self.failure = str(error)
                self.call_from_thread(self.exit)
        else:
            if not get_current_worker().is_cancelled:
                self.call_from_thread(self._show, self._verdict)

    def _show(self, verdict: Verdict) -> None:
        self._checked.verdict = verdict
        self._findings.findings = verdict.findings
        self._heading.update(self._heading_text())
        self._redraw()
        self.refresh_bindings()

    def _redraw(self) -> None:
        findings = self._findings.findings
        if findings and findings[self._findings.cursor] is not self._checked.finding:
            self._checked.finding = findings[self._findings.cursor]
            self._lanes.mark(self._checked.finding)
        for panel in self._panels:
            panel.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "reduce" or self._checked.finding is not None

    def action_timeline(self) -> None:
        self.screen.set_focus(self._findings if self.focused is self._lanes else self._lanes)

    def on_descendant_focus(self) -> None:
        self._detail.display = self.focused is not self._lanes or self.size.height >= _ROOM_FOR_BOTH

    def action_reduce(self) -> None:
        busy = any(worker.name == "_reduce" and not worker.is_finished for worker in self.workers)
        if (finding := self._checked.finding) and not busy:
            self.screen.set_focus(self._findings)
            self._tell(finding, plain("Reducing...", "bold cyan"))
            self._reduce(finding, Path(f"{self._recording.stem}-{self._findings.cursor + 1}.yaml"))

    @work(thread=True)
    def _reduce(self, finding: Finding, output: Path) -> None:
        from workbench.reduce.file import check_output, reduce
        from workbench.reduce.steps import NotReducible

        try:
            check_output(written := Output(output, Format.REDUCED), [self._recording])
            reduced = reduce(self._recording, finding)
            written.write(reduced.text)
            outcome = plain(f"✓ wrote {output}: {reduced.summary}", "bold green")
        except (NotReducible, UsageError, Damaged, OSError) as error:
            outcome = plain(f"✗ not reduced: {error}", "bold red")
        if not get_current_worker().is_cancelled:
            self.call_from_thread(self._tell, finding, outcome)

    def _tell(self, finding: Finding, outcome: Text) -> None:
        self._checked.outcomes[id(finding)] = outcome
        self._redraw()
