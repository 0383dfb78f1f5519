"""The timeline's panel: its keys and its mouse."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset

from workbench.tui.look import key, plain
from workbench.tui.timeline.axes import OrderAxis
from workbench.tui.timeline.calls import Kind, Timeline
from workbench.tui.timeline.view import View
from workbench.tui.widgets.panel import Panel

_LEGEND = "● record  ○ wait  ◆ host waits  ✗ finding   "
_FAR = 1 << 60


class TimelinePanel(Panel):
    TITLE = "Timeline"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("right", "step(1)", "Select", "Select a call, on any lane", "←→↑↓"),
        key("plus,equals_sign", "zoom_by(1)", "Zoom", "Zoom in or out, or use the wheel", "+-"),
        key("l,shift+right", "pan(1)", "Pan", "Pan left or right, or drag with the mouse", "h l"),
        key("0", "whole", "Fit", "Zoom out until all calls fit"),
        key("exclamation_mark", "finding", "Finding", "Go to the finding's accesses"),
        key("enter", "open", "Open", "Show the nodes of the selected graph launch, or go back"),
        key("m", "flip_axis", "Time", "Switch the axis between call order and measured time"),
        key("full_stop", "unfold", "", "Show or hide the lanes that have no call in view"),
        Binding("left", "step(-1)", show=False),
        Binding("home", f"step(-{_FAR})", show=False),
        Binding("end", f"step({_FAR})", show=False),
        Binding("minus", "zoom_by(-1)", show=False),
        Binding("h,shift+left", "pan(-1)", show=False),
        Binding("escape", "close", show=False),
    ]

    def __init__(self, nothing: str) -> None:
        super().__init__("timeline")
        self.nothing = nothing  # what it says while there are no calls
        self.note = ""  # for its bottom edge
        self._timeline: Timeline | None = None
        self._views: list[View] = []  # and over the first, that of an opened graph
        self.level: int | None = None  # once the user has zoomed
        self._held: Offset | None = None  # where the mouse has dragged to
        self._dragged = False

    def put(self, timeline: Timeline | None) -> None:
        self._timeline, self._views = timeline, []

    @property
    def view(self) -> View | None:
        """Keys may come before the panel is first drawn."""
        if not self._views and self._timeline and self._timeline.kinds:
            self._views = [self._fresh(self._timeline)]
        elif self._views and self.room and self._views[-1].room != self.room:
            selected = self._views[-1].selected
            self._views[-1] = view = self._fresh(self._views[-1].timeline)
            view.select(selected if selected in view.axis.calls else view.selected)
        return self._views[-1] if self._views else None

    def _fresh(self, timeline: Timeline) -> View:
        view = View(timeline, self.room or self.app.size.width)
        if not view.show_finding():
            self.begin(view)
        return view

    def begin(self, view: View) -> None:
        """What to show where there is no finding."""
        view.show_all()

    def selected(self, timeline: Timeline, call: int) -> None:
        """The user has selected it."""

    def draw(self) -> list[Text] | str:
        if not (view := self.view):
            self.caption(Text())
            return self.nothing
        self.heading(view.timeline.title)
        extent = self.note + view.axis.extent()
        self.caption(plain(_LEGEND * (self.room > len(_LEGEND + extent) + 4) + extent))
        height = self.scrollable_content_region.height
        return view.rows(height, lambda text: self.hanging(Text(), text))[:height]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not (view := self.view):
            return False
        on_graph = view.selected is not None and view.timeline.kinds[view.selected] == Kind.GRAPH
        return {
            "finding": bool(view.timeline.marked),
            "flip_axis": bool(view.timeline.times),
            "open": on_graph or len(self._views) > 1,
            "close": len(self._views) > 1,
        }.get(action, True)

    def _change(self, change: Callable[[View], object]) -> None:
        if view := self.view:
            before = view.selected
            change(view)
            if view.selected is not None and view.selected != before:
                self.selected(view.timeline, view.selected)
            self.redraw()
            self.refresh_bindings()

    def action_step(self, by: int) -> None:
        def step(view: View) -> None:
            if by == _FAR:
                view.show_end()
            elif by == -_FAR:
                view.select(view.axis.calls[0])
            else:
                view.step(by)

        self._change(step)

    def action_move(self, rows: int) -> None:
        self._change(lambda view: view.change_lane(rows))

    def action_zoom_by(self, by: int, x: int | None = None) -> None:
        self._change(lambda view: view.zoom(by, x))
        if (view := self.view) and isinstance(view.axis, OrderAxis):
            self.level = view.axis.level

    def action_pan(self, by: int) -> None:
        self._change(lambda view: view.axis.pan(by * view.axis.width // 3))

    def action_whole(self) -> None:
        self._change(View.show_all)

    def action_finding(self) -> None:
        self._change(View.show_finding)

    def action_flip_axis(self) -> None:
        self._change(View.flip_axis)

    def action_unfold(self) -> None:
        self._change(lambda view: setattr(view, "unfolded", not view.unfolded))

    def action_open(self) -> None:
        if len(self._views) > 1:
            self.action_close()
        elif (view := self.view) and view.selected is not None:
            if nodes := view.timeline.nodes(view.selected):
                self._views.append(self._fresh(nodes))
                self._change(lambda view: None)
            else:
                self.notify("This graph's nodes are not available.")

    def action_close(self) -> None:
        del self._views[1:]
        self._change(lambda view: None)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None and not self._dragged:
            self._change(lambda view: view.click(*at))
            if event.chain == 2 and self.check_action("open", ()):
                self.action_open()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._held, self._dragged = event.screen_offset, False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if not event.button or self._held is None or not (view := self.view):
            self._held = None
            return
        across, down = self._held - event.screen_offset
        self._dragged |= bool(across or down)
        view.top += down
        self._held -= Offset(view.axis.pan(across), down)
        self.redraw()

    def _wheel(self, event: events.MouseEvent, by: int) -> None:
        """Over the lanes' names, it scrolls."""
        event.stop().prevent_default()
        if (at := event.get_content_offset(self)) is not None and (view := self.view):
            if at.x >= view.margin:
                self.action_zoom_by(by, at.x)
            else:
                view.top -= by
                self.redraw()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, 1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, -1)
