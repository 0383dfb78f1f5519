"""`workbench view` on a recording."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static
from textual.worker import get_current_worker

from workbench.record import file, report
from workbench.record.activity import Activity, noting
from workbench.record.events import Damaged, Record
from workbench.record.suppressions import Suppression
from workbench.record.verdict import Finding, Verdict, judge
from workbench.tui.look import MUTED, plain, row
from workbench.tui.themed import Themed
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.recording import Checked, Detail, Findings, Lanes, Use


class RecordingViewer(Themed, inherit_bindings=False):
    """It exits with the reason if the recording cannot be read."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#findings"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "reduce", "Reduce to a test"),
        Binding("tab", "focus_next", "Next panel"),
        Binding("z", "zoom", "Zoom"),
        Binding("t", "flip_theme", "Light or dark"),
        Binding("q,ctrl+q,ctrl+c", "quit", "Quit"),
    ]

    def __init__(self, recording: Path, suppressions: Sequence[Suppression] = ()) -> None:
        super().__init__()
        self.failure = ""
        self._recording, self._suppressions = recording, suppressions
        self._checked = checked = Checked()
        self._heading = Static(self._heading_text(), id="heading")
        self._findings = Findings(checked, self._redraw)
        self._panels = (
            self._findings, Detail("detail", checked), Lanes("lanes", checked), Use("use", checked),
        )  # fmt: skip

    def compose(self) -> ComposeResult:
        yield from (self._heading, *self._panels, Keys())

    def on_mount(self) -> None:
        self.call_after_refresh(self._check)

    def _heading_text(self) -> Text:
        verdict = self._checked.verdict
        summary = report.summary(verdict) if verdict else "checking"
        program = " ".join(verdict.program) if verdict else ""
        badge = " RECORDING ", "bold black on magenta"
        return row(
            " ", badge, " ", (self._recording.name, "bold"), f"  {summary}  ", (program, MUTED)
        )

    def _records(self) -> Iterator[Record]:
        worker = get_current_worker()
        return takewhile(lambda _: not worker.is_cancelled, file.records(self._recording))

    @work(thread=True)
    def _check(self) -> None:
        processes: dict[int, Activity] = {}
        try:
            verdict = judge(noting(self._records(), processes), self._suppressions)
        except (Damaged, OSError) as error:
            if not get_current_worker().is_cancelled:
                self.failure = str(error)
                self.call_from_thread(self.exit)
        else:
            if not get_current_worker().is_cancelled:
                self.call_from_thread(self._show, verdict, processes)

    def _show(self, verdict: Verdict, processes: dict[int, Activity]) -> None:
        self._checked.verdict, self._checked.processes = verdict, processes
        self._findings.findings = list(verdict.findings.values())
        self._heading.update(self._heading_text())
        self._redraw()
        self.refresh_bindings()

    def _redraw(self) -> None:
        if findings := self._findings.findings:
            self._checked.finding = findings[self._findings.cursor]
        for panel in self._panels:
            panel.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "reduce" or self._checked.finding is not None

    def action_reduce(self) -> None:
        if (finding := self._checked.finding) and not any(each.is_running for each in self.workers):
            self._tell(finding, plain("Reducing...", "bold cyan"))
            self._reduce(finding, Path(f"{self._recording.stem}-{self._findings.cursor + 1}.yaml"))

    @work(thread=True)
    def _reduce(self, finding: Finding, output: Path) -> None:
        from workbench.reduce.file import NotReducible, check_output, reduce, write
        from workbench.runner.suite import UsageError

        try:
            check_output(output, [self._recording])
            write(reduced := reduce(self._recording, finding), output)
            outcome = plain(f"✓ wrote {output}: {reduced.summary}", "bold green")
        except (NotReducible, UsageError, Damaged, OSError) as error:
            outcome = plain(f"✗ not reduced: {error}", "bold red")
        if not get_current_worker().is_cancelled:
            self.call_from_thread(self._tell, finding, outcome)

    def _tell(self, finding: Finding, outcome: Text) -> None:
        self._checked.outcomes[id(finding)] = outcome
        self._redraw()
