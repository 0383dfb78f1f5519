"""A panel of tables that can be searched and sorted. It shows one at a time."""

import re
from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from workbench.base.text import rough_size, time_text
from workbench.tables import Cell, Row, Table
from workbench.tui.look import MUTED, fitted, key, plain, row
from workbench.tui.search import Search
from workbench.tui.widgets.panel import ListPanel
from workbench.tui.widgets.scale import levels, plot, resampled

_FORMATS: dict[str, Callable[[float], str]] = {"bytes": rough_size, "seconds": time_text}
_GAP, _MARK = 2, 2
_NARROWEST, _NARROWEST_FIRST = 18, 28  # a text column is left out rather than made narrower
_PLOT_WIDTH = 8
_MOST_DETAIL = 3  # rows
_ROOM_FOR_PLOT = 14  # rows, for one that is three high


def _text(cell: Cell, unit: str) -> str:
    if isinstance(cell, str):
        return plain(cell).plain
    if isinstance(cell, int | float):
        return _FORMATS.get(unit, "{:,}".format)(cell) if cell else "·"
    return levels(resampled([max(each, 0) for each in cell], _PLOT_WIDTH), max([0, *cell]))


def order_of(cell: Cell) -> tuple[int, float, list[str | int]]:
    """Numbers fall. Text rises, with line 9 before line 10."""
    if isinstance(cell, str):
        parts = re.split(r"(\d{1,18})", cell)
        return 1 + (not cell), 0, [int(e) if at % 2 else e for at, e in enumerate(parts)]
    return 0, -(cell if isinstance(cell, int | float) else max([0, *cell])), []


def _cut(text: str, width: int) -> Text:
    """A place keeps its line."""
    if len(text) > width and re.fullmatch(r"(near )?\S+:\d+", text):
        text = f"…{text[1 - width :]}"
    return fitted(Text(text), width)


