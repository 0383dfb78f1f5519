"""A formula as an operation receives it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial, reduce
from itertools import islice
from pathlib import Path

import numpy as np

from workbench.formula import build, typecheck
from workbench.formula.build import DIVIDES_BY_ZERO, NEGATIVE_POWER, TOO_LARGE, apply, integer
from workbench.formula.syntax import BadValue, Expr, FormulaError, parse
from workbench.formula.terms import INT, WHOLE, Dtype, Plan, Term
from workbench.formula.typecheck import Checker, Layout

_MOST_TERMS = 20_000
HINTS = {
    build.DIVIDES_BY_ZERO: "leave those elements out, as in where(b == 0, 0, a // b)",
    build.NEGATIVE_POWER: "make the base a float, as in 2.0 ** n",
    build.TOO_LARGE: "write it as a float, such as 1e20, or take it % 2 ** 64",
}


class Formula:
    """One value per element: arithmetic over `i` and buffers, or a list of numbers."""

    def __init__(self, text: str | Sequence[str], folder: Path = Path()) -> None:
        self._folder = folder
        self.listed = not isinstance(text, str)
        self._trees = tuple(parse(item) for item in ([text] if isinstance(text, str) else text))
        self._text = text if isinstance(text, str) else f"[{', '.join(text)}]"
        self.names = tuple(dict.fromkeys(name for tree in self._trees for name in _names(tree)))
        for tree in self._trees:
            typecheck.check_calls(tree)

    def __str__(self) -> str:
        return self._text

    def try_out(self) -> None:
        """Raise what is wrong whatever the buffers turn out to be."""
        if self.listed:
            self._values()
        elif not any(_calls_whole(tree) for tree in self._trees) or not self.names:
            self.plan(None, dict.fromkeys(self.names, (INT, ())))

    def _values(self) -> list[Term]:
        terms = [] if self.names else [Checker({}, self._folder).term(t) for t in self._trees]
        if not terms or any(term.op != "const" for term in terms):
            raise FormulaError("a list holds one or more plain numbers")
        return [_planned(term).term for term in terms]

    def plan(self, dtype: Dtype | None, buffers: Mapping[str, Layout]) -> Plan:
        if self.listed and dtype is not None:
            items = [typecheck.stored(term, dtype) for term in self._values()]
            data = np.array([item.value for item in items], dtype)
            lossy = any(item.lossy for item in items)
            return _lifted(Term("data", dtype, value=(data, data.shape)))._replace(lossy=lossy)
        plan = _plan.__wrapped__ if "load" in self._text.lower() else _plan  # files can change
        return plan(self._trees[0], self._text, dtype, tuple(buffers.items()), self._folder)


# The text is in the key because the trees of 1 and 1.0 compare equal.
@lru_cache(maxsize=256)
def _plan(
    tree: Expr,
    text: str,
    dtype: Dtype | None,
    buffers: tuple[tuple[str, Layout], ...],
    folder: Path,
) -> Plan:
    term = Checker(dict(buffers), folder).term(tree)
    return _planned(term if dtype is None else typecheck.stored(term, dtype))


def _planned(root: Term) -> Plan:
    root = build.cast(root, INT) if root.exact else root  # which finds one that is too large
    if any(islice(root.walk(), _MOST_TERMS, None)):  # arithmetic on uint64 repeats its operands
        raise BadValue("this has too many steps on uint64 values", "write a part to a buffer first")
    possible = []
    for fault, condition in faults(root):
        if condition.op == "const":
            raise BadValue(fault, HINTS[fault])
        flags = build.apply("!=", INT, condition, build.integer(0))
        possible.append((fault, _lifted(typecheck.stored(flags, np.dtype("uint8")))))
    return _lifted(root)._replace(faults=tuple(possible), lossy=root.lossy)


def _lifted(root: Term) -> Plan:
    """Replace buffers and whole-array terms by numbered inputs."""
    inputs: list[Term] = []
    slots: dict[object, int] = {}

    def lift(term: Term) -> Term:
        if term.op != "buffer" and term.op not in WHOLE:
            return term._replace(args=tuple(lift(arg) for arg in term.args))
        key = term.value if term.op == "buffer" else id(term)
        if key not in slots:
            slots[key] = len(inputs)
            if term.op in WHOLE:
                term = term._replace(value=term.value[0], shape=term.value[1])
            inputs.append(term)
        source = inputs[slots[key]]
        single = source.op in WHOLE and source.shape == ()
        return Term("single" if single else "input", term.dtype, value=slots[key])

    term = lift(root)
    return Plan(term, tuple(inputs))


def _names(tree: Expr) -> Iterator[str]:
    if tree.op == "name" and tree.value != "i" and tree.value.lower() not in typecheck.CONSTANTS:
        yield tree.value
    for arg in tree.args:
        yield from _names(arg)


def _calls_whole(tree: Expr) -> bool:
    return (tree.op == "call" and tree.value in WHOLE) or any(map(_calls_whole, tree.args))


_NEVER, _ALWAYS = integer(0), integer(1)


def faults(root: Term) -> Iterator[tuple[str, Term]]:
    """Each fault that the term may have, with a term that is not 0 where it has."""
    for fault in (DIVIDES_BY_ZERO, NEGATIVE_POWER, TOO_LARGE):
        if (condition := _where(fault, root)).exact != 0:
            yield fault, condition


def _where(fault: str, term: Term, inside: bool = False) -> Term:
    """`inside` is within a whole-array function, which uses every element of its arguments."""
    op, args = term.op, term.args
    if term.fault == fault:
        return _ALWAYS
    found = [_where(fault, arg, inside or op in WHOLE) for arg in args]
    if op == "where" and (found[1].exact, found[2].exact) != (0, 0):
        found[1:] = [apply("where", INT, args[0], *found[1:])]
    elif op in WHOLE:
        axes = None if inside else (None, ())
        found = [x if x.op == "const" else Term("sum", INT, (x,), axes) for x in found]
    elif op in ("//", "%") and term.dtype == INT and fault == DIVIDES_BY_ZERO:
        found += [] if args[1].fault else [apply("==", INT, args[1], _NEVER)]
    elif op == "**" and term.dtype == INT and fault == NEGATIVE_POWER:
        negative = apply("<", INT, args[1], _NEVER)
        fraction = apply("!=", INT, apply("abs", INT, args[0]), _ALWAYS)  # 1 and -1 give none
        found += [] if negative.op == "const" else [apply("*", INT, negative, fraction)]
    if any(each.exact for each in found):
        return _ALWAYS
    varying = [each for each in found if each.op != "const"]
    return reduce(partial(apply, "max", INT), varying) if varying else _NEVER
