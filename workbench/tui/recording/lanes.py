"""A recording's timeline, and the ways to find a call in it."""

import re
from collections.abc import Sequence

import numpy as np

from workbench.base.text import seconds_in, time_text
from workbench.tui.feed.messages import Found
from workbench.tui.recording.findings import SIDES
from workbench.tui.search import Search
from workbench.tui.timeline.calls import NONE
from workbench.tui.timeline.of_recording import RecordedTimeline
from workbench.tui.timeline.view import View
from workbench.tui.widgets.timeline import TimelinePanel


def mark(timelines: dict[int, RecordedTimeline], found: Found | None) -> None:
    """Its first occurrence, or its latest once the first is no longer kept."""
    accesses: Sequence[tuple[int, int]] = ()
    if found:
        kept = all(
            timelines[e.process].position(e.index) != NONE
            for e in found.first
            if e.index and e.process in timelines
        )
        accesses = [(each.process, each.index) for each in (found.first if kept else found.latest)]
    for number, timeline in timelines.items():
        sites = zip(SIDES, accesses, strict=False)
        own = [(letter, index) for letter, (process, index) in sites if process == number]
        timeline.mark(own, race=bool(found and found.kind == "stream-race"))


class Lanes(TimelinePanel):
    TITLE = "4 Timeline"

    def __init__(self, *, live: bool) -> None:
        super().__init__("No call so far.")
        self._live, self._dropped = live, 0
        self.timeline: RecordedTimeline | None = None

    def turn_to(self, timeline: RecordedTimeline) -> None:
        self.timeline, self._dropped, self.note = timeline, timeline.dropped, ""
        self.put(timeline)
        self.redraw()

    def grow(self) -> None:
        if self.timeline:
            dropped, self._dropped = self.timeline.dropped - self._dropped, self.timeline.dropped
            self._views[:1] = [view.renewed(dropped) for view in self._views[:1]]
        self.redraw()

    def begin(self, view: View) -> None:
        if self._live and view.timeline is self.timeline:
            view.show_latest(self.level)
        else:
            view.show_all()

    @property
    def call(self) -> int | None:
        """The selected one, or the launch whose nodes are shown."""
        return self._views[0].selected if self.view else None

    def go_to(self, first: int, last: int | None = None) -> None:
        del self._views[1:]
        self._change(lambda view: view.show_calls(first, first if last is None else last, first))

    def find(self, search: Search, step: int) -> bool:
        """Select the next or the previous match. A step of 0 takes the first."""
        self.note = ""
        if not (search and self.timeline and len(found := self.timeline.matching(search))):
            self.redraw()
            return False
        at = 0
        if step and (call := self.call) is not None:
            at = int(
                found.searchsorted(call, "right") if step > 0 else found.searchsorted(call) - 1
            )
        at %= len(found)
        self.note = f"match {at + 1:,} of {len(found):,}   "
        self.go_to(int(found[at]))
        return True

    def go_to_named(self, text: str) -> None:
        """A time, a call or a range. It raises ValueError to say why it cannot."""
        if not (timeline := self.timeline) or not len(timeline.calls):
            raise ValueError("there is no call so far")
        if number := re.fullmatch(r"call\s*(\d[\d,]{0,20})", text):
            call = int(number[1].replace(",", "")) - 1 - timeline.dropped
            if not 0 <= call < len(timeline.calls):
                first, last = timeline.dropped + 1, timeline.dropped + len(timeline.calls)
                raise ValueError(f"the timeline has the calls {first:,} to {last:,}")
            self.go_to(call)
        elif (seconds := seconds_in(text)) is not None:
            self.go_to(_call_at(timeline, seconds))
        else:
            self.go_to(*_calls_in(timeline, text))


def _call_at(timeline: RecordedTimeline, seconds: float) -> int:
    if not (times := timeline.calls["time"]).any():
        raise ValueError("an earlier release made this recording, so it has no times")
    later = times >= timeline.known.began + seconds
    if not later.any():
        raise ValueError(f"the last call is at {time_text(timeline.time(int(times.argmax())))}")
    return int(later.argmax())


def _calls_in(timeline: RecordedTimeline, name: str) -> tuple[int, int]:
    """The first and the last of the first such range."""
    inside = np.ones(len(timeline.calls), bool)
    for term in Search(name).terms:
        inside &= timeline.in_range(term)
    if not name or not inside.any():
        raise ValueError(f"no range is named {name}")
    first = int(inside.argmax())
    length = int(inside[first:].argmin()) or len(inside) - first
    return first, first + length - 1