class TablePanel(ListPanel):
    FOOT_AT_BOTTOM = True
    BINDINGS: ClassVar[list[BindingType]] = [
        key("greater_than_sign", "sort(1)", "Sort", "Sort by the next or previous column", "< >"),
        key("v", "turn", "View", "Show this panel's next table"),
        key("enter", "choose", "Open", "Show what is behind this row"),
        Binding("less_than_sign", "sort(-1)", show=False),
    ]

    def __init__(
        self, name: str, title: str, nothing: str, choose: Callable[[Row], None] | None = None
    ) -> None:
        super().__init__(name, title)
        self.nothing, self.search = nothing, Search()
        self.rows: Sequence[Row] = ()
        self._choose = choose
        self._tables: Sequence[Table] = ()
        self._turns = 0
        self.sorted_by = ""  # or else the rows are in the table's own order
        self._stale = False  # rows are arranged only once they are looked at
        self._needed: dict[str, int] = {}  # by each column. They only widen, so as not to jitter
        self._widths: dict[str, int] = {}

    @property
    def table(self) -> Table | None:
        return self._tables[self._turns % len(self._tables)] if self._tables else None

    @property
    def selected(self) -> Row | None:
        self._arrange()
        return self.rows[self.cursor] if self.rows else None

    def put(self, tables: Sequence[Table]) -> None:
        self._tables, self._stale = tables, True
        self.redraw()

    def find(self, search: Search) -> None:
        self.search = search
        self.restart()

    def restart(self) -> None:
        self.cursor, self.rows, self._needed, self._stale = 0, (), {}, True
        self.scroll_to(y=0, animate=False, immediate=True)
        self.redraw()

    def _arrange(self) -> None:
        if self._stale:
            self._stale = False
            self.rows, cursor = self.arranged(self.table) if self.table else ((), 0)
            self.cursor = max(min(cursor, len(self.rows) - 1), 0)

    def arranged(self, table: Table) -> tuple[Sequence[Row], int]:
        """The rows to show, and the cursor. Unless that is at the top, it stays on its row."""
        rows = list(table.rows)
        if self.search:
            texts = ("\n".join(c for c in each.cells if isinstance(c, str)) for each in rows)
            rows = [each for each, t in zip(rows, texts, strict=True) if self.search.matches(t)]
        if self.sorted_by in table.columns:
            at = list(table.columns).index(self.sorted_by)
            rows.sort(key=lambda each: [order_of(cell) for cell in each.cells[at : at + 1]])
        words = self.rows[self.cursor].search if self.cursor and self.rows else ""
        same = (at for at, each in enumerate(rows) if words and each.search == words)
        return rows, min(same, key=lambda at: abs(at - self.cursor), default=self.cursor)

    def count_rows(self) -> int:
        self._arrange()
        table, self.head, self.foot = self.table, [], []
        self.heading(table.title if table else "")
        total = f"{self.cursor + 1:,} of {len(self.rows):,}" * (len(self.rows) > 1)
        self.caption(plain(f"/{self.search.text}  {total}".strip() if self.search else total))
        if table:
            self._fit(table)
            self.head = [*self._summary(table), *[self._header(table)] * bool(self.rows)]
            self.foot = self._detail(table)
            self.foot += self.wrapped(f"fix: {table.fix}", "green") if table.fix else []
        return len(self.rows) or 1

    def _cells(self, table: Table, each: Row) -> dict[str, str]:
        units = table.columns.items()
        return {name: _text(c, unit) for (name, unit), c in zip(units, each.cells, strict=False)}

    def _fit(self, table: Table) -> None:
        top, needed = self.scroll_offset.y, dict[str, int]()
        near = range(len(self.rows))[max(min(top, self.cursor) - 1, 0) :][: self.app.size.height]
        for at in near:
            for name, text in self._cells(table, self.rows[at]).items():
                if text:
                    least = needed.get(name) or self._needed.get(name, len(name))
                    needed[name] = max(least, Text(text).cell_len)
        self._needed = needed
        widths, left = dict[str, int](), self.room - _MARK + _GAP
        names = [name for name, unit in table.columns.items() if name in needed and unit != "note"]
        for name in sorted(names, key=lambda name: name not in (names[0], self.sorted_by)):
            least = _NARROWEST if widths else _NARROWEST_FIRST
            width = min(needed[name], least) if table.columns[name] == "text" else needed[name]
            if widths and width + _GAP > left:
                break
            widths[name], left = width, left - width - _GAP
        self._widths = widths = {name: widths[name] for name in names if name in widths}
        while left > 0 and (short := [name for name in widths if widths[name] < needed[name]]):
            widths[min(short, key=widths.__getitem__)] += 1
            left -= 1

    def _summary(self, table: Table) -> list[Text]:
        rows = [part for note in table.notes for part in self.wrapped(note)]
        if (top := max([0, *table.plot])) and (height := self.size.height) > len(rows) + 4:
            values, top = resampled(table.plot, self.room), top + top // 4  # a level line shows
            rows += [
                Text(e, "cyan") for e in plot(values, top, 3 if height >= _ROOM_FOR_PLOT else 1)
            ]
        return rows

    def _line(self, table: Table, cells: dict[str, str], mark: str) -> Text:
        text = Text(mark.ljust(_MARK))
        for name, width in self._widths.items():
            cell, unit = cells.get(name, ""), table.columns[name]
            part = _cut(cell if unit in ("text", "plot") else cell.rjust(width), width)
            if name == "source" or unit == "plot":
                part.stylize("cyan")
            text.append(part).append(" " * _GAP)
        return text[:-_GAP]

    def _header(self, table: Table) -> Text:
        text = Text(self._line(table, {name: name for name in self._widths}, "").plain, MUTED)
        if self.sorted_by in self._widths:
            start = self._starts()[self.sorted_by]
            text.stylize("bold underline yellow", start, start + self._widths[self.sorted_by])
        return text

    def _starts(self) -> dict[str, int]:
        starts, x = {}, _MARK
        for name, width in self._widths.items():
            starts[name], x = x, x + width + _GAP
        return starts

    def _detail(self, table: Table) -> list[Text]:
        """What there is no room for in the selected row."""
        if not (self.has_focus and self.rows):
            return []
        parts = [
            row((f"{name}: ", MUTED), text, "  ")
            for name, text in self._cells(table, self.rows[self.cursor]).items()
            if text.strip("·") and Text(text).cell_len > self._widths.get(name, 0)
        ]
        return self.hanging(Text(), row(*parts))[:_MOST_DETAIL] if parts else []

    def item(self, index: int) -> Text:
        if not (self.table and self.rows):
            return plain("Nothing matches. Esc clears." if self.search else self.nothing, MUTED)
        each = self.rows[index]
        text = self._line(self.table, self._cells(self.table, each), "!" * each.bad)
        if each.bad:
            text.stylize("bold red")
        return text

    def moved(self) -> None:
        self.redraw()
        self.reveal(self.cursor)

    def on_focus(self) -> None:
        self.call_after_refresh(self.moved)

    def on_blur(self) -> None:
        self.call_after_refresh(self.redraw)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {"turn": len(self._tables) > 1, "choose": bool(self._choose)}.get(action, True)

    def action_sort(self, by: int) -> None:
        if self.table:
            names = ["", *self.table.columns]
            at = names.index(self.sorted_by) if self.sorted_by in names else 0
            self.sorted_by = names[(at + by) % len(names)]
            self.restart()

    def action_turn(self) -> None:
        self._turns += 1
        self.restart()

    def action_choose(self) -> None:
        if self._choose and (selected := self.selected):
            self._choose(selected)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None and at.y == len(self.head) - 1:
            self.sorted_by = next((n for n, x in reversed(self._starts().items()) if x <= at.x), "")
            self.restart()
        elif event.chain == 2:
            self.action_choose()
