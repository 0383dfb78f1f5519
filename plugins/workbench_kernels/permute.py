"""The built-in kernels, which reorder the axes of an array."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workbench import Buffer, Context, Finding, Kernel, Stream

Direction = Literal["x_to_y", "y_to_x", "y_to_z", "z_to_y", "x_to_z", "z_to_x"]
Axes = tuple[int, int, int]

AXES: dict[Direction, Axes] = {
    "x_to_y": (0, 2, 1),
    "y_to_x": (0, 2, 1),
    "y_to_z": (2, 1, 0),
    "z_to_y": (2, 1, 0),
    "x_to_z": (1, 2, 0),
    "z_to_x": (2, 0, 1),
}
UNPACK: Axes = (1, 0, 2)
DEFAULT_TILE = 32

_SIZES = (1, 2, 4, 8, 16)
_MOST_TILE = 256
_MOST_PADDING = 32
_MOST_SHARED = 48 << 10
_MOST_PER_THREAD = 32
_THREADS = 256
_MOST_BLOCKS = 1 << 23


@cache
def source() -> str:
    return Path(__file__).with_suffix(".cu").read_text()


@dataclass(frozen=True)
class Permute:
    axes: Axes
    element_size: int
    tile: int = DEFAULT_TILE
    padding: int = 0

    def __post_init__(self) -> None:
        if self.element_size not in _SIZES:
            raise Finding(
                "invalid-argument", f"element_size is 1, 2, 4, 8 or 16, not {self.element_size}"
            )
        if not (1 <= self.tile <= _MOST_TILE and 0 <= self.padding <= _MOST_PADDING):
            message = f"a tile is from 1 to {_MOST_TILE}, and its padding from 0 to {_MOST_PADDING}"
            raise Finding("invalid-argument", message)

    @property
    def entry(self) -> str:
        return "unpack" if self.axes == UNPACK else "transpose"

    @property
    def title(self) -> str:
        tiling = "" if self.axes == UNPACK else f" {self.axes} tile {self.tile}+{self.padding}"
        return f"{self.entry}{tiling}, {self.element_size}-byte"

    @property
    def _block(self) -> tuple[int, int]:
        lanes = min(self.tile, 32)
        return lanes, min(self.tile, _THREADS // lanes, 4 if self.tile <= 32 else 8)

    @property
    def _rows(self) -> int:
        """A tile that is too large for shared memory or the registers is taken in strips."""
        rows, row_size = self.tile, (self.tile + self.padding) * self.element_size
        while rows * row_size > _MOST_SHARED or rows * self.tile > _MOST_PER_THREAD * math.prod(
            self._block
        ):
            rows = -(-rows // 2)
        return rows

    @property
    def options(self) -> list[str]:
        defines = {"ELEMENT_SIZE": self.element_size}
        if self.axes != UNPACK:
            lanes, sweep = self._block
            defines |= {"TILE": self.tile, "ROWS": self._rows, "PADDING": self.padding}
            defines |= {"LANES": lanes, "SWEEP": sweep}
        return [f"-D{name}={value}" for name, value in defines.items()]

    def load(self, ctx: Context, device: int) -> Kernel:
        return ctx.kernels.load(source(), self.entry, device, options=self.options, twin=self._twin)

    def launch(
        self, ctx: Context, kernel: Kernel, from_: Buffer, to: Buffer, stream: Stream
    ) -> None:
        target = ctx.span(to, 0, from_.size, unit=from_.dtype.itemsize)
        whole = ctx.span(from_, unit=from_.dtype.itemsize)
        related = [(from_.line, f"makes {from_.name}")]
        if len(from_.shape) not in (2, 3):
            message = f"{from_.name} needs a shape of 2 or 3 axes, not {list(from_.shape)}"
            raise Finding(
                "invalid-argument", message, related=related, hint="allocate it with shape"
            )
        if from_.dtype.itemsize != self.element_size:
            message = f"the kernel moves {self.element_size}-byte elements, not {from_.dtype}"
            hint = f"get it with element_size: {from_.dtype.itemsize}"
            raise Finding("invalid-argument", message, related=related, hint=hint)
        ctx.data.check_apart(whole, target)
        a, b, c = (1, *from_.shape)[-3:]
        block: tuple[int, int]
        if self.axes == UNPACK:
            numbers, block, blocks = (a, b, c), (_THREADS, 1), -(-a * b * c // (4 * _THREADS))
        else:
            numbers, block = self._matrices(a, b, c), self._block
            blocks = numbers[0] * -(-numbers[1] // self._rows) * -(-numbers[2] // self.tile)
        args: list[Any] = [whole, target, *map(np.int64, numbers)]
        grid = min(blocks, _MOST_BLOCKS)
        ctx.kernels.launch(kernel, grid, block, args, stream, reads=[whole], writes=[target])

    def _matrices(self, a: int, b: int, c: int) -> Any:
        """The permutation as 2-D transposes: batch, rows, columns, then the strides in and out."""
        return {
            (0, 2, 1): (a, b, c, b * c, c, b * c, b),
            (2, 1, 0): (b, a, c, c, b * c, a, a * b),
            (1, 2, 0): (1, a, b * c, 0, b * c, 0, a),
            (2, 0, 1): (1, a * b, c, 0, c, 0, a * b),
        }[self.axes]

    def _twin(self, source: Any, target: Any, *numbers: int) -> None:
        moved = source.reshape((1, *source.shape)[-3:]).transpose(self.axes)
        target.reshape(-1).view(source.dtype).reshape(moved.shape)[...] = moved
