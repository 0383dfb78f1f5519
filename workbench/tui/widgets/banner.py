"""The top row: the back end, its devices, and the totals."""

from collections import Counter

from rich.text import Text
from textual.widget import Widget

from workbench.base.text import counted, rough_size
from workbench.reports.wording import fallback_text
from workbench.runner.events import MachineData
from workbench.tui.catalog import Catalog
from workbench.tui.look import MARKS, MUTED, plain, row, spread

_COUNTED = ("passed", "failed", "error", "skipped", "invalid")


class Banner(Widget):
    def __init__(self, catalog: Catalog, saved: str = "") -> None:
        super().__init__()
        self._catalog = catalog
        self._saved = saved
        self.machine: MachineData | None = None  # of the case on show, which may have more devices

    def render(self) -> Text:
        machine, totals = self.machine or self._catalog.machine, self._catalog.totals()
        left = row((" workbench ", "bold"))
        if self._saved:
            left.append(row((" SAVED RUN ", "bold black on magenta"), " "))
        if machine:
            badge = (
                ("SIMULATED", "yellow") if machine["simulated"] else (machine["backend"], "green")
            )
            kinds = Counter(f"{d['name']}, {rough_size(d['memory'])}" for d in machine["devices"])
            devices = "; ".join(f"{count} x {kind}" for kind, count in kinds.items())
            why = f"{fallback_text(machine)}: " * machine["fell_back"]
            left.append(
                row((f" {badge[0].upper()} ", f"bold black on {badge[1]}"), " ", why, devices)
            )
        else:
            left.append(plain(self._catalog.notice, "yellow"))
        left.append(plain(f"  {self._saved}", MUTED))
        words = self.size.width >= 110
        counts = [
            (f"{MARKS[status][0]} {totals[status]}{f' {status}' * words}  ", MARKS[status][1])
            for status in _COUNTED
            if totals[status]
        ]
        left_out = totals.pop("by request", 0)
        cases = f"{'of ' * bool(counts)}{counted(totals.total(), 'case')}"
        cases += f", {counted(left_out, 'benchmark')} not run" * bool(left_out and words)
        return spread(left, row(*counts, (f"{cases} ", MUTED)), self.size.width)
