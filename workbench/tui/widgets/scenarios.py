"""The tree of scenarios: families, their scenarios, and the cases of each matrix."""

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from pathlib import PurePath
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType

from workbench.tui.catalog import Catalog, Entry
from workbench.tui.look import MARKS, MUTED, plain, row, spread
from workbench.tui.widgets.panel import ListPanel

# A branch wears the first of these that any of its cases has.
_URGENCY = (
    "running", "paused", "queued", "invalid", "error", "failed", "cancelled", "passed", "skipped",
)  # fmt: skip


class _Node(NamedTuple):
    depth: int
    label: str
    entries: list[Entry]
    branch: str = ""  # the key of a node that can be folded


class Scenarios(ListPanel):
    TITLE = "1 Scenarios"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,space", "fold", show=False)]

    def __init__(self, catalog: Catalog, pick: Callable[[Entry], None]) -> None:
        super().__init__("scenarios")
        self._pick = pick  # a message would arrive after the keys that are already on their way
        self.words = ""
        self._catalog = catalog
        self._visible: list[_Node] = []
        self._toggled: set[str] = set()  # families start open, and matrices closed
        self._built_from: object = None

    @property
    def matching(self) -> list[Entry]:
        return [entry for entry in self._catalog.entries if entry.matches(self.words)]

    @property
    def under_cursor(self) -> list[Entry]:
        return self._visible[self.cursor].entries if self._visible else []

    def _is_open(self, node: _Node) -> bool:
        return (node.depth == 0 or bool(self.words)) != (node.branch in self._toggled)

    def _build(self) -> None:
        console, entries = self._catalog.console, self.matching
        self._visible = [_Node(0, "console", [console])] if console and not self.words else []
        files = {entry.file for entry in self._catalog.entries}
        folders = {file: PurePath(file).parent.parts for file in files}
        levels = zip(*folders.values(), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        families: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            parts = folders[entry.file]
            name = PurePath(*(parts[shared:] or parts[-1:] or ["scenarios"])).as_posix()
            families[name][f"{entry.file}:{entry.heading['line']}"].append(entry)
        for name, scenarios in families.items():
            members = [entry for cases in scenarios.values() for entry in cases]
            self._visible.append(family := _Node(0, name, members, name))
            for key, cases in scenarios.items() if self._is_open(family) else ():
                node = _Node(1, cases[0].name, cases, key if cases[0].params else "")
                self._visible.append(node)
                if node.branch and self._is_open(node):
                    self._visible += [_Node(2, case.params, [case]) for case in cases]

    def count_rows(self) -> int:
        basis = (self._catalog.entries, self.words)
        if rebuilt := basis != self._built_from:
            self._built_from = basis
            self._build()
            self.cursor = max(0, min(self.cursor, len(self._visible) - 1))
        entry = self.scene.entry
        if entry and (entry not in self.under_cursor or rebuilt):
            holders = (at for at, node in enumerate(self._visible) if entry in node.entries)
            self.cursor = max(holders, default=self.cursor)
            self.call_after_refresh(lambda: self.reveal(self.cursor))
        self.caption(plain(f"filter: {self.words}" if self.words else ""))
        return len(self._visible) or 1

    def item(self, index: int) -> Text:
        if index >= len(self._visible):
            return plain("No scenario matches." if self._catalog.loaded else "Loading…", MUTED)
        node = self._visible[index]
        statuses = [entry.shown_status for entry in node.entries]
        mark, style = MARKS[next((status for status in _URGENCY if status in statuses), "new")]
        arrow = ("▾ " if self._is_open(node) else "▸ ") if node.branch else "  "
        label = row(
            (" " * node.depth + arrow, MUTED),
            (f"{mark} ", style),
            (node.label, "" if node.depth else "bold"),
        )
        count = f"{statuses.count('passed')}/{len(statuses)}" if node.branch else ""
        return spread(label, plain(count, MUTED), self.room)

    def moved(self) -> None:
        if entries := self.under_cursor:
            self._pick(entries[0])

    def action_fold(self) -> None:
        if self._visible:
            self._toggled ^= {self._visible[self.cursor].branch}
            self._build()
            self.redraw()

    def clicked(self) -> None:
        self.action_fold()
