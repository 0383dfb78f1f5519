"""Formulas as C++ function objects, which give an element from its place in a range."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from workbench.backends.compute import Operand
from workbench.backends.cpp import spelling
from workbench.backends.cpp.listing import Listing
from workbench.formula import c
from workbench.formula.terms import WHOLE, Array, Dtype, Term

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
