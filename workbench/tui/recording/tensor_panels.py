"""The list of a process's tensors, and the life of the selected one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.base.text import rough_size
from workbench.tables import Row, Table
from workbench.tui.recording.state import Process
from workbench.tui.recording.tensors import Use
from workbench.tui.timeline.calls import NONE, Kind
from workbench.tui.timeline.rows import Array
from workbench.tui.widgets.table import TablePanel, order_of

_COLUMNS = {
    "allocated at": "text", "size": "bytes", "time": "seconds", "freed at": "text", "by": "text",
    "source": "text",
}  # fmt: skip
_USES = {
    "use": "text", "line": "text", "by": "text", "stream": "text", "times": "count",
    "first at": "seconds", "source": "text",
}  # fmt: skip


class _Rows(Sequence[Row]):
    """There can be millions, so each is made when it is drawn."""

    def __init__(self, process: Process, order: Array) -> None:
        self._process, self.order = process, order
        self.tensors = process.tensors.rows["tensor"][order]

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, index: Any) -> Any:
        rows, known, at = (
            self._process.tensors.rows,
            self._process.timeline.known,
            self.order[index],
        )
        made, freed = known[rows["what"][at]], rows["freed"][at]
        cells = (
            made.place, int(rows["size"][at]), known.since(float(rows["time"][at])),
            "not freed" if freed == NONE else known[freed].place,
            "an allocator" if rows["level"][at] else "the driver", made.source,
        )  # fmt: skip
        return Row(cells)


class Life(TablePanel):
    def __init__(self, go_to: Callable[[int], None]) -> None:
        super().__init__("life", "Life", "", self._open)
        self._go_to = go_to
        self._calls: dict[int, int] = {}  # by the id of a row

    def _open(self, row: Row) -> None:
        if (call := self._calls[id(row)]) >= 0:
            self._go_to(call)

    def follow(self, process: Process, row: int) -> None:
        tensors = process.tensors
        uses = list(tensors.life(row))
        rows = [self._row(process, use) for use in uses]
        self._calls = {id(each): use.call for each, use in zip(rows, uses, strict=True)}
        notes = {
            "an allocator hands out its blocks from this memory": tensors.rows["segment"][row],
            "kernels were not measured, so their uses are missing": not process.latest.measured,
            "its earliest uses are only in the saved recording": uses[0].call < 0,
        }
        size, address = (int(tensors.rows[name][row]) for name in ("size", "address"))
        title = f"{rough_size(size)} at {address:#x}, from {uses[0].what.place}"
        self.put([Table(title, _USES, rows, [note for note in notes if notes[note]])])

    def _row(self, process: Process, use: Use) -> Row:
        what, timeline, kept = use.what, process.timeline, use.call >= 0
        is_work = what.kind > Kind.MEMORY
        cells = (
            use.verb, what.place, (what.name or what.verb) * is_work,
            timeline.lane_of[use.call].name if kept and is_work else "", use.times,
            timeline.time(use.call) if kept else 0, what.source,
        )  # fmt: skip
        return Row(cells)


class TensorList(TablePanel):
    def __init__(self, life: Life) -> None:
        super().__init__("tensors", "6 Tensors", "No allocation so far.", self._open)
        self._life, self._title = life, ""
        self._process: Process | None = None
        self._only: list[int] | None = None  # the tensors of a finding or of a call

    def _open(self, row: Row) -> None:
        self.screen.set_focus(self._life)

    def follow(self, process: Process) -> None:
        if process is not self._process:
            self._process, self._only, self._title = process, None, ""
            self.rows, self.cursor = (), 0
        self.put([Table(self._title, _COLUMNS, ())])

    def show_only(self, tensors: list[int] | None, title: str = "") -> None:
        self._only, self._title = tensors, title
        self.nothing = (
            "It has none that is kept." if tensors is not None else "No allocation so far."
        )
        self.put([Table(title, _COLUMNS, ())])
        self.restart()

    @property
    def is_narrowed(self) -> bool:
        return self._only is not None

    def arranged(self, table: Table) -> tuple[Sequence[Row], int]:
        if not (process := self._process):
            return (), 0
        tensors, before = process.tensors, self.rows
        if self._only is not None:
            order = tensors.rows_of(np.array(self._only, int))
        else:
            order = tensors.matching(self.search)
        if self.sorted_by:
            order = order[self._keys(process)[order].argsort(kind="stable")]
        rows, cursor = _Rows(process, order), 0
        if self.cursor and isinstance(before, _Rows) and len(order):
            cursor = int((rows.tensors == before.tensors[self.cursor]).argmax())
        self._follow_life(rows, cursor)
        return rows, cursor

    def _keys(self, process: Process) -> Array:
        rows, known = process.tensors.rows, process.timeline.known
        if numbers := {"size": "size", "time": "time", "by": "level"}.get(self.sorted_by):
            return -rows[numbers]
        texts = [each.source if self.sorted_by == "source" else each.place for each in known]
        ranks = {text: at for at, text in enumerate(sorted(set(texts), key=order_of))}
        by_what = np.array([*map(ranks.__getitem__, texts), -1])  # the last is for NONE
        keys: Array = by_what[rows["freed" if self.sorted_by == "freed at" else "what"]]
        return keys

    def _follow_life(self, rows: Sequence[Row], cursor: int) -> None:
        if self._process and isinstance(rows, _Rows) and rows:
            self._life.follow(self._process, int(rows.order[cursor]))
        else:
            self._life.put([])

    def action_move(self, rows: int) -> None:
        super().action_move(rows)
        self._follow_life(self.rows, self.cursor)
        self._life.restart()
