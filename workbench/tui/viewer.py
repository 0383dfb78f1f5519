"""The screen, and moving about in what has run. It is all that a saved run needs."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen

from workbench.base.errors import UsageError
from workbench.base.formats import Format
from workbench.base.text import one_line
from workbench.tui.catalog import Catalog, Entry, Scene
from workbench.tui.comparison import RunComparison
from workbench.tui.layout import PANELS, Layout, Tabs
from workbench.tui.look import key
from workbench.tui.replay import replay
from workbench.tui.snapshot import Snapshot
from workbench.tui.themed import Themed, explained
from workbench.tui.widgets.banner import Banner
from workbench.tui.widgets.buffer import BufferPanel
from workbench.tui.widgets.case_timeline import CaseTimelinePanel
from workbench.tui.widgets.finding import FindingPanel
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.memory import Memory
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.prompt import Line
from workbench.tui.widgets.resources import Resources
from workbench.tui.widgets.results import Results
from workbench.tui.widgets.scenarios import Scenarios
from workbench.tui.widgets.scrubber import Scrubber
from workbench.tui.widgets.steps import Steps
from workbench.tui.widgets.sweeps import Sweeps

_TICK = 0.05
_FRAME = 0.25  # while a case runs; redrawing more often would only keep keys waiting
_FEW_LANES = 4
_GROUPS = {
    "upper": ("scenarios", "steps"),
    "left": ("scenarios", "steps", "finding"),
    "side": ("memory", "resources"),
    "dock": ("timeline", "results", "sweeps", "buffer"),
}


class Viewer(Themed, inherit_bindings=False):
    AUTO_FOCUS = "#scenarios"
    COMPARES = Format.SAVED_RUN
    BINDINGS: ClassVar[list[BindingType]] = [
        key("n,right", "forward(1)", "Step", "Step forward"),
        key("b,left", "seek(-1)", "Back", "Step back, through the last 10,000 steps"),
        key("left_square_bracket", "seek(-100)", "", "Go back 100 steps"),
        key("right_square_bracket", "seek(100)", "", "Go forward 100 steps"),
        key("less_than_sign", "seek(-1000000)", "", "Go to the oldest step in the history"),
        key("greater_than_sign", "seek(1000000)", "", "Go to the latest step"),
        key("i", "inspect", "Inspect", "Inspect the buffer of a mismatch or of the selected call"),
        key("slash", "filter", "Filter", "Filter the scenarios by file, name or tag"),
        key("1", "front('scenarios')", "", "Go to a panel; Tab goes to the next", "1 to 9"),
        *Themed.BINDINGS,
        Binding("escape", "leave", show=False),
        *(
            Binding(str(n), f"front({name!r})", show=False)
            for n, name in enumerate((*PANELS[1:], "finding"), 2)
        ),
    ]

    def __init__(self, catalog: Catalog, saved: str = "") -> None:
        super().__init__()
        self.catalog, self.arrangement, self._saved = catalog, Layout(), saved
        self.entry: Entry | None = None
        self.position: int | None = None  # None follows the latest step
        self.scene = Scene(None, Snapshot(), None)
        self.scenarios, self.steps = Scenarios(catalog, self.select), Steps(self._show_finding)
        self.timeline, self.buffer = CaseTimelinePanel(self.steps.go_to), BufferPanel(catalog)
        self._finding = FindingPanel(lambda: self.steps.finding)
        panels: tuple[Panel, ...] = (
            self.scenarios, self.steps, Memory(), self.timeline, Resources("resources"),
            Results(catalog, self.select), Sweeps(catalog), self.buffer, self._finding,
        )  # fmt: skip
        self.panels = {str(panel.id): panel for panel in panels}
        self._banner, self._tabs, self._scrubber = Banner(catalog, saved), Tabs(PANELS), Scrubber()
        self._filter = Line("filter by file, name or tag", self.close_filter, self._apply_filter)
        self._body = Container(id="body")
        self._groups = {name: Container(id=name) for name in _GROUPS}
        self._arranged: object = None
        self._drawn_version, self._drawn_at = -1, 0.0

    def compose(self) -> ComposeResult:
        def group(name: str) -> ComposeResult:
            with self._groups[name]:
                yield from (self.panels[each] for each in _GROUPS[name])

        yield self._banner
        yield self._tabs
        with self._body:
            with Container(id="top"):
                with self._groups["left"]:
                    yield from group("upper")
                    yield self._finding
                yield from group("side")
            yield from group("dock")
        yield from self.prompts()
        yield self._scrubber
        yield Keys()

    def prompts(self) -> ComposeResult:
        yield self._filter.add_class("filter")

    def on_mount(self) -> None:
        self.arrangement.resize(self.size)
        self.redraw()
        self.set_interval(_TICK, self._tick)

    def on_resize(self, event: events.Resize) -> None:
        self.arrangement.resize(event.size)
        self._arrange()

    def _arrange(self) -> None:
        layout = self.arrangement
        shown = layout.shown(finding=self._finding.has_news)
        lanes = len(self.scene.snapshot.of_kind("stream")) - len(self.scene.snapshot.used)
        tall = "buffer" in shown or (layout.size == "large" and lanes > _FEW_LANES)
        if (arranged := (layout.size, shown, tall)) == self._arranged:
            return
        self._arranged, self._tabs.shown = arranged, shown
        if isinstance(focused := self.focused, Panel) and focused.id not in shown:
            self.unzoom()
            front = layout.front if layout.front in shown else min(shown)
            focused.screen.set_focus(self.panels[front], scroll_visible=False)
        for name, panel in self.panels.items():
            panel.display = name in shown
        for name, members in _GROUPS.items():
            self._groups[name].display = not shown.isdisjoint(members)
        beside = not shown.isdisjoint(_GROUPS["side"])
        states = {"beside": beside, "tall": tall, "alone": "steps" not in shown}
        self._body.set_classes([layout.size, *(name for name in states if states[name])])

    def _show_finding(self) -> None:
        self._finding.redraw()
        self._arrange()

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
        for panel in self.panels.values():
            panel.show(self.scene)
        self._arrange()
        self._scrubber.show(self.scene, self.elsewhere())
        self._banner.machine = machine
        self._banner.refresh()
        self.refresh_bindings()  # a panel's keys depend on what it shows
        self._drawn_at = time.monotonic()

    def elsewhere(self) -> str:
        """What runs or waits, besides the case on show."""
        return ""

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

    def bring_forward(self, name: str) -> None:
        self.arrangement.bring_forward(name)
        if not self.panels[name].size:
            self.panels[name].prepare()
        self._arrange()

    def action_front(self, name: str) -> None:
        if name != "finding" or self._finding.has_news:
            self.unzoom()
            self.bring_forward(name)
            self.screen.set_focus(self.panels[name], scroll_visible=False)

    def action_inspect(self) -> None:
        self.buffer.open(self.timeline.buffer if self.focused is self.timeline else "")
        self.action_front("buffer")

    def compare_with(self, earlier: Path) -> None:
        try:
            names = earlier.name, self._saved or "now"
            self.push_screen(RunComparison(replay(earlier), self.catalog, names))
        except UsageError as error:
            self.complain(str(error))

    def action_filter(self) -> None:
        self.unzoom()
        self.bring_forward("scenarios")
        self._filter.display, self._scrubber.display = True, False
        self.screen.set_focus(self._filter, scroll_visible=False)

    def _apply_filter(self) -> None:
        if self.scenarios.words != self._filter.value:
            self.scenarios.words = self._filter.value
            matching = self.scenarios.matching
            if matching and self.entry not in matching:
                self.select(matching[0])
            self.scenarios.redraw()

    def close_filter(self, words: str) -> None:
        self._filter.value = words
        self._apply_filter()
        self.action_front("scenarios")
        self._filter.display, self._scrubber.display = False, True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or not isinstance(self.focused, Line)  # which takes the key

    def action_leave(self) -> None:
        if self._filter.value or self._filter.display:
            self.close_filter("")

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for binding in explained(self.BINDINGS):
            if not binding.key_display:
                run = partial(self.run_action, binding.action)
                yield SystemCommand(
                    binding.tooltip,
                    self.get_key_display(binding.with_key(binding.key.split(",")[0])),
                    run,
                )
        for name in PANELS:
            yield SystemCommand(name.title(), "Go to this panel", partial(self.action_front, name))


class SavedViewer(Viewer):
    def _handle_exception(self, error: Exception) -> None:
        """A saved run can be damaged in any value, which shows only when that is drawn."""
        reason = one_line(f"{type(error).__name__}: {error}")
        if self.return_code is None:  # other panels fail on the same value
            self.exit(return_code=2, message=Text(f"Error: the saved run is damaged ({reason})"))
