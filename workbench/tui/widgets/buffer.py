"""The inspector: one buffer's values, which bytes are written, and by which step."""

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from workbench.base.text import exact_size, rough_size
from workbench.tui.catalog import Catalog, Look, Scene
from workbench.tui.elements import HEX, Elements, Grid, parse_address
from workbench.tui.look import MUTED, SELECTED, key, plain, row
from workbench.tui.maps import MARGIN, Maps, head, place
from workbench.tui.snapshot import Data
from workbench.tui.widgets.finding import quoted
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from workbench.context.inspect import Page, Range

_DTYPES = (HEX, "int32", "float32", "float16", "bfloat16", "int64", "float64")
_NAMES_BEFORE = 3


def _bytes(start: int, end: int) -> str:
    return f"[{exact_size(start)} : {exact_size(end)}]"


class BufferPanel(Panel):
    TITLE = "8 Buffer"
    BINDINGS: ClassVar[list[BindingType]] = [
        key(
            "right", "along(1)", "", "Move through the values; Home and End go to the ends", "←→↑↓"
        ),
        key("enter", "ask", "Go to", "Go to a buffer, an index or a dtype", "enter"),
        key("right_parenthesis", "other(1)", "Buffer", "Go to the previous or next buffer", "( )"),
        key("full_stop", "range(1)", "Range", "Go to the previous or next byte range", ", ."),
        key("d", "dtype", "dtype", "Show the same bytes as another dtype"),
        key("exclamation_mark", "mismatch", "First wrong", "Go to the first wrong element"),
        Binding("left", "along(-1)", show=False),
        Binding("left_parenthesis", "other(-1)", show=False),
        Binding("comma", "range(-1)", show=False),
        Binding("home", f"along(-{1 << 60})", show=False),
        Binding("end", f"along({1 << 60})", show=False),
    ]

    def __init__(self, catalog: Catalog) -> None:
        super().__init__("buffer")
        self.fetch: Callable[[], None] | None = None  # a saved run has no worker to ask
        self._catalog = catalog
        self._buffer, self._dtype, self._offset = "", "", 0
        self._grid, self._grid_rows = Grid(), range(0)
        self._ranges: list[Range] = []

    @property
    def _buffers(self) -> dict[str, Data]:
        return {b["name"]: b for b in self.scene.snapshot.of_kind("buffer") if b["alive"]}

    @property
    def _elements(self) -> Elements | None:
        buffers = self._buffers
        if not (buffer := buffers.get(self._buffer) or next(iter(buffers.values()), None)):
            return None
        elements = Elements(buffer, self._dtype)
        return elements if elements.count else Elements(buffer)

    @property
    def _mismatch(self) -> Data:
        event = self.scene.snapshot.event
        detail = event["finding"].get("detail", {}) if event and event["finding"] else {}
        return detail if "window" in detail and detail.get("buffer") in self._buffers else {}

    def show(self, scene: Scene) -> None:
        moved, other = (
            scene.snapshot.moment != self.scene.snapshot.moment,
            scene.entry is not self.scene.entry,
        )
        self.scene = scene
        if other:
            self._go("", "", 0)
        if moved and self._mismatch:
            self.action_mismatch()
        self.redraw()

    def open(self, name: str) -> None:
        if name in self._buffers and name != self._buffer:
            self._go(name, "", 0)
        elif not name and self._mismatch:
            self.action_mismatch()

    def _go(self, buffer: str, dtype: str, offset: int) -> None:
        self._buffer, self._dtype, self._offset, self._grid.top = buffer, dtype, offset, -1
        self.redraw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._mismatch) if action == "mismatch" else True

    def action_mismatch(self) -> None:
        detail = self._mismatch
        width = Elements(self._buffers[detail["buffer"]], detail["dtype"]).width
        self._go(detail["buffer"], detail["dtype"], detail["first"] * width)

    def action_along(self, by: int) -> None:
        if elements := self._elements:
            index = max(0, min(self._offset // elements.width + by, elements.count - 1))
            self._offset = index * elements.width
            self.redraw()

    def action_move(self, rows: int) -> None:
        if self._grid_rows:
            self.action_along(rows * self._grid.columns)
        else:
            super().action_move(rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._grid.height)

    def action_other(self, by: int) -> None:
        if elements := self._elements:
            names = list(self._buffers)
            self._go(names[(names.index(elements.name) + by) % len(names)], "", 0)

    def action_range(self, by: int) -> None:
        if elements := self._elements:
            own = self._offset // elements.width
            starts = [-(-each.start // elements.width) for each in self._ranges][::by]
            self.action_along(next((s - own for s in starts if (s - own) * by > 0), 0))

    def action_dtype(self) -> None:
        if elements := self._elements:
            cycle = [*dict.fromkeys((self._buffers[elements.name]["facts"]["dtype"], *_DTYPES))]
            at = cycle.index(self._dtype) if self._dtype in cycle else 0
            self._go(elements.name, cycle[(at + 1) % len(cycle)], self._offset)

    async def action_ask(self) -> None:
        def go(text: str) -> None:
            if text and (current := self._elements):
                elements, index = parse_address(text, self._buffers, current)
                self._go(elements.name, elements.dtype, index * elements.width)

        about = (
            "Type a buffer, an index, a dtype, or all three. "
            'The index -1 is the last element, and "as hex" shows raw bytes.'
        )
        await self.app.push_screen(Prompt("Go to", about, "b[3, 17] as float32", go))

    def on_click(self, event: events.Click) -> None:
        at, elements = event.get_content_offset(self), self._elements
        if name := event.style.meta.get("buffer"):
            self.open(name)
        elif at is not None and elements and (y := at.y + self.scroll_offset.y) in self._grid_rows:
            index = self._grid.index_at(at.x, y - self._grid_rows.start)
            self.action_along(index - self._offset // elements.width)

    def draw(self) -> list[Text] | str:
        self._grid_rows, self._ranges = range(0), []
        if not (elements := self._elements):
            return "A buffer's values appear here once the case has allocated a buffer."
        self._offset = min(self._offset, (elements.count - 1) * elements.width)
        index, height = self._offset // elements.width, self.scrollable_content_region.height
        above = [self._names(elements.name), *self._facts(elements)]
        if why := self._why_not_kept():
            page, below = self._from_finding(elements), self._from_steps(elements.name)
            above += self.hanging(head("values"), plain(why, "yellow"))
        elif page := self._page(elements):
            self._ranges = page["ranges"]
            missing = f"{rough_size(page['unwritten'])} unwritten" if page["unwritten"] else ""
            above.append(row(head("written"), (page["map"], "blue"), " ", missing or "all"))
            above += self.hanging(head(""), plain(page["note"], "yellow")) * bool(page["note"])
            below = self._history(elements, page, max(height // 4, 3))
        else:
            return [*above, plain("Reading…", MUTED)]
        below = [*self._element(elements, page, index), *below]
        room = max(height - len(above) - len(below), 3)
        grid = self._grid.rows(elements, page, index, self.room, room) if page else []
        self._grid_rows = range(len(above), len(above) + len(grid))
        self.caption(plain(f"element {index:,} of {elements.count:,}"))
        return [*above, *grid, *below]

    def _why_not_kept(self) -> str:
        entry = self.scene.entry
        if not self.fetch or not entry:
            return "A saved run keeps no values, except those around a mismatch."
        if self.scene.past:
            return "Values at earlier steps are not kept. Press > to go to the latest step."
        if entry.status == "running":
            return "Values can be read once the case pauses or fails."
        if entry.held:
            return ""
        if entry.case:
            return "The buffers have been freed. Press v to run the case again and keep them."
        return "The buffers have been freed. They are restored when you type the next step."

    def _page(self, elements: Elements) -> "Page | None":
        """The latest of this buffer. If the cursor has moved since, another is on its way."""
        cells = max(self.room - MARGIN - 22, 8)
        wanted = Look(
            self.scene.snapshot.moment, elements.name, self._offset, elements.dtype, cells
        )
        if wanted != self._catalog.wanted and self.fetch:
            self._catalog.wanted = wanted
            self.fetch()
        look, page = self._catalog.page or (wanted, None)
        return page if look._replace(offset=self._offset, cells=cells) == wanted else None

    def _from_finding(self, elements: Elements) -> "Page | None":
        detail = self._mismatch
        if (detail.get("buffer"), detail.get("dtype")) != (elements.name, elements.dtype):
            return None
        window = detail["window"]
        pairs = enumerate(zip(window["got"], window["expected"], strict=True), window["start"])
        return {
            "first": window["start"], "values": window["got"], "note": "", "map": "",
            "expected": {index: wanted for index, (got, wanted) in pairs if got != wanted},
            "ranges": [], "ranges_before": 0, "ranges_after": 0, "unwritten": 0,
        }  # fmt: skip

    def _names(self, own: str) -> Text:
        names = list(self._buffers)
        first = max(names.index(own) - _NAMES_BEFORE, 0)
        text = row(head(f"{names.index(own) + 1} of {len(names)}"), "… " * bool(first))
        for name in names[first : first + self.room]:
            piece = plain(f" {name} ", SELECTED if name == own else "")
            piece.apply_meta({"buffer": name})
            text.append(piece)
        return text

    def _facts(self, elements: Elements) -> list[Text]:
        snapshot, buffer = self.scene.snapshot, self._buffers[elements.name]
        facts, region = buffer["facts"], snapshot.things.get(buffer["region"])
        where = place(facts["device"]) if facts["memory"] == "device" else facts["memory"]
        stream = f"stream {facts['stream']}" if facts["stream"] else "no stream"
        gone = facts["stream"] and not snapshot.things.get(buffer["stream"], {}).get("alive")
        about = row(
            (f"{facts['dtype']} {facts['shape']}", "bold"),
            (f" as {elements.dtype}" * (elements.dtype != facts["dtype"]), "bold cyan"),
            f", {rough_size(facts['size'])}, {where}, {stream}{' (destroyed)' * bool(gone)}",
            f", {'a view ' * buffer['view']}created at line {buffer['line']}",
        )
        rows = self.hanging(head(""), about)
        if region and region["memory"] == "mapped":
            rows += Maps(self.room, self.hanging).stripes(region, buffer["offset"], facts["size"])
        return rows

    def _element(self, elements: Elements, page: "Page | None", index: int) -> list[Text]:
        if not page or not 0 <= index - page["first"] < len(page["values"]):
            return []
        value, wanted = page["values"][index - page["first"]], page["expected"].get(index)
        text = row((f"{elements.name}{elements.subscript(index)} = {value}", "bold"))
        if wanted:
            first = " (the first wrong element)" * (index == self._mismatch.get("first"))
            text.append(plain(f", expected {wanted}{first}", "bold red"))
        rows, offset = self.hanging(Text(), text), index * elements.width
        own = (e for e in page["ranges"] if e.start < offset + elements.width and offset < e.end)
        for line in dict.fromkeys(each.written[0] for each in own if each.written):
            source = quoted(self.scene.entry.source if self.scene.entry else "", line)
            rows += self.hanging(
                plain(f"written by line {line}: "), plain(source.removeprefix("- "), "cyan")
            )
        return rows

    def _history(self, elements: Elements, page: "Page", most: int) -> list[Text]:
        ranges = page["ranges"]
        own = max((at for at, each in enumerate(ranges) if each.start <= self._offset), default=0)
        first = max(min(own - most // 2, len(ranges) - most), 0)
        rows = []
        for at, each in enumerate(ranges[first : first + most], first):
            touches = zip(("written", "read"), (each.written, each.read), strict=True)
            words = [each.state] * bool(each.state)
            words += [f"{verb} by line {by[0]} {by[1]}" for verb, by in touches if by]
            title = f"{' ›'[at == own]} bytes {_bytes(each.start, each.end)} "  # noqa: RUF001
            rows += self.hanging(
                plain(title, "bold" if at == own else MUTED), plain("; ".join(words))
            )
        before = page["ranges_before"] + first
        after = page["ranges_after"] + max(len(ranges) - first - most, 0)
        counts = [f"{n:,} {side}" for n, side in ((before, "before"), (after, "after")) if n]
        return rows + [plain(f"  more ranges: {' and '.join(counts)}", MUTED)] * bool(counts)

    def _from_steps(self, name: str) -> list[Text]:
        """By its name alone, so what went through a view or another mapping is missed."""
        touches = (
            f"line {mark.line} {verb} {name}{_bytes(start, start + size)}"
            for mark in reversed(self.scene.snapshot.marks)
            if not mark.work.get("captured")
            for verb, buffer, start, size in reversed(mark.work.get("uses", ()))
            if buffer == name
        )
        return [
            row(head("" if at else "last use"), text) for at, text in enumerate(islice(touches, 5))
        ]
