"""Where the panels stand in the case's history. A click goes there."""

from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from workbench.tui.catalog import Scene
from workbench.tui.look import MARKS, MUTED, fitted, plain, row


class Scrubber(Widget):
    ALLOW_SELECT = False

    class Sought(Message):
        def __init__(self, position: int) -> None:
            super().__init__()
            self.position = position

    scene: Scene | None = None

    _elsewhere = ""

    def show(self, scene: Scene, elsewhere: str) -> None:
        self.scene, self._elsewhere = scene, elsewhere
        self.refresh()

    @property
    def _track(self) -> range:
        return range(min(self.size.width * 2 // 3, 72), self.size.width - 1)

    def render(self) -> Text:
        if not self.scene or not (entry := self.scene.entry):
            return Text()
        history, snapshot = entry.history, self.scene.snapshot
        mark, style = ("◀", "bold yellow") if self.scene.past else MARKS[entry.shown_status]
        word = "looking back" if self.scene.past else entry.shown_status.replace("new", "not run")
        text = row((f" {mark} {word}  ", style))
        if self._elsewhere:
            text.append(plain(f"({self._elsewhere})  ", "cyan"))
        if not history:
            return text
        last = max(history.last, snapshot.position)
        within = entry.next_line and entry.status != "paused" and not self.scene.past
        text.append(
            f"at line {entry.next_line}" if within else f"step {snapshot.position:,} of {last:,}"
        )
        if not within and (event := snapshot.event):
            counters = "".join(f" {k}={v}" for k, v in event.get("counters", {}).items())
            text.append(plain(f"  {event['op']}{counters}", MUTED))
        cells, kept = len(self._track) - 1, last - history.first
        done = max(0, round(cells * (snapshot.position - history.first) / kept)) if kept else 0
        track = row(("━" * done + "●", style), ("─" * (cells - done), MUTED))
        return row(fitted(text, self._track.start - 1), " ", track)

    def on_click(self, event: events.Click) -> None:
        history = self.scene.entry.history if self.scene and self.scene.entry else None
        if history and event.x in self._track:
            share = (event.x - self._track.start) / max(len(self._track) - 1, 1)
            position = history.first + round(share * (history.last - history.first))
            self.post_message(self.Sought(position))
