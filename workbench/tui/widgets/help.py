"""The keys and the marks."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from workbench.tui.look import MARKS, plain, row

_ON_LANES = (
    "▆ kernel  ▒ copy  ± alloc or free  ▸ graph launch  (captured work)",
    "● event record  ○ stream waits  ◆ host waits  ? host queries",
    "╌▶ missing wait  † destroyed stream",
)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,question_mark,q", "app.pop_screen", "Close")
    ]

    def __init__(self, sections: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__()
        self._sections = sections

    def _keys(self, binding: Binding) -> str:
        keys = (binding.with_key(each) for each in binding.key.split(",")[:2])
        return binding.key_display or " ".join(map(self.app.get_key_display, keys))

    def compose(self) -> ComposeResult:
        rows = []
        for title, bindings in self._sections.items():
            rows.append(plain(title, "bold"))
            rows += [row((f"{self._keys(b):>7}  ", "bold yellow"), b.tooltip) for b in bindings]
        marks = [row((mark, style), f" {status}  ") for status, (mark, style) in MARKS.items()]
        rows += [plain("Marks", "bold"), row(*marks[:5]), row(*marks[5:]), *map(plain, _ON_LANES)]
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Keys", "↑ ↓ scroll, Esc closes"
            yield Static(Text("\n").join(rows))

    def on_mount(self) -> None:
        self.set_focus(self.query_one(VerticalScroll))
