"""A scenario in the making, and the random choices that its moves share."""

import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from workbench.checker.addresses import Location
from workbench.context.context import core_of
from workbench.fuzz.reference import Reference
from workbench.fuzz.script import Step
from workbench.resources.base import Resource, Stream
from workbench.resources.memory import Buffer

T = TypeVar("T")
Arguments = dict[str, Any]
Move = Callable[["Draft"], object]

# Few, because a GPU compiles a kernel for each dtype of each formula.
DTYPES = {
    "uint8": 1, "int16": 2, "int32": 4, "int64": 8, "float32": 4, "float64": 8, "bfloat16": 2,
    "float8_e4m3fn": 1,
}  # fmt: skip
LARGE = 256 << 10  # a buffer above this is touched only in parts, to keep the simulator quick
_MEASURABLE = (
    "fill", "write", "copy", "verify", "vector_add", "kernel.launch", "kernel.touch", "realloc",
    "graph.launch", "stream.callback",
)  # fmt: skip


class NothingToPick(Exception):
    """The move needs a resource that does not exist yet."""


class Draft:
    def __init__(self, reference: Reference, rng: random.Random) -> None:
        self.reference, self.rng, self.ctx = reference, rng, reference.ctx
        self.granule = self.ctx.mapping.granule
        self.amd = self.ctx.vendor == "amd"
        count = len(self.ctx.devices)
        self.devices = sorted(rng.sample(range(count), min(count, rng.choice([1, 2, 2, 3]))))
        self.dtypes = rng.sample(list(DTYPES), 2)  # so that buffers often suit each other
        self.places: dict[tuple[str, str], int] = {}  # where a buffer maps a handle
        self.moves: list[Move] = []  # of the families that this case has
        self._numbers = itertools.count(1)

    def add(self, op: str, /, **args: Any) -> bool:
        """Try a step. Arguments that are None are left out."""
        given = {key.rstrip("_"): value for key, value in args.items() if value is not None}
        return self.reference.attempt(Step(op, given, op in _MEASURABLE and self.chance(0.02)))

    def make(self, op: str, prefix: str, /, **args: Any) -> Any:
        """Try a step that makes a resource, and give that resource."""
        name = f"{prefix}{next(self._numbers)}"
        if not self.add(op, name=name, **args):
            raise NothingToPick
        return self.ctx.lookup(name, Resource)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def maybe(self, probability: float, value: T) -> T | None:
        return value if self.chance(probability) else None

    def pick(self, items: Sequence[T]) -> T:
        if not items:
            raise NothingToPick
        return self.rng.choice(items)

    def live(self, kind: str) -> list[Any]:
        """The resources of a kind that steps can name."""
        names = core_of(self.ctx).names
        return [r for r in self.ctx.resources() if r.kind == kind and names.get(r.name) is r]

    def buffer(self, suits: Callable[[Buffer], object] = lambda buffer: True) -> Buffer:
        found: list[Buffer] = self.live("buffer")
        return self.pick([buffer for buffer in found if suits(buffer)])

    def device(self) -> int:
        return self.pick(self.devices)

    def locations(self, most: int = 3) -> list[Location]:
        """Devices, and at times the host."""
        among: list[Location] = [*self.devices, *self.devices, "host"]
        return self.rng.choices(among, k=self.rng.randint(1, most))

    def streams(self, device: int | None) -> list[Stream]:
        """Those of a device, with its default stream."""
        device = self.device() if device is None or self.chance(0.1) else device
        named = [stream for stream in self.live("stream") if stream.device == device]
        return [*named, self.ctx.streams.default(device)]

    def on(self, stream: Stream) -> Arguments:
        """The arguments that put work on a stream."""
        several = len(self.ctx.devices) > 1
        return {"stream": stream.name} | ({"device": stream.device} if several else {})

    def where(self, buffer: Buffer) -> Arguments:
        """Any stream near the buffer, often held back first, or else the current one."""
        if self.chance(0.25):
            return {}
        stream = self.pick(self.streams(buffer.device))
        if self.chance(0.15):
            self.delay(stream)
        return self.on(stream)

    def delay(self, stream: Stream) -> None:
        # Long enough for the host to queue the next few steps.
        self.add("stream.delay", **self.on(stream), time=f"{self.rng.randint(1, 3)} ms")

    def count(self) -> int:
        """Often just beside a power of two, where kernels have their tails."""
        if self.chance(0.5):
            return max(1, (1 << self.rng.randint(0, 14)) + self.rng.randint(-1, 1))
        return self.rng.randint(1, self.pick([20, 300, 5000]))

    def extent(self) -> Arguments:
        dtype = self.pick(self.dtypes)
        if self.chance(0.15):
            return {"shape": self.shape(), "dtype": dtype}
        return {"count": self.count(), "dtype": dtype}

    def shape(self) -> list[int]:
        sizes = [self.rng.randint(1, 70), self.rng.randint(1, 70), self.rng.randint(1, 6)]
        return self.rng.sample(sizes, self.pick([2, 3]))

    def part(self, buffer: Buffer, unit: int = 1, most: int = LARGE) -> tuple[int, int]:
        """An offset and a size in whole units. In a large buffer they often span two granules."""
        units = buffer.size // unit
        if not units:
            raise NothingToPick
        if buffer.size <= most and self.chance(0.5):
            return 0, units * unit
        size = self.rng.randint(1, max(1, min(units, most // unit, self.count())))
        start = self.rng.randint(0, units - size)
        if buffer.size > self.granule and self.chance(0.7):
            seam = self.rng.randint(1, (buffer.size - 1) // self.granule) * self.granule
            start = max(0, min(seam // unit - self.rng.randint(0, size), units - size))
        return start * unit, size * unit

    def range(self, buffer: Buffer, unit: int = 1) -> Arguments:
        offset, size = self.part(buffer, unit)
        return {} if size == buffer.size else {"offset": offset, "size": size}

    def rows(self, buffer: Buffer, size: int, rows: int, unit: int = 1) -> tuple[int, int]:
        """An offset and a pitch at which so many rows fit."""
        room = (min(buffer.size, LARGE) - size * rows) // unit
        if room < 0:
            raise NothingToPick
        gap = self.rng.randint(0, room // (rows - 1))
        return self.rng.randint(0, room - gap * (rows - 1)) * unit, size + gap * unit

    def pitched(self, buffer: Buffer, unit: int = 1) -> Arguments:
        rows = self.rng.randint(2, 9)
        size = unit * self.rng.randint(1, max(1, min(buffer.size, LARGE) // unit // rows))
        offset, pitch = self.rows(buffer, size, rows, unit)
        return {"offset": offset, "size": size, "rows": rows, "pitch": pitch}
