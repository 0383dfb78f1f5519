"""The keys and the marks."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from workbench.tui.look import MARKS, row

_OTHERS = (
    ("1 to 7", "Go to a panel; Tab goes to the next"),
    ("↑ ↓", "Move in a panel; Enter folds a branch of the tree"),
    ("s", "In Results: show all, failed, passed or skipped cases"),
    ("^p", "Open the command palette"),
)


class Help(ModalScreen[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", "Close")]

    def __init__(self, keys: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._keys = [*keys, *_OTHERS]

    def compose(self) -> ComposeResult:
        rows = [row((f"{key:>7}  ", "bold yellow"), text) for key, text in self._keys]
        marks = [row((mark, style), f" {status}  ") for status, (mark, style) in MARKS.items()]
        rows += [Text(), row(*marks[:5]), row(*marks[5:], "† destroyed stream")]
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Keys", "Esc closes"
            yield Static(Text("\n").join(rows))
