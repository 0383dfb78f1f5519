"""What every screen of the workbench has: two themes, help, zoom, and keys that act in order."""

import time
from collections.abc import Iterable
from typing import ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.screen import Screen

from workbench.tui import look
from workbench.tui.look import key
from workbench.tui.priority import KEY_TIME, Priority
from workbench.tui.remembered import recall, remember
from workbench.tui.widgets.help import Help
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.prompt import Line


def explained(bindings: Iterable[BindingType]) -> list[Binding]:
    return [each for each in bindings if isinstance(each, Binding) and each.tooltip]


class _Backdrop(Screen[None]):
    BLANK = True  # the panels cover it, so Textual need not draw it


class Themed(App[None], inherit_bindings=False):
    TITLE = "workbench"
    CSS_PATH = "workbench.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("z", "zoom", "", "Make this panel fill the screen, or restore it"),
        key("t", "flip_theme", "", "Switch between the light and dark themes"),
        key("question_mark", "help", "Help", "Show the keys"),
        key("q,ctrl+q,ctrl+c", "quit", "Quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.priority = Priority()
        self.keyed_at = 0.0  # when a key last came while a thread was computing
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
        if isinstance(event, events.Key | events.MouseDown) and self.computing:
            self.priority.hold(KEY_TIME)
            self.keyed_at = time.monotonic()
        if event.is_forwarded or not await self._act_on(event):
            await super().on_event(event)

    @property
    def computing(self) -> bool:
        """Whether a thread is, which must then give way to keys."""
        return False

    def on_unmount(self) -> None:
        self.priority.close()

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

    def action_zoom(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif isinstance(self.focused, Panel):
            self.screen.maximize(self.focused, container=False)

    async def action_help(self) -> None:
        """The keys of the focused panel come first."""
        sections = {"Anywhere": explained(self.BINDINGS)}
        for panel in self.query(Panel):
            if own := {f"In {panel.TITLE}": keys for keys in [explained(panel.BINDINGS)] if keys}:
                sections = own | sections if panel.has_focus else sections | own
        await self.push_screen(Help(sections))
