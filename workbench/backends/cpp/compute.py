"""Work on bytes as calls of the program's helpers. It touches no memory: the program will."""

import textwrap
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.backends.compute import Check, Comparison, Compute, Job, Operand
from workbench.backends.cpp import formulas, spelling
from workbench.backends.cpp.listing import NotExportable
from workbench.backends.driver import Pitched, Run
from workbench.checker.footprint import Mode
from workbench.findings.finding import Finding
from workbench.formula.c import type_name
from workbench.formula.terms import Array, Dtype, Term, Tolerance
from workbench.resources.base import Stream

if TYPE_CHECKING:
    from workbench.backends.cpp.driver import CppDriver

_BYTE = np.dtype("uint8")
_LONGEST_INLINE = 16  # bytes of a pattern
_MOST_DATA = 1 << 20
_MOST_SCRATCH = 256 << 20
_TALLY_SIZE = 48


class CppCompute(Compute):
    def __init__(self, driver: "CppDriver") -> None:
        self._driver, self.out = driver, driver.out
        self.compares = 0
        self._downloads: list[tuple[Operand, Stream | None]] = []
        self._tallies: dict[int, int] = {}
        self._releases: list[Callable[[], None]] = []
        self._scratch_size = 0

    def _on(self, stream: Stream, function: str, *args: object) -> Run:
        code = f"{function}({', '.join(map(str, (self._driver.queue(stream), *args)))})"
        return partial(self.out.call, code, stream.device)

    def warm_up(self, stream: Stream) -> None:
        """Nothing is timed."""

    def delay(self, seconds: float, stream: Stream) -> Run:
        return self._on(stream, "keep_busy", stream.device, float(seconds))

    def kernel_copy(self, to: int, source: int, size: int, stream: Stream) -> Run:
        return self._on(stream, "copy_by_kernel", self.out.of(to), self.out.of(source), size)

    def touch(self, mode: Mode, at: Pitched, size: int, rows: int, stream: Stream) -> Run:
        start = self.out.of(at.pointer)
        return self._on(stream, "touch", f"Touch::{mode.races_as}", start, size, rows, at.pitch)

    def callback(self, job: Job, stream: Stream) -> Run:
        formula = formulas.elementwise(self.out, job.term, job.inputs, job.first)
        target = formulas.pointer(self.out, job.target)
        return self._on(stream, "write_by_callback", target, job.count, formula)

    def host_copy(self, to: int, source: int, size: int) -> None:
        self.out.call(f"memcpy({self.out.of(to)}, {self.out.of(source)}, {size})")

    def _pattern(self, pattern: bytes, stream: Stream | None) -> str:
        if len(pattern) <= _LONGEST_INLINE:
            return f"Pattern<{len(pattern)}>{{{{{', '.join(f'{b:#04x}' for b in pattern)}}}}}"
        table = self._embedded(np.frombuffer(pattern, _BYTE), stream)
        return f"Repeated{{{self.out.of(table, 'unsigned char*')}, {len(pattern)}}}"

    def _write(self, target: Operand, count: int, formula: str, stream: Stream | None) -> Run:
        args = f"{formulas.pointer(self.out, target)}, {count}, {formula}"
        if stream:
            return self._on(stream, "write_on", args)
        return partial(self.out.call, f"write_on_host({args})")

    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run:
        return self._write(Operand(pointer, _BYTE), size, self._pattern(pattern, stream), stream)

    def write(self, job: Job, stream: Stream | None) -> Run:
        formula = formulas.elementwise(self.out, job.term, job.inputs, job.first)
        return self._write(job.target, job.count, formula, stream)

    def _verify(self, target: Operand, count: int, formula: str, stream: Stream | None) -> Check:
        self.compares += 1
        args = f"{self._driver.line}, {formulas.pointer(self.out, target)}, {count}, {formula}"
        if not stream:
            return Check(partial(self.out.call, f"verify_on_host({args})"), Comparison)
        if stream.device not in self._tallies:
            self._tallies[stream.device] = self._driver.alloc(stream.device, _TALLY_SIZE, "tally")
        tally = self.out.of(self._tallies[stream.device])
        return Check(self._on(stream, "verify_on", tally, args), Comparison)

    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check:
        formula = formulas.elementwise(self.out, job.term, job.inputs, job.first)
        bounds = (spelling.literal(np.float64(bound)) for bound in tolerance or ())
        return self._verify(job.target, job.count, ", ".join([formula, *bounds]), stream)

    def compare_pattern(
        self, pointer: int, size: int, pattern: bytes, unit: int, stream: Stream | None
    ) -> Check:
        return self._verify(Operand(pointer, _BYTE), size, self._pattern(pattern, stream), stream)

    def first_nonzero(self, job: Job, stream: Stream | None) -> int | None:
        if self._driver.expect == "invalid-argument":  # the program could not leave the step out
            raise Finding("invalid-argument", "the formula is meant to have no value")
        return super().first_nonzero(job, stream)

    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        def computed(dtype: Dtype, count: int, formula: str) -> int:
            target = Operand(self.scratch(count * dtype.itemsize, stream), dtype)
            self._write(target, count, formula, stream)()
            return target.pointer

        embedded = partial(self._embedded, stream=stream)
        return formulas.WholeArray(self.out, buffers, computed, embedded).of(term).pointer

    def whole_array_in_order(
        self, term: Term, buffers: dict[str, Operand], stream: Stream, *, on_host: bool
    ) -> int:
        if on_host:
            raise NotExportable("its callback has a whole-array function")
        return self.whole_array(term, buffers, stream)

    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        raise NotExportable("its work is Python array code (ctx.array)")

    # Scratch memory

    def download(self, operand: Operand, stream: Stream | None) -> Array:
        # The bytes are only wanted for `staged`, which comes next and has the program move them.
        self._downloads.append((operand, stream))
        return np.empty(0, operand.dtype)

    def staged(self, data: Array, stream: Stream | None) -> int:
        parts, self._downloads = self._downloads, []
        if not parts:
            return self._embedded(data, stream)
        sizes = [int(np.prod(operand.shape)) * operand.dtype.itemsize for operand, _ in parts]
        at = held = self.scratch(sum(sizes), None)
        for (operand, via), size in zip(parts, sizes, strict=True):
            if via:
                self._driver.copy(at, operand.pointer, size, via)
                self._driver.sync_stream(via)
            else:
                self.host_copy(at, operand.pointer, size)
            at += size
        return self._uploaded(held, sum(sizes), stream)

    def _embedded(self, data: Array, stream: Stream | None) -> int:
        if data.nbytes > _MOST_DATA:
            raise NotExportable("it would put over 1 MiB of data into the program")
        spell = str if data.dtype.kind in "iu" and data.itemsize < 4 else spelling.literal
        values = ", ".join(spell(value) for value in data.reshape(-1))
        rows = textwrap.fill(values, 100, initial_indent="  ", subsequent_indent="  ",
                             break_on_hyphens=False)  # fmt: skip
        name = self.out.define("data", f"{type_name(data.dtype)} NAME[] = {{\n{rows}\n}};")
        pointer = self.out.variable("table")
        self.out.call(f"char* {self.out.of(pointer)} = (char*){name}")
        return self._uploaded(pointer, data.nbytes, stream)

    def _uploaded(self, source: int, size: int, stream: Stream | None) -> int:
        if not stream:
            return source
        pointer = self.scratch(size, stream)
        self._driver.copy(pointer, source, size, stream)
        return pointer

    def scratch(self, size: int, stream: Stream | None) -> int:
        if stream:
            pointer = self._driver.alloc(stream.device, max(size, 1))
            return self._hold(pointer, size, partial(self._driver.free, stream.device, pointer))
        pointer = self._driver.alloc_host(max(size, 1), pinned=False)
        return self._hold(pointer, size, partial(self._driver.free_host, pointer, pinned=False))

    def pinned_block(self, size: int, pattern: bytes, stream: Stream) -> int:
        pointer = self._driver.alloc_host(size, pinned=True)
        self.fill(pointer, size, pattern, None)()
        return self._hold(pointer, size, partial(self._driver.free_host, pointer, pinned=True))

    def _hold(self, pointer: int, size: int, release: Callable[[], None]) -> int:
        self.out.name(pointer, "scratch")
        self._releases.append(release)
        self._scratch_size += size
        return pointer

    def set_aside(self) -> Run:
        releases, self._releases = self._releases, []
        return lambda: self._releases.extend(releases)

    def tidy(self, *, fully: bool) -> None:
        # Letting go means waiting for the devices, which could hide what the program is to show.
        if self._driver.capturing or (not fully and self._scratch_size < _MOST_SCRATCH):
            return
        for device in sorted(self._driver.busy):
            self._driver.sync_device(device)
        while self._releases:
            self._releases.pop()()
        while self._tallies:
            self._driver.free(*self._tallies.popitem())
        self._scratch_size = 0
