"""What every screen of the workbench has: two themes, help, zoom, and keys that act in order."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.screen import Screen

from workbench.base.errors import UsageError
from workbench.base.formats import SAVED, SCENARIOS, Format, check_input, saved_format
from workbench.base.text import printable
from workbench.tui import look
from workbench.tui.look import key
from workbench.tui.remembered import recall, remember
from workbench.tui.widgets.help import Help
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.prompt import Line, Prompt
from workbench.tui.widgets.table import TablePanel


def explained(bindings: Iterable[BindingType]) -> list[Binding]:
    return [each for each in bindings if isinstance(each, Binding) and each.tooltip]


def typed_path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 - it never raises


def _readable(text: str, *formats: Format) -> Path:
    if not os.path.exists(path := typed_path(text)):  # noqa: PTH110 - it never raises
        raise ValueError(f"{text} does not exist")
    try:
        check_input(path, *formats)
    except UsageError as error:
        raise ValueError(str(error)) from None
    return path


class _Backdrop(Screen[None]):
    BLANK = True  # the panels cover it, so Textual need not draw it


class Themed(App[None], inherit_bindings=False):
    TITLE = "workbench"
    CSS_PATH = Path(__file__).with_name("workbench.tcss")
    COMPARES: ClassVar[Format]
    ABOUT_OPEN = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        key("o", "open", "", "Open scenarios, a recording or a saved run"),
        key("c", "compare", "", "Compare with an earlier recording or saved run"),
        key("z", "zoom", "", "Make this panel fill the screen, or restore it"),
        key("t", "flip_theme", "", "Switch between the light and dark themes"),
        key("question_mark", "help", "Help", "Show the keys"),
        key("q,ctrl+q,ctrl+c", "quit", "Quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.failure = ""  # why it has ended
        self.next_file: Path | None = None  # to open once it has
        self.earlier: Path | None = None  # to compare with from the start
        self.ansi_theme_dark, self.ansi_theme_light = look.DARK_COLOURS, look.LIGHT_COLOURS
        others = list(self.available_themes)
        self.register_theme(look.DARK)
        self.register_theme(look.LIGHT)
        self.theme = (look.DARK if recall().dark else look.LIGHT).name
        for name in others:  # the panels' colours are tuned to these two
            self.unregister_theme(name)

    def get_default_screen(self) -> Screen[None]:
        return _Backdrop(id="_default")

    async def on_event(self, event: events.Event) -> None:
        if event.is_forwarded or not await self._act_on(event):
            await super().on_event(event)

    async def _act_on(self, event: events.Event) -> bool:
        """Each key acts before the next is read.

        Textual sends a key to the focused widget and acts on it once it has bubbled back. By then,
        keys that were typed after an Enter have gone to the line that it was meant to close.
        """
        if not isinstance(event, events.Key | events.Paste):
            return False
        if isinstance(self.screen, CommandPalette):
            return False
        line = self.focused if isinstance(self.focused, Line) else None
        if isinstance(event, events.Paste):
            for text in event.text.splitlines(keepends=True) if line else ():
                if line and self.focused is line:
                    line.put(bare := text.splitlines()[0])
                    if bare != text:
                        await line.action_submit()
            return bool(line)
        self.app_focus = True
        if line and event.is_printable:
            line.put(event.character or "")
            return True
        if event.key == "escape" and self.screen.maximized:
            return False
        active = self.active_bindings.get(event.key)
        return active is not None and await self.run_action(active.binding.action, active.node)

    def action_flip_theme(self) -> None:
        dark = not self.current_theme.dark
        self.theme = (look.DARK if dark else look.LIGHT).name
        remember(dark=dark)

    def on_ready(self) -> None:
        if self.earlier:
            self.compare_with(self.earlier)

    async def action_open(self) -> None:
        def answer(text: str) -> None:
            path = _readable(text, *SAVED, *SCENARIOS) if text else None
            self.call_later(self.open_file, path)

        about = "Type a folder of scenarios, a scenario, a recording or a saved run."
        await self.push_screen(Prompt("Open", about + self.ABOUT_OPEN, "train.rec", answer))

    async def open_file(self, path: Path | None) -> None:
        if path:
            self.next_file = path
            self.exit()

    async def action_compare(self) -> None:
        def answer(text: str) -> None:
            if saved_format(path := _readable(text, *SAVED)) is not self.COMPARES:
                raise ValueError(f"{path} is not {self.COMPARES.title}")
            self.call_later(self.compare_with, path)

        about = f"Type the name of {self.COMPARES.title} from before, to see what is new or fixed."
        await self.push_screen(Prompt("Compare", about, "before", answer))

    def compare_with(self, earlier: Path) -> None:
        raise NotImplementedError

    def complain(self, text: str) -> None:
        self.notify(printable(text), severity="error", markup=False, timeout=10)

    def unzoom(self) -> None:
        if (screen := self.screen_stack[0]).maximized:
            screen.minimize()

    def action_zoom(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif isinstance(self.focused, Panel):
            self.screen.maximize(self.focused, container=False)

    async def action_help(self) -> None:
        """The keys of the focused panel come first."""
        sections = {"Anywhere": explained(self.BINDINGS)}
        for panel in self.query(Panel):
            title = "In tables" if isinstance(panel, TablePanel) else f"In {panel.TITLE}"
            if keys := explained(panel.BINDINGS):
                sections = {title: keys} | sections if panel.has_focus else sections | {title: keys}
        await self.push_screen(Help(sections))
