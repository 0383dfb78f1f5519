"""What every screen of the workbench has: its two themes, and panels that zoom."""

from textual.app import App

from workbench.tui import look
from workbench.tui.widgets.panel import Panel


class Themed(App[None], inherit_bindings=False):
    TITLE = "workbench"
    CSS_PATH = "workbench.tcss"

    def __init__(self) -> None:
        super().__init__()
        self.ansi_theme_dark, self.ansi_theme_light = look.DARK_COLOURS, look.LIGHT_COLOURS
        others = list(self.available_themes)
        self.register_theme(look.DARK)
        self.register_theme(look.LIGHT)
        self.theme = look.DARK.name
        for name in others:  # the panels' colours are tuned to these two
            self.unregister_theme(name)

    def action_flip_theme(self) -> None:
        self.theme = (look.LIGHT if self.current_theme.dark else look.DARK).name

    def action_zoom(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif isinstance(self.focused, Panel):
            self.screen.maximize(self.focused, container=False)
