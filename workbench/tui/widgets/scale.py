"""Drawing to scale in a row of cells."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from workbench.tui.look import MUTED, plain

_LEVELS = "_▁▂▃▄▅▆"  # short of a full cell, so that it stands apart from the row above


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


def sparkline(values: Sequence[int], width: int) -> str:
    """Values against their own peak. Where several share a cell, the highest shows."""
    top, steps = max(values, default=0) or 1, len(_LEVELS) - 1
    edges = [cell * len(values) // width for cell in range(width + 1)] if values else []
    cells = (max(values[start : max(end, start + 1)]) for start, end in pairwise(edges))
    return "".join(_LEVELS[-(-steps * value // top)] for value in cells)
