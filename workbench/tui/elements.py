"""A buffer as elements of some dtype: where each is, and a grid of their values."""

import math
import re
from typing import TYPE_CHECKING

from rich.text import Text

from workbench.base.text import did_you_mean, suggest
from workbench.tui.look import MUTED, SELECTED, row
from workbench.tui.snapshot import Data

if TYPE_CHECKING:
    from workbench.context.inspect import Page

HEX = "hex"
_MOST_CELLS = 512  # a page reaches that far each way
_ADDRESS = re.compile(r"([^\W\d]\w*)?\s*\[?([-\w\s,]*?)\]?\s*(?:\bas\s+(\w+))?")


def itemsize(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


class Elements:
    def __init__(self, buffer: Data, dtype: str = "") -> None:
        facts = buffer["facts"]
        self.name, self.dtype = buffer["name"], dtype or facts["dtype"]
        self.width = itemsize(self.dtype)
        self.count = facts["size"] // self.width
        self.shape = facts["shape"] if self.dtype == facts["dtype"] else [self.count]

    def subscript(self, index: int) -> str:
        indices = []
        for extent in self.shape[:0:-1]:
            index, own = divmod(index, extent)
            indices.append(own)
        return str([index, *reversed(indices)])

    def index(self, indices: list[int]) -> int:
        """One index counts through all of them."""
        shape = [self.count] if len(indices) == 1 else self.shape
        if len(indices) != len(shape) or not all(
            -n <= i < n for i, n in zip(indices, shape, strict=True)
        ):
            raise ValueError(f"{self.name} has no element {indices}: its shape is {self.shape}")
        return sum(i % shape[at] * math.prod(shape[at + 1 :]) for at, i in enumerate(indices))


def parse_address(text: str, buffers: dict[str, Data], current: Elements) -> tuple[Elements, int]:
    """`b[3, 17] as float32`, of which any part may be left out."""
    from workbench.formula.terms import DTYPES  # it loads NumPy

    if not (found := _ADDRESS.fullmatch(f" {text}" if text.startswith("as ") else text)):
        raise ValueError("give a buffer, an index or a dtype, as in: b[3, 17] as float32")
    name, indices, dtype = found.groups("")
    if name and name not in buffers:
        raise ValueError(f"there is no buffer {name}. {did_you_mean(name, buffers) or ''}")
    if dtype and dtype not in (*DTYPES, HEX):
        raise ValueError(f"{dtype} is not a dtype: {suggest(dtype, (HEX, *DTYPES))}")
    elements = Elements(buffers[name or current.name], dtype or ("" if name else current.dtype))
    if not elements.count:
        raise ValueError(f"{elements.name} is smaller than one {dtype}")
    if not all(re.fullmatch(r"\s*-?\d+\s*", each) for each in indices.split(",") if indices):
        raise ValueError(f"an index must be a whole number, not {indices}")
    return elements, elements.index([*map(int, indices.split(","))] if indices else [0])


class Grid:
    """It keeps its place from one drawing to the next."""

    def __init__(self) -> None:
        self.columns = self.height = 1
        self.top = -1  # the first index in view, once there is one
        self._head = self._cell = 1

    def rows(
        self, elements: Elements, page: "Page", cursor: int, room: int, height: int
    ) -> list[Text]:
        cells = {
            index: f"{value}≠{page['expected'][index]}" if index in page["expected"] else value
            for index, value in enumerate(page["values"], page["first"])
        }
        self._head = len(elements.subscript(elements.count - 1)) + 1
        self._cell = max(map(len, cells.values()), default=0) + 2
        fit, last = max((room - self._head) // self._cell, 1), elements.shape[-1]
        whole_rows = len(elements.shape) > 1 and last <= fit
        columns = last if whole_rows else min(1 << fit.bit_length() - 1, 32)
        self.columns, self.top = columns, self.top if columns == self.columns else -1
        self.height = height = max(min(height, _MOST_CELLS // columns), 1)
        own, total = cursor // columns, -(-elements.count // columns)
        top = self.top // columns
        if self.top < 0 or not top - height <= own < top + 2 * height:  # a jump
            top = own - height // 2
        self.top = columns * max(min(max(top, own - height + 1), own, total - height), 0)

        def cell(index: int) -> Text:
            text = cells.get(index, "")
            style = "bold red" if index in page["expected"] else MUTED * (text in ("··", "?"))
            gap = " " * (self._cell - len(text) - 1) + " ›"[index == cursor]  # noqa: RUF001
            return row(gap, (text, SELECTED if index == cursor else style))

        return [
            row((elements.subscript(start).rjust(self._head), MUTED), *map(cell, indices))
            for start in range(self.top, min(self.top + height * columns, elements.count), columns)
            for indices in [range(start, min(start + columns, elements.count))]
            if any(index in cells for index in indices)
        ]

    def index_at(self, x: int, y: int) -> int:
        return (
            self.top
            + y * self.columns
            + max(0, min((x - self._head) // self._cell, self.columns - 1))
        )
