"""Lanes drawn in cells: their calls, the waits between them, and the waits that are missing."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len
from rich.text import Text

from workbench.tui.look import MUTED, SELECTED
from workbench.tui.timeline.axes import GLYPHS, NO_WAIT, Axis, Box
from workbench.tui.timeline.calls import NONE, Kind, Lane

_COLOURS = {Kind.MEMORY: "cyan", Kind.COPY: "green", Kind.KERNEL: "blue", Kind.GRAPH: "magenta"}
_ORDERING = "bold yellow"
_CELLS = {glyph: (glyph, _COLOURS.get(kind, _ORDERING)) for kind, glyph in GLYPHS.items()}
_MARKED = "bold black on red"
# Across, along, and the corners for an edge that comes from above and from below.
_WAIT, _CHOSEN, _MISSING = ("│─╰╭", "yellow"), ("┃━┗┏", "bold cyan"), ("┆╌╰╭", "bold red")
_FORKS = {frozenset(pair): "├" for pair in ("│╰", "│╭", "╰╭", "│├", "╰├", "╭├")}
_DOT, _BLANK = ("·", MUTED), (" ", MUTED)


class Canvas:
    def __init__(self, axis: Axis, lanes: Sequence[Lane], shown: range, pitch: int) -> None:
        """Only the `shown` lanes get cells, `pitch` rows apart, but edges come from all."""
        self._axis, self._timeline = axis, axis.timeline
        self._row = {lane: (at - shown.start) * pitch for at, lane in enumerate(lanes)}
        self._cells = {
            y: ([_BLANK if y % pitch else _DOT, _BLANK] * axis.width)[: axis.width]
            for y in range((len(shown) - 1) * pitch + 1)
        }
        self.lanes = {self._row[lanes[at]]: lanes[at] for at in shown}  # by row
        self.boxes = {y: list(axis.boxes(lane)) for y, lane in self.lanes.items()}

    def draw(self, selected: int | None, before: Sequence[int]) -> list[Text]:
        """`before` is what the selected call runs after."""
        timeline, calls = self._timeline, (box.call for row in self.boxes.values() for box in row)
        for call in () if self._axis.crowded else sorted(calls, reverse=True):
            self._edge(timeline.waited[call], call, *_WAIT)
        for earlier in before if selected is not None else ():
            self._edge(earlier, selected or 0, *_CHOSEN)
        for earlier, later in timeline.races:
            self._edge(earlier, later, *_MISSING, words=NO_WAIT)
        on_top = [*timeline.marked, *[selected] * (selected is not None)]
        for y, row in self.boxes.items():
            for box in row:
                if box.text in _CELLS:  # a screen may have thousands
                    self._cells[y][box.x] = _CELLS[box.text]
                else:
                    self._put(y, box.x, box.text, self._style(box))
        for box in filter(None, (self._axis.box(call or 0) for call in on_top)):
            style = self._style(box)
            if box.call == selected:
                style = f"{style} underline" if selected in timeline.marked else SELECTED
            self._put(self._row.get(timeline.lane_of[box.call], NONE), box.x, box.text, style)
        return [_text(cells) for cells in self._cells.values()]

    def _style(self, box: Box) -> str:
        if box.call in self._timeline.marked:
            return _MARKED
        if not (colour := _COLOURS.get(Kind(self._timeline.kinds[box.call]))):
            return _ORDERING
        outline = box.call in self._timeline.captured or (box.width == 1 and box.text != "▏")
        return colour if outline else f"black on {colour}"

    def _put(self, y: int, x: int, text: str, style: str) -> None:
        cells = self._cells.get(y, [])
        for character in text:
            if (width := cell_len(character)) and 0 <= x <= len(cells) - width:
                cells[x : x + width] = [(character, style), ("", style)][:width]
            x += width

    def _edge(self, source: int, target: int, lines: str, style: str, words: str = "") -> None:
        """Straight down or up from the source, then along the target's lane."""
        lane_of = self._timeline.lane_of
        end = self._axis.box(target)
        if source == NONE or not end or lane_of[source] is lane_of[target]:
            return
        across, along, down, up = tuple(lines)
        start, y = self._axis.box(source), self._row.get(lane_of[target], NONE)
        x = -1
        if start and (top := self._row.get(lane_of[source])) is not None:
            is_work = self._timeline.kinds[source] >= Kind.MEMORY
            x = min(start.x + (start.width - 1) * is_work, end.x)
            for between in self._cells.keys() & range(min(top, y) + 1, max(top, y)):
                self._join(between, x, across, style)
            self._join(y, x, down if top < y else up, style)
        room = end.x - x - 1
        if words:
            line = (words if room > len(words) else "").rjust(room - 1, along) + "▶"
        else:
            line = along * room
        self._put(y, x + 1, line[: max(room, 0)], style)

    def _join(self, y: int, x: int, piece: str, style: str) -> None:
        if y in self._cells:
            pair = frozenset((piece, self._cells[y][x][0]))
            self._put(y, x, _FORKS.get(pair, piece), style)


def _text(cells: list[tuple[str, str]]) -> Text:
    text = Text()
    for style, run in groupby(cells, itemgetter(1)):
        text.append("".join(map(itemgetter(0), run)), style)
    return text
