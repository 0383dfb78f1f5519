"""A lane for each stream, in step order and in measured time, and who is associated with whom."""

from collections import defaultdict
from itertools import groupby

from rich.text import Text

from workbench.text import listed, time_text
from workbench.tui.look import MUTED, SERIES, and_more, fitted, flowed, plain, row, spread
from workbench.tui.snapshot import Mark
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.scale import Span, strip

Lane = int | None
_MOST_LANES = 64
_MOST_LISTED = 12
_WIDEST_NAME = 14


def _cell(marks: list[Mark], colour: str, racing: bool) -> Text:
    """What one step did on one lane."""
    mark = next((m for m in marks if m.kind in ("race", "work")), marks[0])
    if mark.kind in ("race", "work"):
        words = f"{mark.op.rpartition('.')[2]} {mark.subject}".strip()[:18]
        if racing:
            return plain(f"✗ {words}", "bold black on red")
        return plain(f"({words})", colour) if mark.captured else plain(words, f"black on {colour}")
    if mark.kind in ("begin-capture", "end-capture"):
        return plain("[capture" if mark.kind == "begin-capture" else "end]", "bold")
    if mark.kind == "query":
        return plain(f"? {mark.subject}", "bold")
    if mark.kind == "record":
        return plain(f"● {mark.subject}".strip(), "bold")
    if mark.kind == "wait":
        return plain(f"○ {mark.subject}".strip(), "bold")
    return plain(f"◆ {mark.subject if len(marks) == 1 else 'all'}", "bold")


