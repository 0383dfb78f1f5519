"""The console: a line to type operations on, with completion, help and history."""

from collections.abc import Callable
from itertools import takewhile
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Static

from workbench.tui.look import MUTED, ON_CURSOR, fitted, plain, row
from workbench.tui.typed import Offer
from workbench.tui.widgets.prompt import Line


def _shared(lines: list[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*lines, strict=False))
    return "".join(column[0] for column in columns)


class Console(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "complete", "Complete"),
        Binding("up", "recall(-1)", "History"),
        Binding("down", "recall(1)", show=False),
        Binding("escape", "app.leave", "Leave the console"),
    ]

    def __init__(self, offer: Callable[[str], Offer], enter: Callable[[str], None]) -> None:
        super().__init__(id="console")
        self.border_title = ": Console"
        self._offer, self._enter = offer, enter
        self._input = Line("alloc a size=1 GiB", self._submit, self.hint)
        self._hints = Static()
        self._history: list[str] = []
        self._recalled = 0
        self._cycle: list[str] = []  # whole lines that Tab goes through
        self._said: list[Text] = []

    def compose(self) -> ComposeResult:
        yield self._input
        yield self._hints

    def close(self) -> None:
        self.screen.remove_class("typing")
        self.display = False

    def open(self) -> None:
        self.screen.add_class("typing")
        self.display = True
        self.screen.set_focus(self._input)
        self.hint()

    def say(self, text: str, bad: bool) -> None:
        first, *others = text.split("\n")
        said = plain(f"✗ {first}", "bold red") if bad else plain(first, "green")
        self._said = [said, *(plain(line, "green") for line in others)] * bool(text)
        self.hint()

    def hint(self) -> None:
        line = self._input.value
        cycling = line in self._cycle
        offer = self._offer(_shared(self._cycle) if cycling else line)
        chosen = self._cycle.index(line) if cycling else -1
        words = [
            row((word.strip(), f"bold underline {ON_CURSOR}" if at == chosen else "cyan"), "  ")
            for at, word in enumerate(offer.words[: chosen + 40])
        ]
        about = self._offer(line.rstrip()).help if cycling else offer.help
        about = about or 'Tab completes. "save FILE" saves the steps, and "clear" discards them.'
        rows = [
            fitted(row(*words[max(chosen - 3, 0) :]), self.app.size.width - 4),
            plain(about, MUTED),
        ]
        self._hints.update(Text("\n").join(self._said if self._said and not line else rows))

    def _put(self, line: str) -> None:
        self._input.value = line
        self._input.cursor_position = len(line)

    def action_complete(self) -> None:
        line = self._input.value
        if line in self._cycle:
            self._put(self._cycle[(self._cycle.index(line) + 1) % len(self._cycle)])
            return
        offer = self._offer(line)
        if lines := [line.removesuffix(offer.stem) + word for word in offer.words]:
            shared = _shared(lines)
            self._cycle = lines if shared == line and len(lines) > 1 else []
            self._put(lines[0] if self._cycle else shared)

    def action_recall(self, by: int) -> None:
        self._recalled = max(0, min(self._recalled + by, len(self._history)))
        self._put([*self._history, ""][self._recalled])

    def _submit(self, typed: str) -> None:
        self._input.value = ""
        if line := typed.strip():
            self._history += [line] * (self._history[-1:] != [line])
            self._recalled, self._said, self._cycle = len(self._history), [], []
            self._enter(line)
