"""A dialog with a few things to choose from."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList


class Choice(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen", "Close")]

    def __init__(
        self, title: str, choices: Mapping[str, Callable[[], object]], note: str = "Esc closes"
    ) -> None:
        super().__init__()
        self._actions, self._list = list(choices.values()), OptionList(*choices)
        self._list.border_title, self._list.border_subtitle = title, note

    def compose(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self.set_focus(self._list)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.app.pop_screen()
            self._actions[event.option_index]()
