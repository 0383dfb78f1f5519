"""What is new, remaining and fixed, between two runs or two recordings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import PurePath
from typing import Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from workbench.tables import Row, Table
from workbench.tui.catalog import BAD, Catalog, Entry
from workbench.tui.look import key
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.table import TablePanel

_STATES = ("new", "remaining", "unjudged", "fixed")
_COLUMNS = {
    "state": "text", "finding": "text", "before": "count", "after": "count", "because": "text",
    "fix": "note",
}  # fmt: skip
_TICK = 0.25


class Failure(NamedTuple):
    key: Hashable
    title: str
    times: int
    fix: str


def compared(
    before: Iterable[Failure],
    after: Iterable[Failure],
    doubt: Callable[[Any], str],
    notes: Sequence[str] = (),
) -> Table:
    """A failure that has gone is fixed only if there is no `doubt` that it was looked for."""
    earlier, rows = defaultdict(list), []
    for each in before:
        earlier[each.key].append(each)  # lines that read alike have the same key
    for each in after:
        times = earlier[each.key].pop(0).times if earlier[each.key] else 0
        cells = "remaining" if times else "new", each.title, times, each.times, "", each.fix
        rows.append(Row(cells, bad=not times))
    for each in (each for gone in earlier.values() for each in gone):
        why = doubt(each.key)
        rows.append(Row(("unjudged" if why else "fixed", each.title, each.times, 0, why, "")))
    rows.sort(key=lambda row: _STATES.index(str(row.cells[0])))
    counts = Counter(row.cells[0] for row in rows)
    shown = (state for state in _STATES if counts[state] or state != "unjudged")
    return Table("", _COLUMNS, rows, [", ".join(f"{counts[s]} {s}" for s in shown), *notes])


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
            first = Failure((_name(entry), kind), f"{kind} in {entry.file}: {entry.title}", 0, fix)
            own = found.get(first.key, first)
            found[own.key] = own._replace(times=own.times + 1)
    return list(found.values())


class RunComparison(Comparison):
    def __init__(self, earlier: Catalog, later: Catalog, names: tuple[str, str]) -> None:
        super().__init__(*names)
        self._earlier, self._later = earlier, later

    def table(self) -> Table:
        before, after = map(_by_name, (self._earlier, self._later))

        def doubt(key: tuple[tuple[str, ...], str]) -> str:
            results = [entry.result for entry in after[key[0]]]
            if not results or not all(results):
                return "its case has not run"
            if statuses := {each["status"] for each in results if each} - {"passed"}:
                return "its case was skipped" if statuses == {"skipped"} else "it fails otherwise"
            was_real = any(e.result and not e.result["simulated"] for e in before[key[0]])
            return "it was only simulated" * (
                was_real and any(r and r["simulated"] for r in results)
            )

        sides = {"before": self._earlier, "after": self._later}
        notes = [
            f"{side}: simulated"
            for side, c in sides.items()
            if c.machine and c.machine["simulated"]
        ]
        return compared(_failures(self._earlier), _failures(self._later), doubt, notes)


def _by_name(catalog: Catalog) -> dict[tuple[str, ...], list[Entry]]:
    entries = defaultdict(list)
    for entry in catalog.entries:
        entries[_name(entry)].append(entry)
    return entries
