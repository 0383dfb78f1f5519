"""A line to type on, and a dialog that asks for one."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from workbench.tui.look import plain


class Line(Input):
    """It calls back at once. A message would arrive after the keys that are on their way."""

    def __init__(
        self, example: str, submit: Callable[[str], None], changed: Callable[[], None] | None = None
    ) -> None:
        super().__init__(placeholder=example, compact=True, select_on_focus=False)
        self._submit, self._changed = submit, changed

    def put(self, text: str) -> None:
        self.replace(text, *self.selection)

    async def action_submit(self) -> None:
        self._submit(self.value)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if self._changed:
            self._changed()


class Prompt(ModalScreen[None]):
    """`answer` gets the line. It raises ValueError to say what is wrong with it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen", "Close")]

    def __init__(self, title: str, about: str, example: str, answer: Callable[[str], None]) -> None:
        super().__init__()
        self._heading, self._answer = title, answer
        self._about, self._line = Static(plain(about)), Line(example, self._submit)

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title, box.border_subtitle = Text(self._heading), "Esc closes"
            yield from (self._about, self._line)

    def on_mount(self) -> None:
        self.set_focus(self._line)

    def _submit(self, line: str) -> None:
        try:
            self._answer(line.strip())
        except ValueError as error:
            self._about.update(plain(f"✗ {error}", "bold red"))
        else:
            self.app.pop_screen()


class SaveFirst(Prompt):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+q,ctrl+c", "app.close", "Quit")]

    def __init__(self, example: str, answer: Callable[[str], None]) -> None:
        about = (
            "The console has steps that are not saved. "
            "Enter saves them to this file and quits. Ctrl-Q quits without saving."
        )
        super().__init__("Quit", about, example, answer)
