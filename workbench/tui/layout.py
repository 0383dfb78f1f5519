"""Which panels a terminal has room for, and the row that names them."""

from collections.abc import Sequence
from operator import itemgetter

from rich.style import Style
from rich.text import Text
from textual.events import Click
from textual.geometry import Size
from textual.reactive import reactive
from textual.widget import Widget

from workbench.tui.look import MUTED, ON_CURSOR

PANELS = ("scenarios", "steps", "memory", "timeline", "resources", "results", "sweeps", "buffer")
_SIDE = ("memory", "resources")
_LEAST = {"large": (160, 40), "medium": (100, 30), "small": (0, 0)}  # see workbench.tcss


def size_class(size: Size) -> str:
    return next(name for name, (w, h) in _LEAST.items() if size.width >= w and size.height >= h)


class Layout:
    def __init__(self) -> None:
        self.size = "small"
        self.front = "scenarios"  # the panel that was last asked for
        self.lower = "timeline"  # the last of those that go below the steps
        self._dock = "timeline"  # and of those, the last that a large terminal has not at its side

    def resize(self, size: Size) -> None:
        self.size = size_class(size)

    def bring_forward(self, name: str) -> None:
        self.front = name
        if name in PANELS[2:]:
            self.lower = name
            self._dock = self._dock if name in _SIDE else name

    def shown(self, *, finding: bool) -> frozenset[str]:
        found, front = {"finding"} if finding else set(), self.front
        if self.size == "large":
            names = {"scenarios", "steps", *_SIDE, self._dock, *found}
        elif front == "finding":
            names = {"steps", *found}
        elif self.size == "medium":
            names = {"scenarios", "steps", self.lower, *(() if self.lower == "buffer" else found)}
        elif front in ("scenarios", "steps"):
            names = {front, "steps", *found}
        elif front in ("buffer", "sweeps"):
            names = {front}
        else:  # a finding quotes its lines, so it can stand in for the steps
            names = {front, *(found or ({"steps"} if front != "results" else ()))}
        return frozenset(names)


class Tabs(Widget):
    ALLOW_SELECT = False
    shown: reactive[frozenset[str]] = reactive(frozenset[str]())

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = names  # an empty one only takes a number

    def render(self) -> Text:
        text = Text(no_wrap=True)
        for number, name in filter(itemgetter(1), enumerate(self.names, 1)):
            style = Style.parse(f"bold underline {ON_CURSOR}" if name in self.shown else MUTED)
            text.append(" ").append(f"{number} {name.title()}", style + Style(meta={"panel": name}))
        return text

    async def on_click(self, event: Click) -> None:
        if name := event.style.meta.get("panel"):
            await self.app.run_action(f"front({name!r})")
