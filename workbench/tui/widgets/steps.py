"""The scenario's YAML, with each step's status and figures, and the lines of a finding marked."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

from rich.text import Text

from workbench.base.text import printable
from workbench.reports.wording import metrics_text, uncompiled_text
from workbench.runner.events import FindingData
from workbench.tui.catalog import Entry, Scene
from workbench.tui.look import MARKS, MUTED, ON_BAD, ON_RELATED, fitted, plain, row, spread
from workbench.tui.widgets.panel import ListPanel

_SYNTAX = (
    (re.compile(r"[\w.]+(?=:(\s|$))"), "cyan"),
    (re.compile(r"(?<=- )[\w.]+(?=:|$)"), "bold blue"),
    (re.compile(r"\$\w+|\$\{[^}]*\}"), "magenta"),
    (re.compile(r"[{}\[\],]|^\s*- |(^|\s)#.*"), MUTED),
)
_NEXT_KEY = re.compile(r", (?=\w+:)")  # where a long line is best broken
_LONGEST_LINE = 2000
_MOST_FIGURES = 500
_WELCOME = {
    True: "Press : and type an operation, such as: alloc a size=1 GiB",
    False: "This case did not run.",
}


@lru_cache(maxsize=512)
def highlighted(source: str) -> Text:
    code = Text(source)
    for pattern, style in _SYNTAX:
        code.highlight_regex(pattern, style)
    return code


class Steps(ListPanel):
    TITLE = "2 Steps"

    def __init__(self, on_move: Callable[[], None]) -> None:
        super().__init__("steps")
        self._on_move = on_move
        self._pieces: list[tuple[int, str]] = []  # the source, wrapped: line number and text
        self._piece_numbers: list[int] = []
        self._interleaved: dict[int, list[Text]] | None = None
        self._items: list[tuple[int, str] | Text] = []
        self._numbers: list[int] = []  # the line that each row belongs to
        self._tints: dict[int, str] = {}
        self._gutter = 0
        self._wrapped_for: object = None
        self._followed: object = None
        self._astray = False
        self.cursor_line = 0

    def show(self, scene: Scene) -> None:
        """The cursor follows the run even while this is hidden, since other panels go by it."""
        self.scene, entry = scene, scene.entry
        place = entry and (entry, scene.snapshot.moment, entry.status, self._next_line)
        if entry and place != self._followed:
            self._followed, self._astray = place, True
            self.cursor_line = self._focus(entry)
        self.redraw()

    @property
    def finding(self) -> FindingData | None:
        """That of the cursor's line, or else the scene's, or else the last that was expected."""
        scene, noted = self.scene, self.scene.snapshot.noted
        own = noted[self.cursor_line]["finding"] if self.cursor_line in noted else None
        ended = scene.entry and scene.entry.result and not scene.past
        expected = (event["finding"] for event in reversed(noted.values()) if ended)
        if scene.finding and scene.finding["line"] == self.cursor_line:
            return scene.finding
        return own or scene.finding or next(filter(None, expected), None)

    def go_to(self, line: int) -> None:
        if line:
            self.cursor_line, self._astray = line, True
            self.redraw()
            self._on_move()

    def on_resize(self) -> None:
        self._astray = True

    def count_rows(self) -> int:
        entry = self.scene.entry
        self.caption(plain(f"{entry.file} {entry.params}".strip() if entry else ""))
        if not entry or not (entry.source or entry.problems):
            self._items = [*self.wrapped(_WELCOME[not entry.file], MUTED)] if entry else []
            self._numbers, self.cursor = [0] * len(self._items), -1
            self._interleaved = None
            return len(self._items)
        self._wrap(entry)
        self._interleave(self._notes(entry))
        self.cursor = min(bisect_left(self._numbers, self.cursor_line), len(self._items) - 1)
        return len(self._items)

    def settle(self) -> None:
        """Show the line and its notes, and the other lines of its finding if there is room."""
        if not self._astray:
            return
        self._astray = False
        end = bisect_right(self._numbers, self.cursor_line)
        top = bisect_left(self._numbers, min(self._tints, default=self.cursor_line - 2))
        self.reveal(max(min(top, self.cursor), end - self.size.height, 0), self.size.height // 2)
        self.reveal(self.cursor, end - self.cursor + 2)

    @property
    def _next_line(self) -> int | None:
        entry = self.scene.entry
        return entry.next_line if entry and not self.scene.past else None

    def _focus(self, entry: Entry) -> int:
        if entry.problems:
            return entry.problems[0].line
        if self._next_line and entry.status != "paused":
            return self._next_line
        return (self.scene.finding or self.scene.snapshot.event or entry.heading)["line"]

    def _wrap(self, entry: Entry) -> None:
        first, last = entry.heading["line"], entry.heading["end_line"] or None
        if (basis := (entry.source, first, last, self.room)) == self._wrapped_for:
            return
        self._wrapped_for, self._pieces = basis, []
        lines = printable(entry.source).expandtabs(2).rstrip().split("\n")[:last]
        # The comments above a scenario belong to it.
        while first > 1 and lines[first - 2].startswith("#"):
            first -= 1
        self._gutter = len(str(len(lines))) + 3
        width = max(self.room - self._gutter, 20)
        for number, text in enumerate(lines[first - 1 :], first):
            text = text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"
            indent = min(len(text) - len(text.lstrip()) + 4, width // 3)
            while len(text) > width:
                keys = [key.end() for key in _NEXT_KEY.finditer(text, 0, width + 20)]
                cuts = [at for at in keys if width // 2 < at <= width]
                cut = max(cuts, default=text.rfind(" ", width // 2, width) + 1 or width)
                self._pieces.append((number, text[:cut]))
                text = " " * indent + text[cut:]
            self._pieces.append((number, text))
        self._piece_numbers = [number for number, _ in self._pieces]
        self._interleaved = None

    def _interleave(self, notes: dict[int, list[Text]]) -> None:
        if notes == self._interleaved:
            return
        self._interleaved = notes
        self._items, self._numbers = list(self._pieces), list(self._piece_numbers)
        for number in sorted(notes, reverse=True):
            at = bisect_right(self._numbers, number)
            self._items[at:at] = notes[number]
            self._numbers[at:at] = [number] * len(notes[number])

    def _note(self, text: str, style: str, lead: str = "  ") -> list[Text]:
        indent = self._gutter + 4
        rows = self.wrapped(text, style, indent + len(lead))
        return [
            row(" " * indent, (" " * len(lead) if at else lead, style), part)
            for at, part in enumerate(rows)
        ]

    def _notes(self, entry: Entry) -> dict[int, list[Text]]:
        notes: dict[int, list[Text]] = defaultdict(list)
        self._tints = {}
        for problem in entry.problems[:100]:
            self._tints[problem.line] = ON_BAD
            notes[problem.line] += self._note(problem.message[:400], "bold red", "⚠ ")
            notes[problem.line] += self._note(f"fix: {problem.hint}", "green") * bool(problem.hint)
        for line, event in list(self.scene.snapshot.noted.items())[-_MOST_FIGURES:]:
            if figures := metrics_text(event["metrics"]):
                notes[line] += self._note(figures, "green", "↳ ")
            if kernel := event.get("uncompiled"):
                notes[line] += self._note(uncompiled_text(kernel), "yellow", "↳ ")
            if event["unjudged"]:
                notes[line] += self._note(f"unjudged: {event['unjudged']}", "yellow", "↳ ")
        if finding := self.finding:
            self._tints |= dict.fromkeys(finding["related"], ON_RELATED)
            expected = self.scene.snapshot.of_line(finding["line"])[0] == "passed"
            self._tints[finding["line"]] = ON_RELATED if expected else ON_BAD
        return notes

    def item(self, index: int) -> Text:
        item = self._items[index]
        if isinstance(item, Text):
            return item.copy()
        (number, source), snapshot = item, self.scene.snapshot
        code = highlighted(source)
        if index and self._numbers[index - 1] == number:
            return row(" " * self._gutter, code)
        status, runs = snapshot.of_line(number)
        mark, tag = MARKS.get(status, (" ", "")), f"×{runs:,}" * (runs > 1)  # noqa: RUF001
        if number == self._next_line and self.scene.entry:
            state = self.scene.entry.status
            mark, tag = (MARKS["running"], "next") if state == "paused" else (MARKS[state], state)
        flag = "»" if number in self._tints else " "
        text = row(mark, (f"{number:>{self._gutter - 2}}", MUTED), (flag, "bold"), code)
        if (event := snapshot.noted.get(number)) and event["finding"] and status != "passed":
            tag = event["finding"]["kind"]
        fits = text.cell_len + len(tag) < self.room
        return spread(text, plain(tag, MUTED), self.room) if fits else text

    def line(self, index: int) -> Text:
        text = super().line(index)
        if (tint := self._tints.get(self._numbers[index])) and isinstance(
            self._items[index], tuple
        ):
            fitted(text, self.room).stylize(tint, self._gutter if index == self.cursor else 0)
        return text

    def action_move(self, rows: int) -> None:
        """The cursor rests on lines, and passes over their notes."""
        if self._numbers and self.cursor >= 0:
            at = self.cursor + rows
            if rows == 1:
                at = bisect_right(self._numbers, self.cursor_line)
            self.cursor_line = self._numbers[max(0, min(at, len(self._numbers) - 1))]
            self.redraw()
            self.reveal(self.cursor, bisect_right(self._numbers, self.cursor_line) - self.cursor)
            self._on_move()
