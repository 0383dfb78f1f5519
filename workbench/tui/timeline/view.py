"""One look at a timeline: its axis, the lanes in view and the selected call, as rows of text."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby, islice
from typing import Literal

from rich.text import Text

from workbench.base.text import counted, rough_size
from workbench.tui.look import MUTED, fitted, plain, row
from workbench.tui.timeline.axes import BRIEF, Axis, Box, OrderAxis, TimeAxis
from workbench.tui.timeline.calls import Kind, Lane, Timeline
from workbench.tui.timeline.canvas import Canvas
from workbench.tui.widgets.scale import levels

_WIDEST_NAME = 20
_MOST_BEFORE = 6
_USUAL_ABOUT = 4  # rows


def _name(lane: Lane) -> Text:
    if lane.kind == "host" or not lane.alive:
        return plain("† " * (not lane.alive) + lane.name, MUTED)
    return plain(lane.name, "bold")


class View:
    def __init__(self, timeline: Timeline, room: int) -> None:
        self.timeline, self.room = timeline, room
        self.selected: int | None = None
        self.unfolded = False
        self.top = 0  # the first lane in view
        self._lanes: list[Lane] = []
        self._boxes: dict[int, list[Box]] = {}  # by row of the screen
        self._fold_row = 0
        self._follow = True  # whether the selected call's lane is to be brought into view
        self._keeps: Literal["all", "end", ""] = ""  # what stays in view as calls are added
        self._amounts = {f"{kind} memory": amount for kind, amount in timeline.amounts.items()}
        longest = max(map(len, (*self._amounts, *(s.name for s in timeline.streams))), default=0)
        self.margin = min(max(longest + 2, 8), _WIDEST_NAME, room // 3) + 1
        self.axis: Axis = OrderAxis(timeline, max(room - self.margin, 8))

    def renewed(self, dropped: int) -> "View":
        """The same look, once the timeline has gained calls and has lost its first ones."""
        view, axis = View(self.timeline, self.room), self.axis
        view.unfolded, view.top = self.unfolded, self.top
        assert isinstance(axis, OrderAxis) and isinstance(view.axis, OrderAxis)
        keeps = self._keeps * (axis.end == len(axis.calls))
        if keeps == "all" and not axis.first:
            view.show_all()
        elif keeps:
            view.show_latest(axis.level)
        else:
            view.axis.go_to(axis.first - dropped, axis.level)
            if self.selected is not None and self.selected >= dropped:
                view.selected, view._follow = self.selected - dropped, self._follow
        return view

    def show_calls(self, first: int, last: int, selected: int) -> None:
        self.axis = axis = OrderAxis(self.timeline, self.axis.width)
        axis.show(first, last)
        self.select(selected)
        self._keeps = ""

    def show_finding(self) -> bool:
        """Bring the accesses of the latest finding into view, if there is one."""
        timeline = self.timeline
        if not (calls := timeline.races[-1] if timeline.races else sorted(timeline.marked)):
            return False
        self.show_calls(calls[0], calls[-1], calls[-1])
        return True

    def show_latest(self, level: int | None) -> None:
        self.axis = axis = OrderAxis(self.timeline, self.axis.width)
        self._keeps = "end"
        if level is None:
            axis.show(0, len(axis.calls) - 1, BRIEF)
        else:
            axis.go_to(len(axis.calls), level)

    def show_all(self) -> None:
        self.axis.whole()
        self._follow, self._keeps = True, "" if self.selected is not None else "all"

    def show_end(self) -> None:
        self.select(self.axis.calls[-1])
        self._keeps = "end"

    def flip_axis(self) -> None:
        kind = TimeAxis if isinstance(self.axis, OrderAxis) else OrderAxis
        self.axis = kind(self.timeline, self.axis.width)
        if self.selected is not None:
            self.select(self.selected if self.selected in self.axis.calls else None)

    def select(self, call: int | None) -> None:
        self.selected, self._follow, self._keeps = call, True, ""
        if call is not None:
            self.axis.reveal(call)

    def _seen(self) -> Box | None:
        return None if self.selected is None else self.axis.box(self.selected)

    def _nearest(self, boxes: list[Box], x: int) -> Box | None:
        return min(boxes, key=lambda b: max(b.x - x, x - b.x - b.width + 1, 0), default=None)

    def step(self, by: int) -> None:
        """Select a later or an earlier call. If none is selected in view, the last that is."""
        calls = self.axis.calls
        if seen := self._seen():
            self.select(calls[max(0, min(bisect_left(calls, seen.call) + by, len(calls) - 1))])
        else:
            self.select(max((b.call for row in self._boxes.values() for b in row), default=None))

    def change_lane(self, by: int) -> None:
        seen = self._seen()
        lanes = [lane for lane in self._lanes if self.axis.is_busy(lane)]
        if not seen or (own := self.timeline.lane_of[seen.call]) not in lanes:
            self.step(0)
        elif (lane := lanes[max(0, min(lanes.index(own) + by, len(lanes) - 1))]) is not own:
            self.select((self._nearest(list(self.axis.boxes(lane)), seen.x) or seen).call)

    def zoom(self, by: int, x: int | None = None) -> None:
        """Around a column of the screen, or else the selected call."""
        self._follow = True
        if x is None and (seen := self._seen()):
            self.axis.zoom(by, seen.x, seen.call)
        else:
            self.axis.zoom(by, self.axis.width // 2 if x is None else max(x - self.margin, 0))

    def click(self, x: int, y: int) -> None:
        if y not in self._boxes:
            self.unfolded ^= y == self._fold_row
        elif box := self._nearest(self._boxes[y], x - self.margin):
            self.select(box.call)

    def rows(self, height: int, wrap: Callable[[Text], list[Text]]) -> list[Text]:
        timeline, axis = self.timeline, self.axis
        every = [*timeline.streams, *[timeline.host] * bool(timeline.host.calls)]
        busy = [lane for lane in every if axis.is_busy(lane)]
        self._lanes = lanes = every if self.unfolded else busy
        before = [] if self.selected is None else self._before(self.selected)
        ranges, amounts = self._range_rows(), self._amount_rows()
        about = [part for text in self._about(before) for part in wrap(text)]
        spare = height - 2 - len(ranges) - len(amounts)  # the ruler, and the count of lanes
        if len(about) > (most := max(spare - len(lanes), spare // 2, 1)):
            about[most - 1 :] = [
                plain(f"and {len(about) - most + 1} more rows (press z to show)", MUTED)
            ]
        shown = self._scroll(max(spare - len(about), 2))
        roomy = 2 * len(lanes) + max(len(about), _USUAL_ABOUT) <= spare + 1
        canvas = Canvas(axis, lanes, shown, 1 + roomy)
        followed = [call for call, _ in before[:_MOST_BEFORE]] if axis.crowded else []
        drawn = canvas.draw(self.selected, followed)
        names = {y: _name(lane) for y, lane in canvas.lanes.items()}
        self._boxes = {y + 1 + len(ranges): boxes for y, boxes in canvas.boxes.items()}
        self._fold_row = len(drawn) + 1 + len(ranges)
        return [
            *ranges,
            self._ruler(),
            *(row(self._head(names.get(y, Text())), text) for y, text in enumerate(drawn)),
            self._hidden(shown, len(every) - len(busy)),
            *amounts,
            *about,
        ]

    def _head(self, name: Text) -> Text:
        return row(fitted(name, self.margin - 1), " ")

    def _scroll(self, height: int) -> range:
        lanes, timeline = self._lanes, self.timeline
        marked = {timeline.lane_of[call] for call in timeline.marked}
        places = [at for at, lane in enumerate(lanes) if lane in marked]
        if places and places[-1] - places[0] >= height:  # both accesses must be in view
            lanes.sort(key=lambda lane: lane not in marked)
        wanted = [*timeline.marked] if self.selected in timeline.marked else []
        for call in (*wanted, self.selected) if self._follow and self._seen() else ():
            if call is not None and (lane := timeline.lane_of[call]) in lanes:
                self.top = max(min(self.top, lanes.index(lane)), lanes.index(lane) - height + 1)
        self.top, self._follow = max(min(self.top, len(lanes) - height), 0), False
        return range(self.top, min(self.top + height, len(lanes)))

    def _ruler(self) -> Text:
        (unit, ticks), text, seen = self.axis.ruler(), "", self._seen()
        caret = seen.x if seen else -1
        ticks = [(x, tick) for x, tick in ticks if not x <= caret <= x + len(tick) or x == caret]
        own = dict(ticks).get(caret, "").lstrip("╷")
        for x, tick in sorted((dict(ticks) | ({caret: f"▼{own}"} if seen else {})).items()):
            if x == caret or ((not text or len(text) < x) and x + len(tick) <= self.axis.width):
                text = text.ljust(x) + tick
        return row(self._head(plain(unit, MUTED)), (text, MUTED))

    def _hidden(self, shown: range, idle: int) -> Text:
        parts = [f"↑ {counted(shown.start, 'more lane')}"] * bool(shown.start)
        if below := len(self._lanes) - shown.stop:
            parts.append(f"↓ {counted(below, 'more lane')}")
        if idle:
            lanes = counted(idle, "idle lane")
            parts.append(
                f"▾ {lanes} shown (press . to hide)"
                if self.unfolded
                else f"▸ {lanes} hidden (press . to show)"
            )
        if isinstance(self.axis, TimeAxis):
            parts.append(f"measured: {self.timeline.timed}")
        elif self.timeline.dropped and self.axis.box(0):
            parts.append(self.timeline.about_dropped())
        return plain("   ".join(parts), MUTED)

    def _range_rows(self) -> list[Text]:
        """The outermost ranges that tell the calls in view apart."""
        if not isinstance(self.axis, OrderAxis):
            return []
        ranges = self.timeline.ranges
        cells = [each for width, call, _ in self.axis.columns() for each in [ranges(call)] * width]
        if not (deepest := max(map(len, cells), default=0)):
            return []
        depth = next(
            (d for d in range(1, deepest) if len({c[:d] for c in cells if c}) > 1), deepest
        )
        text = Text()
        for names, same in groupby(each[:depth] for each in cells):
            name = plain(f"▏{' / '.join(names)}" * bool(names), "magenta")
            text.append(fitted(name, len(list(same))))
        return [row(self._head(plain("range", MUTED)), text)]

    def _amount_rows(self) -> list[Text]:
        if not isinstance(self.axis, OrderAxis):
            return []
        rows, columns = [], list(self.axis.columns()) if self._amounts else []
        for name, amount in self._amounts.items():
            values = [v for width, *calls in columns for v in [amount.most(*calls)] * width]
            rows.append(row(self._head(plain(name, MUTED)), (levels(values, amount.peak), "cyan")))
        peaks = ", ".join(f"{rough_size(a.peak)} of {name}" for name, a in self._amounts.items())
        return rows + [row(self._head(plain("peak", MUTED)), (peaks, MUTED))] * bool(rows)

    def _before(self, call: int) -> list[tuple[int, str]]:
        return list(islice(self.timeline.runs_after(call), _MOST_BEFORE + 1))

    def _about(self, before: list[tuple[int, str]]) -> list[Text]:
        timeline, call = self.timeline, self.selected
        if call is None:
            return []
        facts = timeline.facts(call) + ["press Enter to see them"] * (
            timeline.kinds[call] == Kind.GRAPH
        )
        rows = [row((timeline.describe(call), "bold"), "  ", (timeline.source(call), "cyan"))]
        for earlier, later in timeline.races:
            if call in (earlier, later):
                how = "does not wait for A" if call == later else "races with B"
                other = timeline.describe(earlier + later - call)
                rows.append(plain(f"✗ {how}: {other}", "bold red"))
        rows += [plain("; ".join(facts))] * bool(facts)
        rows += [
            row(("runs after ", MUTED), timeline.describe(earlier), (f": {why}", MUTED))
            for earlier, why in before[:_MOST_BEFORE]
        ]
        if len(before) > _MOST_BEFORE:
            rows.append(plain("and after more calls, which are not listed", MUTED))
        elif not before:
            kept = " on this timeline" * bool(timeline.dropped)
            rows.append(plain(f"runs after no other work{kept}", MUTED))
        return rows
