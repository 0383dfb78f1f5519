"""The row that names every panel, and marks those that are on the screen."""

from collections.abc import Sequence

from rich.style import Style
from rich.text import Text
from textual.events import Click
from textual.reactive import reactive
from textual.widget import Widget

from workbench.tui.look import MUTED, ON_CURSOR


class Tabs(Widget):
    ALLOW_SELECT = False
    shown: reactive[frozenset[str]] = reactive(frozenset[str]())

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names = names

    def render(self) -> Text:
        text = Text(no_wrap=True)
        for number, name in enumerate(self._names, 1):
            style = Style.parse(f"bold underline {ON_CURSOR}" if name in self.shown else MUTED)
            text.append(" ").append(f"{number} {name.title()}", style + Style(meta={"panel": name}))
        return text

    async def on_click(self, event: Click) -> None:
        if name := event.style.meta.get("panel"):
            await self.app.run_action(f"front({name!r})")
