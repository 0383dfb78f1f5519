"""What is new, remaining and fixed, between two runs or two recordings."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import PurePath
from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from workbench.findings.baseline import Baseline, Change, Failure, tally
from workbench.tables import Row, Table
from workbench.tui.catalog import BAD, Catalog, Entry
from workbench.tui.look import key
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.table import TablePanel

_COLUMNS = {
    "state": "text", "finding": "text", "before": "count", "after": "count", "because": "text",
    "fix": "note",
}  # fmt: skip
_TICK = 0.25


def table_of(changes: Sequence[Change], notes: Sequence[str]) -> Table:
    def row(change: Change) -> Row:
        before, after = (each.times if each else 0 for each in (change.before, change.after))
        fix = change.after.fix if change.after else ""
        cells = change.state, change.failure.title, before, after, change.because, fix
        return Row(cells, bad=change.state == "new")

    return Table("", _COLUMNS, list(map(row, changes)), [tally(changes), *notes])


class Comparison(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape,q,c", "app.pop_screen", "Close", "Close")]

    def __init__(self, earlier: str, later: str) -> None:
        super().__init__()
        self._panel = TablePanel("comparison", f"{earlier} → {later}", "")

    def table(self) -> Table:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._panel, Keys())

    def on_mount(self) -> None:
        self.set_focus(self._panel)
        self._tick()
        self.set_interval(_TICK, self._tick)

    def _tick(self) -> None:
        if (table := self.table()) != self._panel.table:
            self._panel.put([table])


def _name(entry: Entry) -> tuple[str, ...]:
    """The same wherever the file lies, and on whichever node it ran."""
    return PurePath(entry.file).name, entry.name, str(entry.heading["params"])


def _failures(catalog: Catalog) -> list[Failure]:
    found: dict[Hashable, Failure] = {}
    for entry in catalog.entries:
        if entry.result and entry.status in BAD:
            finding = entry.result["finding"]
            kind, fix = (finding["kind"], finding["hint"] or "") if finding else (entry.status, "")
            first = Failure(
                [(_name(entry), kind)], f"{kind} in {entry.file}: {entry.title}", 0, fix
            )
            found.setdefault(first.keys[0], first).times += 1
    return list(found.values())


class RunComparison(Comparison):
    def __init__(self, earlier: Catalog, later: Catalog, names: tuple[str, str]) -> None:
        super().__init__(*names)
        self._earlier, self._later = earlier, later

    def table(self) -> Table:
        before, after = map(_by_name, (self._earlier, self._later))

        def doubt(failure: Failure) -> str:
            name, _ = cast(tuple[tuple[str, ...], str], failure.keys[0])
            results = [entry.result for entry in after[name]]
            if not results or not all(results):
                return "its case has not run"
            if statuses := {each["status"] for each in results if each} - {"passed"}:
                return "its case was skipped" if statuses == {"skipped"} else "it fails otherwise"
            was_real = any(e.result and not e.result["simulated"] for e in before[name])
            return "it was only simulated" * (
                was_real and any(r and r["simulated"] for r in results)
            )

        sides = {"before": self._earlier, "after": self._later}
        notes = [
            f"{side}: simulated"
            for side, c in sides.items()
            if c.machine and c.machine["simulated"]
        ]
        return table_of(
            Baseline(_failures(self._earlier)).changes(_failures(self._later), doubt), notes
        )


def _by_name(catalog: Catalog) -> dict[tuple[str, ...], list[Entry]]:
    entries = defaultdict(list)
    for entry in catalog.entries:
        entries[_name(entry)].append(entry)
    return entries
