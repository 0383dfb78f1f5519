"""The end of what the recorded program has printed."""

import os
import re
from collections import deque

from rich.cells import cell_len, chop_cells
from rich.text import Text

from workbench.base.text import printable
from workbench.tui.look import MUTED, plain
from workbench.tui.widgets.panel import Panel

_MOST_LINES, _MOST_BYTES, _LONGEST_LINE = 2000, 256 << 10, 4096
# Colours and moves of the cursor, and titles and links.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))")


def _shown(line: bytes) -> str:
    """A progress bar draws itself again after a carriage return."""
    text = _ESCAPES.sub("", line.decode(errors="replace")).rstrip("\r").rpartition("\r")[2]
    return printable(text[:_LONGEST_LINE]).expandtabs()


class Output(Panel):
    TITLE = "8 Output"

    def __init__(self, file: int) -> None:
        super().__init__("output")
        self._file, self._offset = file, 0
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._unfinished = b""
        self._wrapped: list[str] = []
        self._at_end = True

    def poll(self) -> None:
        """It stands still while the user has scrolled back."""
        self._at_end = self.scroll_offset.y >= self.max_scroll_y or not self.size
        if self._at_end and (size := os.fstat(self._file).st_size) > self._offset:
            start = max(self._offset, size - _MOST_BYTES)
            data = self._unfinished * (start == self._offset) + os.pread(
                self._file, size - start, start
            )
            *lines, last = data.split(b"\n")
            self._offset, self._unfinished = size, last[-_LONGEST_LINE:]
            self._lines.extend(map(_shown, lines[-_MOST_LINES:]))
            self.redraw()

    def count_rows(self) -> int:
        room, lines = self.room, [*self._lines, *filter(None, [_shown(self._unfinished)])]
        self._wrapped = [
            part
            for line in lines
            for part in (chop_cells(line, room) if cell_len(line) > room else [line])
        ]
        return len(self._wrapped) or 1

    def line(self, index: int) -> Text:
        return Text(self._wrapped[index]) if self._wrapped else plain("Nothing so far.", MUTED)

    def settle(self) -> None:
        if self._at_end:
            self.scroll_to(y=self._count, animate=False, immediate=True, force=True)
