"""The screen of a recording."""

import gc
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Static

from workbench.base.formats import Format
from workbench.tables import Row
from workbench.tui.feed.messages import CALLS, MEMORY, STREAMS, Update
from workbench.tui.layout import Tabs
from workbench.tui.look import MUTED, key, plain, row, spread
from workbench.tui.recording import lanes
from workbench.tui.recording.comparison import RecordingComparison
from workbench.tui.recording.findings import Findings, Why
from workbench.tui.recording.layout import GROUPS, PANELS, Layout
from workbench.tui.recording.link import Checker, Link, reduce
from workbench.tui.recording.ranks import ranks
from workbench.tui.recording.state import Process, State
from workbench.tui.recording.tensor_panels import Life, TensorList
from workbench.tui.search import Search
from workbench.tui.themed import Themed
from workbench.tui.widgets.keys import Keys
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.prompt import Prompt
from workbench.tui.widgets.table import TablePanel

_GO_TO = (
    "Type a finding's number, a time such as 1.5s or 2m30s, call 6000, or an NVTX range's name."
)
_SEARCH = (
    "Type a line such as train.py:17, or a part of a kernel's, a stream's or a range's name. "
    "To match several of those at once, put commas between them."
)


class RecordingViewer(Themed, inherit_bindings=False):
    """It exits with a `failure` if the recording cannot be checked."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#findings"
    COMPARES = Format.RECORDING
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search", "Search by line, kernel, stream or range"),
        key("n", "next_match(1)", "Next", "Go to the next or the previous match", "n N"),
        key("g", "go_to", "Go to", "Go to a finding, a time, a call or a range"),
        key("i", "inspect", "Tensor", "Show the life of the finding's or the call's tensors"),
        key("p", "next_process", "Rank", "Show the next rank or process"),
        key("r", "reduce", "Reduce", "Reduce the selected finding to a short scenario"),
        key("1", "front('findings')", "", "Go to a panel; Tab goes to the next", "1 to 9"),
        *Themed.BINDINGS,
        Binding("N", "next_match(-1)", show=False),
        Binding("escape", "leave", show=False),
        *(Binding(str(n), f"front({name!r})", show=False) for n, name in enumerate(PANELS[1:], 2)),
    ]

    def __init__(
        self, recording: Path, options: Sequence[str] = (), output: Panel | None = None
    ) -> None:
        """`options` are those of `check` that change its verdict. A live program has `output`."""
        super().__init__()
        self.recording, self._options = recording, options
        self.state = state = State()
        self._layout, self._search = Layout(live=bool(output)), Search()
        self._shown = -1  # the process
        self._marked = -1  # the finding
        self._findings, self._lanes = Findings(state, self._show), lanes.Lanes(live=bool(output))
        self._why, life = Why(state, self._findings), Life(self._go_to_call)
        self._tensors = TensorList(life)
        self._ranks = TablePanel("ranks", "7 Ranks", "No process so far.", self._choose_process)
        self._tables = {
            title: TablePanel(name, f"{number} {name.title()}", nothing, partial(self._open, then))
            for title, number, name, nothing, then in (
                (MEMORY, 2, "memory", "No allocation so far.", "tensors"),
                (STREAMS, 3, "streams", "No work so far.", "calls"),
                (CALLS, 5, "calls", "No work so far.", "timeline"),
                ("", 9, "plugins", "Nothing so far.", "timeline"),
            )
        }
        panels = self._findings, self._why, self._lanes, self._tensors, life, self._ranks, output
        self.panels = {str(p.id): p for p in (*panels, *self._tables.values()) if p}
        self._heading, self._fix, self._tabs = Static(id="heading"), Static(id="fix"), Tabs(())
        self._body = Container(id="recording")
        self._groups = {name: Container(id=name) for name in GROUPS}

    def compose(self) -> ComposeResult:
        def group(name: str) -> ComposeResult:
            with self._groups[name]:
                for member in GROUPS[name]:
                    if member in GROUPS:
                        yield from group(member)
                    elif member in self.panels:
                        yield self.panels[member]

        yield from (self._heading, self._tabs)
        with self._body:
            yield from group("top")
            yield from group("dock")
        yield from (self._fix, Keys())

    def connect(self) -> Link:
        return Checker(self.recording, self._options)

    def on_mount(self) -> None:
        self.link = self.connect()
        self._layout.resize(self.size)
        self._show()
        self._follow()

    def on_ready(self) -> None:
        gc.freeze()  # scanning all that was imported would hold up a key now and then

    def on_unmount(self) -> None:
        self.link.close()

    def on_resize(self, event: events.Resize) -> None:
        self._layout.resize(event.size)
        self.call_after_refresh(self._show)

    @work
    async def _follow(self) -> None:
        async for update in self.link.updates():
            self._apply(update)
        await self.disconnected()

    async def disconnected(self) -> None:
        if not self.state.ended:
            self.failure = await self.link.failure()
            self.exit()

    def _apply(self, update: Update) -> None:
        self.state.apply(update)
        if self._shown < 0 and self.state.processes:
            self._turn_to(min(self.state.processes))
        elif self._shown in update.processes:
            self._fill()
        self._ranks.put([ranks(self.state)])
        self._show()
        self._lanes.grow()

    @property
    def _process(self) -> Process | None:
        return self.state.processes.get(self._shown)

    def _turn_to(self, index: int) -> None:
        if process := self.state.processes.get(index):
            self._shown = index
            self._lanes.turn_to(process.timeline)
            self._fill()

    def _fill(self) -> None:
        process = self.state.processes[self._shown]
        others = [title for title in process.latest.tables if title not in self._tables]
        for title, panel in self._tables.items():
            panel.put(process.tables(title) if title else process.of_plugins(others))
        self._tensors.follow(process)

    def _show(self) -> None:
        state, found = self.state, self._findings.selected
        lanes.mark({index: each.timeline for index, each in state.processes.items()}, found)
        if found and self._marked != self._findings.cursor:
            self._marked = self._findings.cursor
            self._why.scroll_home(animate=False)
            self._turn_to(found.first[-1].process)
        elif not found:
            self._marked = -1
        self._heading.update(self._heading_text())
        for panel in (self._findings, self._why):
            panel.redraw()
        self._arrange()
        self.refresh_bindings()

    def badge(self) -> Text:
        return row((" RECORDING ", "bold black on magenta"), " ", (self.recording.name, "bold"))

    def _heading_text(self) -> Text:
        state, which = self.state, Text()
        if (process := self._process) and len(state.processes) > 1:
            place = sorted(state.processes).index(self._shown) + 1
            which = row((process.latest.name, "bold"), f" ({place} of {len(state.processes)}) ")
        style = "bold red" if state.findings else "green" * state.status.passed
        left = row(" ", self.badge(), "  ", (state.status.summary, style), "  ")
        return spread(row(left, (state.status.program, MUTED)), which, self.size.width)

    def _has(self, name: str) -> bool:
        return name in self.panels and (name != "plugins" or bool(self._tables[""].table))

    def _arrange(self) -> None:
        layout, found = self._layout, self._findings.selected
        status = self.state.status
        remarks = bool(status.remarks) or (self.state.ended and not status.passed)
        shown = layout.shown(finding=bool(found), remarks=remarks)
        if isinstance(focused := self.focused, Panel) and focused.id in self.panels.keys() - shown:
            self.unzoom()
            focused.screen.set_focus(self.panels[layout.front], scroll_visible=False)
        for name, panel in self.panels.items():
            panel.display = name in shown
        for name, group in self._groups.items():
            group.display = name in shown
        states = {
            "alone": shown.isdisjoint(("side", "dock")),
            "wide": "side" in shown,
            "both": shown >= {"side", "dock"},
        }
        self._body.set_classes([layout.size, *(name for name in states if states[name])])
        if (names := [name * self._has(name) for name in PANELS]) != self._tabs.names:
            self._tabs.names = names
            self._tabs.refresh()
        self._tabs.shown = shown
        said = {f"fix: {p.table.fix}" for p in self._tables.values() if p.table and p.id in shown}
        self._fix.display = (
            bool(found and found.advice not in ("", *said)) and "detail" not in shown
        )
        if found and self._fix.content != (advice := plain(found.advice)):
            self._fix.update(advice)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        found = bool(self._findings.selected)
        return {
            "reduce": found and self.recording.is_file(),
            "inspect": found or self.focused is self._lanes,
            "next_match": bool(self._search),
            "next_process": len(self.state.processes) > 1,
        }.get(action, True)

    def action_front(self, name: str) -> None:
        if self._has(name):
            self.unzoom()
            self._layout.bring_forward(name)
            if not self.panels[name].size:
                self.panels[name].prepare()
            self._arrange()
            self.screen_stack[0].set_focus(self.panels[name], scroll_visible=False)

    def action_next_process(self) -> None:
        later = (index for index in self.state.processes if index > self._shown)
        self._turn_to(min(later, default=min(self.state.processes)))
        self._show()

    def _choose_process(self, chosen: Row) -> None:
        self._turn_to(int(chosen.search))
        self._show()
        self.action_front("memory")

    def _find(self, search: Search) -> bool:
        """Whether any call matches."""
        self._search = search
        self._tensors.show_only(None)
        for panel in (*self._tables.values(), self._tensors):
            panel.find(search)
        self.refresh_bindings()
        return self._lanes.find(search, 0)

    def _open(self, panel: str, chosen: Row) -> None:
        if chosen.search:
            self._find(Search(chosen.search))
            self.action_front(panel)

    async def action_search(self) -> None:
        """A table that has no match, as for a range, makes way for the timeline."""
        focused = self.focused

        def find(text: str) -> None:
            in_timeline = self._find(Search(text))
            if not text or (
                isinstance(focused, TablePanel) and focused.search and focused.selected
            ):
                return
            if not in_timeline:
                self._find(Search())
                raise ValueError(f"no call matches {text}")
            self.action_front("timeline")

        await self.push_screen(Prompt("Search", _SEARCH, "train.py:17, gemm", find))

    def action_next_match(self, step: int) -> None:
        self.action_front("timeline")
        self._lanes.find(self._search, step)

    def action_leave(self) -> None:
        if self._search or self._tensors.is_narrowed:
            self._find(Search())

    async def action_go_to(self) -> None:
        def go(text: str) -> None:
            if text.isdecimal():
                if not 0 < int(text[:18]) <= len(self.state.findings):
                    raise ValueError(f"there is no finding {text}; for a time, write {text}s")
                self._marked = -1
                self._findings.prepare()
                self._findings.action_move(int(text) - 1 - self._findings.cursor)
                self.action_front("findings")
            else:
                self._lanes.go_to_named(text)
                self.action_front("timeline")

        await self.push_screen(Prompt("Go to", _GO_TO, "step 5", go))

    def _go_to_call(self, call: int) -> None:
        self.action_front("timeline")
        self._lanes.go_to(call)

    def action_inspect(self) -> None:
        found, call = self._findings.selected, self._lanes.call
        if self.focused is self._lanes and self._process and call is not None:
            title = f"of call {self._process.timeline.dropped + call + 1:,}"
            self._tensors.show_only(self._process.tensors.of_call(call), title)
        elif found and found.tensor:
            self._turn_to(found.tensor.process)
            self._tensors.show_only([found.tensor.index], f"of finding {self._marked + 1}")
        elif found:
            self._find(Search(found.story[-1].place))
        self._show()
        self.action_front("tensors")

    def compare_with(self, earlier: Path) -> None:
        self.push_screen(RecordingComparison(earlier, self._options, self.state, self.recording))

    def action_reduce(self) -> None:
        if not any(each.name == "_reduce" and not each.is_finished for each in self.workers):
            self.action_front("findings")
            self._tell(position := self._findings.cursor, plain("Reducing...", "bold cyan"))
            self._reduce(position, f"{self.recording.stem}-{position + 1}.yaml")

    @work
    async def _reduce(self, position: int, output: str) -> None:
        worked, said = await reduce(self.recording, self._options, position + 1, output)
        mark, style = ("✓", "bold green") if worked else ("✗ not reduced:", "bold red")
        self._tell(position, plain(f"{mark} {said}", style))

    def _tell(self, position: int, outcome: Text) -> None:
        self._why.outcomes[position] = outcome
        self._why.redraw()
