"""The bottom row: the keys that work just now.

Textual's Footer mounts a widget for each key whenever the focus moves, which holds up the next key.
"""

from rich.style import Style
from rich.text import Text
from textual.binding import Binding
from textual.events import Click
from textual.widget import Widget


class Keys(Widget):
    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda screen: self.refresh())

    def render(self) -> Text:
        shown: dict[str, Binding] = {}
        for _, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show and enabled:
                shown.setdefault(binding.action, binding)
        keys = [
            Text.assemble(
                (self.app.get_key_display(binding), "bold yellow"),
                f" {binding.description}",
                style=Style(meta={"key": binding.key}),
            )
            for binding in shown.values()
        ]
        while len(keys) > 2 and sum(key.cell_len + 1 for key in keys) > self.size.width:
            del keys[-3]  # the last two are help, which has the others, and quit
        spare = self.size.width - sum(key.cell_len for key in keys)
        gap = Text(" " * max(1, min(3, spare // (len(keys) + 1))))
        return Text(" " * (spare > len(keys)), no_wrap=True) + gap.join(keys)

    def on_click(self, event: Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)
