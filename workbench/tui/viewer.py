"""The screen, and moving about in what has run. It is all that a saved run needs."""

import time
from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Input

from workbench.text import one_line
from workbench.tui.catalog import Catalog, Entry, Scene
from workbench.tui.snapshot import Snapshot
from workbench.tui.themed import Themed
from workbench.tui.widgets.banner import Banner
from workbench.tui.widgets.help import Help
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.memory import Memory
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.resources import Resources
from workbench.tui.widgets.results import Results
from workbench.tui.widgets.scenarios import Scenarios
from workbench.tui.widgets.scrubber import Scrubber
from workbench.tui.widgets.steps import Steps
from workbench.tui.widgets.streams import Streams
from workbench.tui.widgets.sweeps import Sweeps
from workbench.tui.widgets.tabs import Tabs

PANELS = ("scenarios", "steps", "memory", "streams", "resources", "results", "sweeps")
# These act ahead of other keys, so that what is typed right after them reaches their prompt.
_PROMPTS = ("filter", "console")
_WIDE = (140, 34)
_TICK = 0.05
_FRAME = 0.25  # while a case runs; redrawing more often would only keep keys waiting


def key(keys: str, action: str, name: str, tooltip: str, *, show: bool = False) -> Binding:
    return Binding(keys, action, name, tooltip=tooltip, show=show, priority=action in _PROMPTS)


