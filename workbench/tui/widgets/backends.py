"""Choosing another back end."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList

_BACKENDS = {
    "auto": "a GPU if there is one, else the simulator",
    "sim": "the simulator, as whichever vendor each case requires",
    "sim:nvidia": "the simulator, as NVIDIA",
    "sim:amd": "the simulator, as AMD",
    "cuda": "NVIDIA GPUs",
    "hip": "AMD GPUs",
}


class Backends(ModalScreen[str]):
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        choices = OptionList(*(f"{name:<12}{about}" for name, about in _BACKENDS.items()))
        choices.border_title, choices.border_subtitle = "Back end", "switching clears the results"
        yield choices

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(_BACKENDS)[event.option_index])
