"""A table of the cases that have run."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from workbench.base.text import counted, time_text
from workbench.reports.wording import metrics_text
from workbench.runner.events import CaseResult
from workbench.tui.catalog import BAD, Catalog, Entry
from workbench.tui.look import MARKS, MUTED, fitted, key, plain, row
from workbench.tui.widgets.panel import ListPanel

_FILTERS = {"all": (), "failed": BAD, "passed": ("passed",), "skipped": ("skipped",)}


def _outcome(result: CaseResult) -> Text:
    if result["reason"] and result["status"] == "skipped":
        return plain(result["reason"], "yellow")
    if finding := result["finding"]:
        return plain(f"{finding['kind']} on line {finding['line']}", "red")
    steps = result["steps"][-1000:]
    if timed := [step["metrics"] for step in steps if "timer" in step["metrics"]]:
        return plain(metrics_text(timed[-1]).partition(", ")[0].partition(" (")[0], "green")
    unjudged = sum("unjudged" in step for step in steps)
    return plain(f"{counted(unjudged, 'step')} unjudged" * bool(unjudged), "yellow")


class Results(ListPanel):
    TITLE = "6 Results"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("s", "next_filter", "Status", "Show all, failed, passed or skipped cases")
    ]

    def __init__(self, catalog: Catalog, pick: Callable[[Entry], None]) -> None:
        super().__init__("results")
        self._pick = pick
        self._catalog = catalog
        self._filter = "all"
        self._entries: list[Entry] = []

    def count_rows(self) -> int:
        wanted, entry = _FILTERS[self._filter], self.scene.entry
        self._entries = [
            e for e in self._catalog.entries if e.result and (not wanted or e.status in wanted)
        ]
        self.cursor = self._entries.index(entry) if entry and entry in self._entries else -1
        if self.cursor >= 0 and not self.has_focus:
            self.call_after_refresh(lambda: self.reveal(max(self.cursor, 0)))
        self.caption(plain(f"showing {self._filter}: {len(self._entries)}"))
        return len(self._entries) or 1

    def item(self, index: int) -> Text:
        entry = self._entries[index] if index < len(self._entries) else None
        if not entry or not (result := entry.result):
            none = "has run yet" if self._filter == "all" else self._filter
            return plain(f"No case {none}.", MUTED)
        mark, style = MARKS[result["status"]]
        roomy = self.room >= 70
        seconds = time_text(result["seconds"]) * bool(result["seconds"])
        took = f"{seconds:>8}  " if roomy else " "
        title = self.room - (max(26, self.room * 2 // 5) if roomy else 14) - len(took) - 10
        # Cases of one matrix differ only in their parameters, so the name gives way first.
        name = plain(entry.name)
        name.truncate(max(title - len(entry.params) - 1, 1), overflow="ellipsis")
        return row(
            (f"{mark} {result['status']:<8}", style),
            fitted(row(name, (f" {entry.params}" * bool(entry.params), "cyan")), title),
            (took, MUTED),
            _outcome(result),
        )

    def moved(self) -> None:
        if self._entries:
            self._pick(self._entries[self.cursor])

    def action_next_filter(self) -> None:
        names = list(_FILTERS)
        self._filter = names[(names.index(self._filter) + 1) % len(names)]
        self.redraw()