class Viewer(Themed, inherit_bindings=False):
    AUTO_FOCUS = "#scenarios"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("n,right", "forward(1)", "Step", "Step forward", show=True),
        key("b,left", "seek(-1)", "Back", "Step back, through the last 10,000 steps", show=True),
        key("left_square_bracket", "seek(-100)", "Back 100", "Go back 100 steps"),
        key("right_square_bracket", "seek(100)", "Forward 100", "Go forward 100 steps"),
        key("less_than_sign", "seek(-1000000)", "Oldest", "Go to the oldest step that is kept"),
        key("greater_than_sign", "seek(1000000)", "Latest", "Go to the latest step"),
        key("slash", "filter", "Filter", "Filter the scenarios by file, name or tag", show=True),
        key("z", "zoom", "Zoom", "Give this panel the whole screen, or give it back"),
        key("t", "flip_theme", "Light or dark", "Switch between the light and dark themes"),
        key("question_mark", "help", "Help", "Show the keys", show=True),
        key("q,ctrl+q,ctrl+c", "quit", "Quit", "Quit", show=True),
        Binding("escape", "leave", show=False),
        *(Binding(str(n), f"front({name!r})", show=False) for n, name in enumerate(PANELS, 1)),
    ]

    def __init__(self, catalog: Catalog, saved: str = "") -> None:
        super().__init__()
        self.catalog = catalog
        self.entry: Entry | None = None
        self.position: int | None = None  # None follows the latest step
        self.scene = Scene(None, Snapshot(), None)
        self.scenarios = Scenarios(catalog, self.select)
        self.steps, self.sweeps = Steps(), Sweeps(catalog)
        self.panels: list[Panel] = [
            self.scenarios, self.steps, Memory("memory"), Streams("streams"),
            Resources("resources"), Results(catalog, self.select), self.sweeps,
        ]  # fmt: skip
        self._banner, self._tabs, self._scrubber = Banner(catalog, saved), Tabs(PANELS), Scrubber()
        self._filter = Input(placeholder="filter by file, name or tag", compact=True, id="filter")
        self._body, self._totals = Container(id="body"), Container(id="totals")
        self._drawn_version, self._drawn_at = -1, 0.0

    def compose(self) -> ComposeResult:
        scenarios, steps, memory, streams, resources, results, sweeps = self.panels
        yield self._banner
        yield self._tabs
        with self._body:
            with Container(id="left"):
                yield Container(scenarios, steps, id="upper")
                with self._totals:
                    yield from (results, sweeps)
            yield Container(memory, streams, resources, id="right")
        yield from self.prompts()
        yield self._scrubber
        yield Keys()

    def prompts(self) -> ComposeResult:
        yield self._filter

    def on_mount(self) -> None:
        self.bring_forward("scenarios")
        self.redraw()
        self.set_interval(_TICK, self._tick)

    def on_resize(self, event: events.Resize) -> None:
        wide = event.size.width >= _WIDE[0] and event.size.height >= _WIDE[1]
        self._body.set_class(wide, "wide").set_class(not wide, "narrow")
        self._tabs.display = not wide

    def _tick(self) -> None:
        if (
            self.catalog.version != self._drawn_version
            and time.monotonic() > self._drawn_at + _FRAME
        ):
            self.redraw()

    def redraw(self) -> None:
        catalog = self.catalog
        self._drawn_version = catalog.version
        self.entry = entry = self.chosen()
        history = entry.history if entry else None
        snapshot = history.at(self.position) if history else Snapshot()
        past = bool(history) and self.position is not None
        self.position = snapshot.position if past else None
        then = snapshot.event.get("driver_used", ()) if snapshot.event else ()
        machine = history.machine if history and history.machine else catalog.machine
        self.scene = Scene(entry, snapshot, machine, then if past else catalog.driver_used, past)
        for panel in self.panels:
            panel.show(self.scene)
        self.sweeps.set_class(not self.sweeps.of_scene(), "empty")
        self._totals.set_class(not any(each.result for each in catalog.entries), "empty")
        self._scrubber.show(self.scene)
        self._banner.machine = machine
        self._banner.refresh()
        self._drawn_at = time.monotonic()

    def chosen(self) -> Entry | None:
        """The entry to show. After its file is reloaded, that is the one most like it."""
        old, entries = self.entry, self.catalog.entries
        if old and (old is self.catalog.console or old in entries):
            return old
        self.position = None
        if not old:
            return entries[0] if entries else self.catalog.console

        def likeness(entry: Entry) -> tuple[bool, bool]:
            return entry.file == old.file, entry.title == old.title

        return max(entries, key=likeness, default=self.catalog.console)

    def select(self, entry: Entry) -> None:
        self.entry, self.position = entry, None
        self.redraw()

    def on_scrubber_sought(self, message: Scrubber.Sought) -> None:
        self.action_seek(message.position - self.scene.snapshot.position)

    def action_seek(self, by: int) -> None:
        if self.entry and (history := self.entry.history):
            position = max(self.scene.snapshot.position + by, history.first)
            self.position = position if position < history.last else None
            self.redraw()

    def action_forward(self, by: int) -> None:
        self.action_seek(by)

    @property
    def front(self) -> str:
        return self._tabs.front

    def bring_forward(self, name: str) -> None:
        if name != self.front:
            self._body.remove_class(f"front-{self.front}", update=False).add_class(f"front-{name}")
            self._tabs.front = name

    def action_front(self, name: str) -> None:
        self.unzoom()
        self.bring_forward(name)
        self.screen.set_focus(self.panels[PANELS.index(name)], scroll_visible=False)

    def unzoom(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()

    def action_filter(self) -> None:
        self.unzoom()
        self.bring_forward("scenarios")
        self._filter.display, self._scrubber.display = True, False
        self.screen.set_focus(self._filter, scroll_visible=False)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.scenarios.words = event.value
        matching = self.scenarios.matching
        if matching and self.entry not in matching:
            self.select(matching[0])
        self.scenarios.redraw()

    def on_input_submitted(self) -> None:
        self._filter.display, self._scrubber.display = False, True
        self.action_front("scenarios")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        typing = isinstance(self.focused, Input) or len(self.screen_stack) > 1
        return not (typing and action in _PROMPTS)

    def action_leave(self) -> None:
        if self._filter.value or self._filter.display:
            self._filter.value = ""
            self.on_input_submitted()

    def _keys(self) -> list[Binding]:
        return [b for b in self.BINDINGS if isinstance(b, Binding) and b.tooltip]

    def action_help(self) -> None:
        def shown(binding: Binding) -> str:
            keys = binding.key.split(",")[:2]
            return " ".join(self.get_key_display(binding.with_key(each)) for each in keys)

        self.push_screen(Help([(shown(binding), binding.tooltip) for binding in self._keys()]))

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for binding in self._keys():
            run = partial(self.run_action, binding.action)
            yield SystemCommand(binding.description, binding.tooltip, run)
        for name in PANELS:
            yield SystemCommand(name.title(), "Go to this panel", partial(self.action_front, name))


class SavedViewer(Viewer):
    def _handle_exception(self, error: Exception) -> None:
        """A saved run can be damaged in any value, which shows only when that is drawn."""
        reason = one_line(f"{type(error).__name__}: {error}")
        if self.return_code is None:  # other panels fail on the same value
            self.exit(return_code=2, message=Text(f"Error: the saved run is damaged ({reason})"))
