"""Work on bytes as calls of the program's helpers. It touches no memory: the program will."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.backends.compute import Check, Comparison, Compute, Job, Operand
from workbench.backends.cpp import spelling
from workbench.backends.cpp.listing import Listing, NotExportable
from workbench.backends.driver import Pitched, Run
from workbench.checker.footprint import Mode
from workbench.findings.finding import Finding
from workbench.formula import c
from workbench.formula.c import type_name
from workbench.formula.terms import WHOLE, Array, Dtype, Term, Tolerance
from workbench.resources.base import Stream

Shape = tuple[int, ...]


def pointer(out: Listing, operand: Operand) -> str:
    return out.of(operand.pointer, f"{c.type_name(operand.dtype)}*")


def elementwise(out: Listing, term: Term, inputs: Sequence[Operand], first: int = 0) -> str:
    """Constants are members, so that one type and one kernel serve every turn of a loop."""
    code, constants = c.expression(term)
    leaves = {(part.op, part.value) for part in term.walk() if part.op in ("index", "single")}
    members, values, body = [], [], []
    if ("index", None) in leaves:
        members, values, body = ["i64 first;"], [str(first)], ["i64 i = first + at;"]
    for slot, operand in enumerate(inputs):
        members.append(f"const {c.type_name(operand.dtype)}* in{slot};")
        values.append(pointer(out, operand))
        body.append(f"auto x{slot} = in{slot}[{0 if ('single', slot) in leaves else 'at'}];")
    members += [f"{c.type_name(value.dtype)} k{at};" for at, value in enumerate(constants)]
    values += map(spelling.literal, constants)
    lines = [
        "struct NAME {",
        f"  {' '.join(members)}",
        f"  WB_INLINE {c.type_name(term.dtype)} operator()(i64 at) const {{",
        *(f"    {line}" for line in [*body, f"return {code};"]),
        "  }",
        "};",
    ]
    name = out.define("Formula", "\n".join(lines))
    return f"{name}{_braced(values)}"


@dataclass
class WholeArray:
    """Evaluates a whole-array term one function at a time, each into scratch memory."""

    out: Listing
    buffers: dict[str, Operand]
    computed: Callable[[Dtype, int, str], int]  # memory that holds so many values of a formula
    embedded: Callable[[Array], int]

    def of(self, term: Term) -> Operand:
        if term.op == "buffer":
            return self.buffers[term.value]
        if term.op == "data":
            return Operand(self.embedded(term.value), term.dtype, term.shape)
        if term.op not in WHOLE:
            inputs: list[Operand] = []
            lifted = self._lifted(term, term.shape, inputs)
            return self._array(term.dtype, term.shape, elementwise(self.out, lifted, inputs))
        source, *others = (self.of(arg) for arg in term.args)
        if term.op == "matmul":
            return self._matmul(term, source, others[0])
        if term.op == "transpose":
            strides = _strides(source.shape)
            return self._strided(source, term.shape, [strides[axis] for axis in term.value])
        length, inner = math.prod(source.shape), 1
        if term.value:
            length, inner = source.shape[term.value[0]], _strides(source.shape)[term.value[0]]
        return self._made_by("Sum", term, pointer(self.out, source), length, inner)

    def _array(self, dtype: Dtype, shape: Shape, formula: str) -> Operand:
        return Operand(self.computed(dtype, math.prod(shape), formula), dtype, shape)

    def _made_by(self, template: str, term: Term, *members: object) -> Operand:
        formula = f"{template}<{c.type_name(term.dtype)}>{_braced(members)}"
        return self._array(term.dtype, term.shape, formula)

    def _lifted(self, term: Term, shape: Shape, inputs: list[Operand]) -> Term:
        """The element-wise top of a term. The arrays under it become its inputs."""
        if term.op != "buffer" and term.op not in WHOLE:
            return term._replace(args=tuple(self._lifted(arg, shape, inputs) for arg in term.args))
        inputs.append(self._broadcast(self.of(term), shape))
        return Term("input", term.dtype, value=len(inputs) - 1)

    def _strided(self, source: Operand, shape: Shape, strides: Sequence[int]) -> Operand:
        if (shape, list(strides)) == (source.shape, _strides(shape)):
            return source
        members = pointer(self.out, source), _braced(shape), _braced(strides)
        formula = f"Strided<{c.type_name(source.dtype)}, {len(shape)}>{_braced(members)}"
        return self._array(source.dtype, shape, formula)

    def _broadcast(self, source: Operand, shape: Shape) -> Operand:
        if source.shape == shape:
            return source
        own = (1,) * (len(shape) - len(source.shape)) + source.shape
        strides = [step * (size > 1) for size, step in zip(own, _strides(own), strict=True)]
        return self._strided(source, shape, strides)

    def _matmul(self, term: Term, a: Operand, b: Operand) -> Operand:
        batch = term.shape[: max(len(a.shape), len(b.shape), 2) - 2]
        b = b if len(b.shape) > 1 else b._replace(shape=(*b.shape, 1))
        rows, depth, columns = (1, *a.shape)[-2], a.shape[-1], b.shape[-1]
        a, b = (self._broadcast(x, batch + x.shape[-2:]) for x in (_matrix(a), b))
        pointers = pointer(self.out, a), pointer(self.out, b)
        return self._made_by("Matmul", term, *pointers, rows, depth, columns)


def _matrix(row: Operand) -> Operand:
    return row if len(row.shape) > 1 else row._replace(shape=(1, *row.shape))


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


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
        formula = elementwise(self.out, job.term, job.inputs, job.first)
        target = pointer(self.out, job.target)
        return self._on(stream, "write_by_callback", target, job.count, formula)

    def host_copy(self, to: int, source: int, size: int) -> None:
        self.out.call(f"memcpy({self.out.of(to)}, {self.out.of(source)}, {size})")

    def _pattern(self, pattern: bytes, stream: Stream | None) -> str:
        if len(pattern) <= _LONGEST_INLINE:
            return f"Pattern<{len(pattern)}>{{{{{', '.join(f'{b:#04x}' for b in pattern)}}}}}"
        table = self._embedded(np.frombuffer(pattern, _BYTE), stream)
        return f"Repeated{{{self.out.of(table, 'unsigned char*')}, {len(pattern)}}}"

    def _write(self, target: Operand, count: int, formula: str, stream: Stream | None) -> Run:
        args = f"{pointer(self.out, target)}, {count}, {formula}"
        if stream:
            return self._on(stream, "write_on", args)
        return partial(self.out.call, f"write_on_host({args})")

    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run:
        return self._write(Operand(pointer, _BYTE), size, self._pattern(pattern, stream), stream)

    def write(self, job: Job, stream: Stream | None) -> Run:
        formula = elementwise(self.out, job.term, job.inputs, job.first)
        return self._write(job.target, job.count, formula, stream)

    def _verify(self, target: Operand, count: int, formula: str, stream: Stream | None) -> Check:
        self.compares += 1
        args = f"{self._driver.line}, {pointer(self.out, target)}, {count}, {formula}"
        if not stream:
            return Check(partial(self.out.call, f"verify_on_host({args})"), Comparison)
        if stream.device not in self._tallies:
            self._tallies[stream.device] = self._driver.alloc(stream.device, _TALLY_SIZE, "tally")
        tally = self.out.of(self._tallies[stream.device])
        return Check(self._on(stream, "verify_on", tally, args), Comparison)

    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check:
        formula = elementwise(self.out, job.term, job.inputs, job.first)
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
        return WholeArray(self.out, buffers, computed, embedded).of(term).pointer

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
