"""The timeline of the case on show, which follows its steps."""

from collections.abc import Callable

from workbench.tui.catalog import Scene
from workbench.tui.timeline.calls import Timeline
from workbench.tui.timeline.of_case import CaseTimeline
from workbench.tui.timeline.view import View
from workbench.tui.widgets.timeline import TimelinePanel


class CaseTimelinePanel(TimelinePanel):
    TITLE = "4 Timeline"

    def __init__(self, go_to_line: Callable[[int], None]) -> None:
        super().__init__("Streams appear here as lanes, with their work, events and waits.")
        self._go_to_line = go_to_line
        self._stale = False  # it is built only once it is looked at

    def show(self, scene: Scene) -> None:
        if scene.entry is not self.scene.entry:
            self.level = None
        self._stale |= scene.snapshot.moment != self.scene.snapshot.moment
        super().show(scene)

    @property
    def view(self) -> View | None:
        if self._stale:
            self._stale, entry = False, self.scene.entry
            self.put(CaseTimeline(self.scene.snapshot, entry.source) if entry else None)
        return super().view

    def begin(self, view: View) -> None:
        view.show_latest(self.level)
        if view.timeline.times and self.scene.snapshot.timed_loop:
            view.flip_axis()

    def selected(self, timeline: Timeline, call: int) -> None:
        self._go_to_line(timeline.line(call))

    @property
    def buffer(self) -> str:
        """That of the selected work, if any."""
        if (view := self.view) and view.selected is not None:
            assert isinstance(view.timeline, CaseTimeline)
            return view.timeline.buffer(view.selected)
        return ""
