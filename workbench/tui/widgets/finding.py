"""One finding, or the reason for a skip, with all that it takes to understand it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from rich.text import Text

from workbench.base.text import counted
from workbench.runner.events import FindingData
from workbench.tui.look import MUTED, plain, row
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.steps import highlighted

_MARGIN = 7


@lru_cache(maxsize=16)
def quoted(source: str, line: int) -> str:
    return "".join(source.split("\n", line)[line - 1 : line]).strip() if line > 0 else ""


class FindingPanel(Panel):
    TITLE = "9 Finding"

    def __init__(self, finding: Callable[[], FindingData | None]) -> None:
        super().__init__("finding")
        self._finding = finding
        self._drawn: object = None

    @property
    def _reason(self) -> str:
        result = self.scene.entry and self.scene.entry.result
        return (result["reason"] or "") if result and not self.scene.past else ""

    @property
    def has_news(self) -> bool:
        return bool(self._finding() or self._reason)

    def draw(self) -> list[Text] | str:
        finding, rows, self._tallest = self._finding(), list[Text](), 0
        self.foot = []
        if (drawn := (finding, self._reason)) != self._drawn:
            self._drawn = drawn
            self.scroll_home(animate=False)
        if self._reason and not finding:
            self.heading("skipped")
        if self._reason and not (finding and finding["message"] == self._reason):
            rows += self._beside("↷", plain(f"skipped: {self._reason}", "yellow"))
        return rows + (self._explain(finding) if finding else [])

    def settle(self) -> None:
        more = self._count + len(self.foot) - self.scrollable_content_region.height
        hints = [f"press 9 for {counted(more, 'more row')}"] * (more > 0 and not self.has_focus)
        if (finding := self._finding()) and "window" in finding.get("detail", {}):
            hints.append("press i to inspect the buffer")
        self.caption(plain(", ".join(hints)))

    def _beside(self, head: str, text: Text, style: str = "") -> list[Text]:
        return self.hanging(plain(f"{head} ".rjust(_MARGIN), style or str(text.style)), text)

    def _explain(self, finding: FindingData) -> list[Text]:
        entry, status = self.scene.entry, self.scene.snapshot.of_line(finding["line"])[0]
        ended = entry and entry.result and entry.result["finding"] == finding
        if ended and entry:
            status = entry.status
        kind = finding["kind"] + {"passed": ", as expected", "skipped": ", so skipped"}.get(
            status, ""
        )
        style = "bold yellow" if status in ("passed", "skipped") else "bold red"
        self.heading(kind)
        detail, notes, rows = finding.get("detail", {}), finding["notes"], list[Text]()
        for at, (line, note) in enumerate(notes):
            last, letter = at == len(notes) - 1, ""
            if earlier := detail.get("earlier"):
                letter = "B" if last else "A" * (line == earlier.get("line"))
            if (text := quoted(entry.source if entry else "", line)) and (
                last or not at or notes[at - 1][0] != line
            ):
                rows += self._beside(f"{letter} {line}", highlighted(plain(text).plain), "bold")
            for n, part in enumerate(note.split("\n")):
                words = f"{kind}: {part}" if last and not n else part
                rows += self._beside("", plain(words, style if last else "yellow"))
        if finding["hint"]:
            self.foot = self._beside("fix:", plain(finding["hint"], "green"))
        if "window" in detail:
            rows += self._window(detail["window"], detail["first"])
        for text in finding.get("log", "").splitlines():
            rows += self._beside("", plain(text, MUTED))
        return rows

    def _window(self, window: dict[str, Any], first: int) -> list[Text]:
        """As many elements around the first wrong one as there is room for."""
        pairs = zip(window["got"], window["expected"], strict=True)
        columns = [(str(index), *pair) for index, pair in enumerate(pairs, window["start"])]
        width = max(len(text) for column in columns for text in column) + 2
        count, own = max((self.room - 2 * _MARGIN - 2) // width, 1), first - window["start"]
        shown = range(len(columns))[max(own - count // 2, 0) :][:count]
        return [
            row(
                (f"{'':{_MARGIN}}{title:<9}", MUTED),
                *((columns[at][y].rjust(width), "bold red" * (at == own)) for at in shown),
            )
            for y, title in enumerate(("index", "got", "expected"))
        ]
