"""The list of findings, and the selected one's story."""

from collections.abc import Callable
from string import ascii_uppercase

from rich.text import Text

from workbench.tui.feed.messages import Found, Line
from workbench.tui.look import MUTED, ON_BAD, plain, row
from workbench.tui.recording.state import State
from workbench.tui.widgets.panel import ListPanel, Panel

SIDES = ascii_uppercase
_ON_SIDE = f"bold red {ON_BAD}"


class Findings(ListPanel):
    """Its last row is about the run as a whole."""

    TITLE = "1 Findings"

    def __init__(self, state: State, on_move: Callable[[], None]) -> None:
        super().__init__("findings")
        self._state, self._on_move = state, on_move

    @property
    def selected(self) -> Found | None:
        findings = self._state.findings
        return findings[self.cursor] if self.cursor < len(findings) else None

    def count_rows(self) -> int:
        return len(self._state.findings) + 1

    def item(self, index: int) -> Text:
        findings, status = self._state.findings, self._state.status
        if index == len(findings):
            mark = ("✓ ", "green") if status.passed else ("· ", MUTED)
            return row(mark, (status.summary, "yellow" if status.remarks else MUTED))
        found = findings[index]
        times = f"  {found.count:,} times" * (found.count > 1)
        return row(("✗ ", "bold red"), f"{index + 1}. {found.title}", (times, MUTED))

    def moved(self) -> None:
        self._on_move()


class Why(Panel):
    TITLE = "Why"

    def __init__(self, state: State, findings: Findings) -> None:
        super().__init__("detail")
        self._state, self._findings = state, findings
        self.outcomes: dict[int, Text] = {}  # of reducing, by the finding's position

    def draw(self) -> list[Text] | str:
        found, status, rows = self._findings.selected, self._state.status, list[Text]()
        self._tallest, self.foot = 0, []
        if not found:
            if not (status.remarks or self._state.findings or self._state.ended):
                return "A finding appears here as soon as it arises, with its lines and its fix."
            remarks = (self.wrapped(each, "yellow") for each in status.remarks)
            return [*(part for each in remarks for part in each), *self.wrapped(status.summary)]
        if outcome := self.outcomes.get(self._findings.cursor):
            rows += self.hanging(Text(), outcome)
        for cause in found.causes:
            rows += self.wrapped(cause, "bold")
        for line in found.story:
            rows += self._rows_of(line)
        self.foot = self.wrapped(found.advice, "green") if found.advice else []
        return rows

    def _rows_of(self, line: Line) -> list[Text]:
        side = ("  ", "") if line.site is None else (SIDES[line.site % len(SIDES)], _ON_SIDE)
        head = row(side, " " * (line.site is not None))
        rows = self.hanging(head, row((line.place, "bold"), " ", line.text))
        for source in line.sources if line.site is not None else line.sources[:1]:
            rows += self.hanging(Text("    "), plain(source, "cyan"))
        return rows
