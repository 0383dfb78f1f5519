"""Drawing to scale in a row of cells."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from workbench.tui.look import MUTED, plain

_LEVELS = "_▁▂▃▄▅▆"  # short of a full cell, so that it stands apart from the row above
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Span(NamedTuple):
    start: float
    end: float
    label: str
    colour: str


def strip(spans: Iterable[Span], total: float, width: int, gap: str = "·") -> Text:
    """Spans within 0 to `total`. Each gets a cell at least, unless an earlier one has taken it."""
    text, at, scale = Text(), 0, width / (total or 1)
    for span in sorted(spans):
        first = min(round(span.start * scale), width - 1)
        start, end = max(first, at), min(max(round(span.end * scale), first + 1), width)
        if end > start:
            text.append(gap * (start - at), MUTED)
            text.append(_block(span.label, end - start, span.colour))
            at = end
    return text.append(gap * (width - at), MUTED)


def _block(label: str, cells: int, colour: str) -> Text:
    """It starts with an edge, so that neighbours are told apart without colour."""
    words = label.split()
    while words and plain(" ".join(words)).cell_len >= cells:
        words.pop()
    block = plain("▏" + " ".join(words), f"black on {colour}")
    block.truncate(cells, pad=True)
    return block


def resampled(values: Sequence[int], width: int) -> list[int]:
    """A value for each cell. Where several share one, the highest shows."""
    edges = [cell * len(values) // width for cell in range(width + 1)] if values else []
    return [max(values[start : max(end, start + 1)]) for start, end in pairwise(edges)]


def levels(values: Sequence[int], top: int) -> str:
    return "".join(_LEVELS[-(-(len(_LEVELS) - 1) * value // (top or 1))] for value in values)


def plot(values: Sequence[int], top: int, height: int) -> list[str]:
    """Columns that are several rows high, from the top row down."""
    eighths = [-(-8 * height * value // (top or 1)) for value in values]
    floors = range(8 * (height - 1), -1, -8)
    return ["".join(_EIGHTHS[max(0, min(e - floor, 8))] for e in eighths) for floor in floors]
