"""A back end's work on bytes: NumPy on the CPU, and the workbench's own kernels on a GPU."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from workbench.backends.driver import Pitched, Run
from workbench.checker.footprint import Mode
from workbench.formula.terms import Array, Dtype, Term, Tolerance
from workbench.resources.base import Stream

_MOST_ZEROS = 4 << 20


class Operand(NamedTuple):
    pointer: int
    dtype: Dtype
    shape: tuple[int, ...] = ()


class Job(Struct, frozen=True):
    """A formula over `count` elements. Every pointer is at the element whose index is `first`."""

    term: Term
    target: Operand
    first: int
    count: int
    inputs: Sequence[Operand] = ()

    def part(self, start: int, count: int, target: Operand) -> "Job":
        """Some of its elements, with a target of their own."""
        single = {term.value for term in self.term.walk() if term.op == "single"}
        inputs = [
            x if slot in single else x._replace(pointer=x.pointer + start * x.dtype.itemsize)
            for slot, x in enumerate(self.inputs)
        ]
        return Job(self.term, target, self.first + start, count, inputs)


class Comparison(Struct, frozen=True):
    """Indices count from the start of the range."""

    wrong: int = 0
    first: int = 0
    last: int = 0
    zeros_pass: bool = False  # zeros would have passed too, though not all expected values are zero


class Check(Struct, frozen=True):
    run: Run
    result: Callable[[], Comparison]  # waits for the work


class Compute(ABC):
    """Where a method takes `Stream | None`, None means the CPU, at once."""

    def about_to_touch(self, pointer: int, size: int) -> None:  # noqa: B027 - optional
        """The CPU is about to write this range."""

    def warm_up(self, stream: Stream) -> None:
        """Load the kernels that timing needs, so that loading them is not timed."""
        self.delay(0, stream)

    @abstractmethod
    def delay(self, seconds: float, stream: Stream) -> Run: ...
    @abstractmethod
    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run: ...
    @abstractmethod
    def kernel_copy(self, to: int, source: int, size: int, stream: Stream) -> Run: ...
    @abstractmethod
    def touch(self, mode: Mode, at: Pitched, size: int, rows: int, stream: Stream) -> Run:
        """Read the rows, write 0x4B to them, or add 0 to them atomically."""

    @abstractmethod
    def callback(self, job: Job, stream: Stream) -> Run:
        """Like `write`, by a host function in the stream's order."""

    @abstractmethod
    def host_copy(self, to: int, source: int, size: int) -> None: ...
    @abstractmethod
    def write(self, job: Job, stream: Stream | None) -> Run: ...
    @abstractmethod
    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check: ...
    @abstractmethod
    def compare_pattern(
        self, pointer: int, size: int, pattern: bytes, unit: int, stream: Stream | None
    ) -> Check:
        """Counts in elements of `unit` bytes, to which the pointer and the size are aligned."""

    def first_nonzero(self, job: Job, stream: Stream | None) -> int | None:
        """Of a formula of bytes, whose target is left alone. It waits for the stream."""
        size = min(job.count, _MOST_ZEROS)
        zeros = Operand(self.scratch(size, stream), np.dtype("uint8"))
        self.fill(zeros.pointer, size, b"\0", stream)()
        for start in range(0, job.count, size):
            check = self.compare(job.part(start, min(size, job.count - start), zeros), None, stream)
            check.run()
            if (found := check.result()).wrong:
                return start + found.first
        return None

    @abstractmethod
    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        """Evaluate a whole-array term into scratch memory."""

    @abstractmethod
    def whole_array_in_order(
        self, term: Term, buffers: dict[str, Operand], stream: Stream, *, on_host: bool
    ) -> int:
        """The same by queued work alone, for a graph, or `on_host` for a callback."""

    @abstractmethod
    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        """The memory as an array whose operations run on the stream. `mode` is r, w or rw."""

    @abstractmethod
    def download(self, operand: Operand, stream: Stream | None) -> Array:
        """A copy for the workbench's own use. It waits for the stream."""

    # Scratch memory lives until `tidy`

    @abstractmethod
    def scratch(self, size: int, stream: Stream | None) -> int:
        """On the stream's device, or on the host."""

    @abstractmethod
    def staged(self, data: Array, stream: Stream | None) -> int:
        """Scratch memory that holds the data, for later work on the stream."""

    @abstractmethod
    def pinned_block(self, size: int, pattern: bytes, stream: Stream) -> int:
        """Pinned scratch memory that holds a pattern."""

    @abstractmethod
    def set_aside(self) -> Run:
        """Keep the scratch memory so far from `tidy`, until the result is called."""

    @abstractmethod
    def tidy(self, *, fully: bool) -> None:
        """Called between steps, and `fully` between cases: let go of scratch memory."""