class Streams(Panel):
    TITLE = "4 Streams"

    def draw(self) -> list[Text] | str:
        snapshot = self.scene.snapshot
        streams = snapshot.of_kind("stream")
        used = {mark.stream for mark in snapshot.marks} | {part.stream for part in snapshot.timed}
        known = [s["id"] for s in streams if s["id"] in used or s["line"]]
        race = next((mark for mark in reversed(snapshot.marks) if mark.against), None)
        racing = {race.stream, race.against[1]} if race and race.against else set()
        shown = [s for at, s in enumerate(known) if at >= len(known) - _MOST_LANES or s in racing]
        hidden = len({*known, *used} - {*shown, None})
        lanes = {lane: self._label(lane) for lane in [*shown, *[None] * (None in used)]}
        self.caption(plain("● record  ○ wait  ◆ host waits  ✗ race  † destroyed" * bool(lanes)))
        if not lanes:
            return "Streams appear here as lanes, with their work, events and waits."
        margin = min(max(8, *(name.cell_len for name in lanes.values())), _WIDEST_NAME) + 1
        lanes = {lane: row(fitted(name, margin - 1), " ") for lane, name in lanes.items()}
        width = max(self.room - margin, 10)
        rows = [*self._in_order(lanes, width), *self._in_time(lanes, width), *self._associations()]
        if hidden or len(lanes) > self.size.height:
            older = f", of which {hidden:,} older ones are not drawn" * bool(hidden)
            rows.insert(0, plain(f"{len(shown) + hidden:,} streams{older}", "yellow"))
        return rows

    def _label(self, lane: Lane) -> Text:
        if lane is None:
            return plain("host", MUTED)
        stream = self.scene.snapshot.things[lane]
        device = stream["facts"]["device"]
        name = stream["name"] + f"@{device}" * bool(device)
        return plain(name, "bold") if stream["alive"] else plain(f"† {name}", MUTED)

    def _in_order(self, lanes: dict[Lane, Text], width: int) -> list[Text]:
        """A column for each of the latest steps. Both ends of the latest race stay in view."""
        marks = self.scene.snapshot.marks
        races = [mark for mark in marks if mark.against]
        ends = {end for mark in races for end in ((mark.n, mark.stream), mark.against)}
        colours = {lane: SERIES[at % len(SERIES)] for at, lane in enumerate(lanes)}

        def column(step: list[Mark]) -> tuple[int, dict[Lane, Text]]:
            cells = {
                lane: _cell(own, colours[lane], (own[0].n, lane) in ends)
                for lane in lanes
                if (own := [mark for mark in step if mark.stream == lane])
            }
            return max((cell.cell_len + 1 for cell in cells.values()), default=0), cells

        def latest(room: int) -> dict[int, tuple[int, dict[Lane, Text]]]:
            found = {}
            for n, step in groupby(reversed(marks), lambda mark: mark.n):
                size, cells = column(list(step)[::-1])
                if (room := room - size) < 0:
                    break
                found[n] = (size, cells)
            return found

        found = latest(width - 1)
        columns = [*reversed(found.values())]
        if (
            races
            and (other := races[-1].against)
            and races[-1].n in found
            and other[0] not in found
        ):
            pinned = column([mark for mark in marks if mark.n == other[0]])
            gap = (2, dict.fromkeys(lanes, plain("┄┄", MUTED)))
            columns = [pinned, gap, *reversed(latest(width - pinned[0] - 3).values())]
        more = "┄" if marks and marks[0].n not in found else "─"
        rows = []
        for lane, name in lanes.items():
            text = row(name, (more, MUTED))
            for size, cells in columns:
                cell = cells.get(lane, Text())
                text.append(cell).append("─" * (size - cell.cell_len), MUTED)
            rows.append(text.append("─" * (self.room - text.cell_len), MUTED))
        return rows

    def _in_time(self, lanes: dict[Lane, Text], width: int) -> list[Text]:
        timed, loop = self.scene.snapshot.timed, self.scene.snapshot.timed_loop
        if not timed:
            return []
        origin = min(part.start for part in timed)
        total = max(part.end for part in timed) - origin
        labels = list(dict.fromkeys(part.label for part in timed))
        colours = {label: SERIES[at % len(SERIES)] for at, label in enumerate(labels)}
        about = "each step timed alone, end to end"
        if loop:
            about = f"the repeat on line {loop['line']}, overlap {loop['metrics']['overlap']:.2f}"
        rows = [Text(), row(("Measured  ", "bold"), (about, MUTED))]
        for lane, name in lanes.items():
            spans = [
                Span(part.start - origin, part.end - origin, part.label, colours[part.label])
                for part in timed
                if part.stream == lane
            ]
            rows += [row(name, strip(spans, total, width, "─"))] if spans else []
        margin = Text(" " * (self.room - width))
        half = row(margin, ("0".ljust(width // 2 - 1) + f"╵{time_text(total / 2)}", MUTED))
        rows.append(spread(half, plain(time_text(total), MUTED), self.room))
        key = [row(("■ ", colours[label]), label) for label in labels[:_MOST_LISTED] if label]
        return rows + flowed(margin, key, self.room)

    def _associations(self) -> list[Text]:
        snapshot = self.scene.snapshot
        users: dict[tuple[str, str], list[str]] = defaultdict(list)

        def state(stream: int) -> str:
            return "live" if snapshot.things.get(stream, {}).get("alive") else "dangling"

        for buffer in snapshot.of_kind("buffer"):
            if buffer["alive"] and buffer["stream"]:
                users[buffer["facts"]["stream"], state(buffer["stream"])].append(buffer["name"])
            elif buffer["id"] in snapshot.resets:
                users[snapshot.resets[buffer["id"]], "reset"].append(buffer["name"])
        for device in snapshot.devices():
            if (current := device["facts"]["current_stream"]) != "default":
                users[current, state(device["current"])].append(
                    f"{device['name']}'s current stream"
                )
        endings = {
            "live": lambda name: row(" → ", (name, "bold")),
            "reset": lambda name: plain(f" → none: reset when {name} was destroyed", "green"),
            "dangling": lambda name: plain(f" → {name}: DANGLING, it was destroyed", "bold red"),
        }
        rows = [
            row(" ", listed(names, most=5), endings[how](stream))
            for (stream, how), names in list(users.items())[-_MOST_LANES:]
        ]
        rows += and_more(len(users) - _MOST_LANES)
        return [Text(), plain("Associations", "bold"), *rows] if rows else []
