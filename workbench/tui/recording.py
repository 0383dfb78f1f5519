"""`workbench view` on a recording."""

import gc
from pathlib import Path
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
from workbench.findings import report
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.trace.events import Damaged
from workbench.trace.reader import Recordings
from workbench.tui.look import MUTED, key, plain, row
from workbench.tui.themed import Themed
from workbench.tui.timeline.of_recording import Timelines
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.recording import Checked, Detail, Findings, Lanes

_AT_A_TIME = 500  # calls, between which keys get their turn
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

    @work(thread=True)
    def _check(self) -> None:
        worker, recordings, timelines = (
            get_current_worker(),
            Recordings([self._recording]),
            Timelines(),
        )
        try:
            for decoded in recordings:
                for start in range(0, len(decoded), _AT_A_TIME):
                    self.priority.give_way()
                    if worker.is_cancelled:
                        return
                    timelines.read(part := decoded[start : start + _AT_A_TIME])
                    self._verdict.judge(part)
        except (Damaged, OSError) as error:
            if not worker.is_cancelled:
                self.failure = str(error)
                self.call_from_thread(self.exit)
            return
        self._verdict.conclude(recordings.recordings)
        gc.freeze()  # scanning a million calls would stall keys
        if not worker.is_cancelled:
            self.call_from_thread(self._lanes.load, timelines.by_process)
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
        if (finding := self._checked.finding) and not self.computing:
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
