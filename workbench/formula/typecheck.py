"""An untyped tree and the buffers it names, to a typed tree."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from workbench.base.text import suggest
from workbench.formula import build, numbers, unsigned
from workbench.formula.build import apply, cast, common, constant
from workbench.formula.syntax import COMPARISONS, BadValue, Expr, FormulaError
from workbench.formula.terms import COMPLEX, DTYPES, FLOAT, INT, WHOLE, Dtype, Term, widened

Layout = tuple[Dtype, tuple[int, ...]]
CONSTANTS = ("nan", "inf")

# The least and the most arguments of each function.
FUNCTIONS = {
    "abs": (1, 1), "sqrt": (1, 1), "exp": (1, 1), "int": (1, 1), "random": (1, 1),
    "min": (2, 99), "max": (2, 99), "where": (3, 3),
    "transpose": (1, 33), "sum": (1, 2), "matmul": (2, 2), "load": (1, 1),
}  # fmt: skip


def stored(term: Term, dtype: Dtype) -> Term:
    """The term as the elements of a buffer."""
    if term.dtype == dtype and term.op in WHOLE | {"buffer"}:
        return term  # the very same bits
    kind = widened(term.dtype)
    if kind != INT and widened(dtype) == INT:
        raise BadValue(
            f"this gives floats, which a buffer of {dtype} does not take",
            "wrap it in int(), or divide with //",
        )
    if kind == COMPLEX and dtype.kind != "c":
        raise BadValue(f"this gives complex numbers, which a buffer of {dtype} does not take")
    term = cast(term, COMPLEX if dtype.kind == "c" else kind)
    return apply("store", dtype, term.real if term.real and widened(dtype) == FLOAT else term)


class Checker:
    def __init__(self, buffers: Mapping[str, Layout], folder: Path) -> None:
        self.buffers = buffers
        self.folder = folder

    def term(self, tree: Expr, whole: bool = False) -> Term:
        op, value, args = tree
        if op in ("number", "unit"):
            return _literal(numbers.evaluate(tree))
        if op == "name":
            return self.name(value, whole)
        if op == "text":
            raise FormulaError("text belongs only in load('file.npy')")
        if op == "call" and value in ("transpose", "sum", "matmul", "load"):
            term = self.whole_array(value, args)
            parts = [term._replace(real=None), *filter(None, [term.real])]
            parts = [x if whole else x._replace(shape=(), value=(x.value, x.shape)) for x in parts]
            return build.wide(*parts) if term.real else parts[0]
        terms = [self.term(arg, whole) for arg in args]
        if op == "imaginary":
            return apply("*", COMPLEX, cast(terms[0], COMPLEX), constant(1j, COMPLEX))
        if op == "call" and value == "random":
            seed = _real("random", terms)[0]
            if seed.dtype != INT:
                raise BadValue("the seed of random is an integer")
            return apply("random", FLOAT, seed, self.name("i", whole))
        return _elementwise(value if op == "call" else op, terms)

    def name(self, name: str, whole: bool) -> Term:
        if name in self.buffers:
            dtype, shape = self.buffers[name]
            return Term("buffer", dtype, value=name, shape=shape if whole else ())
        if name != "i":
            return constant(float(name), FLOAT)
        if whole:
            raise FormulaError("i and random have no meaning inside a whole-array function")
        return Term("index", INT)

    def whole_array(self, function: str, args: Sequence[Expr]) -> Term:
        if function == "load":
            return self.load(args[0])
        source = self.term(args[0], whole=True)
        if function == "matmul":
            a, b = common([source, self.term(args[1], whole=True)])
            return _whole("matmul", (a, b), None, _product_shape(a.shape, b.shape))
        rank = len(source.shape)
        axes = [numbers.evaluate(arg) for arg in args[1:]]
        if not all(isinstance(axis, int) and -rank <= axis < rank for axis in axes):
            raise BadValue(f"{function} names an axis that shape {source.shape} does not have")
        chosen = tuple(int(axis) % rank for axis in axes)
        if function == "sum":
            shape = tuple(n for axis, n in enumerate(source.shape) if chosen and axis not in chosen)
            return _whole("sum", common([source]), chosen or None, shape)
        chosen = chosen or tuple(reversed(range(rank)))
        if sorted(chosen) != list(range(rank)):
            raise BadValue(f"transpose needs each axis of shape {source.shape} once")
        shape = tuple(source.shape[axis] for axis in chosen)
        return _whole("transpose", [source], chosen, shape)

    def load(self, name: Expr) -> Term:
        if name.op != "text":
            raise FormulaError("load takes a file name in quotes")
        try:
            data = np.lib.format.open_memmap(self.folder / name.value, mode="r")
        except (OSError, ValueError, EOFError) as error:
            reason = getattr(error, "strerror", None) or "it is not a .npy file of numbers"
            raise BadValue(f"cannot load {name.value}: {reason}") from None
        if data.dtype.name not in DTYPES:
            raise BadValue(f"cannot load {name.value}: its dtype is {data.dtype}")
        native = data.astype(data.dtype.name, copy=False)
        return Term("data", native.dtype, value=native, shape=native.shape)


def _whole(
    op: str, args: Sequence[Term], axes: tuple[int, ...] | None, shape: tuple[int, ...]
) -> Term:
    term = Term(op, args[0].dtype, tuple(args), axes, shape)
    if any(arg.real for arg in args):
        return term._replace(real=_whole(op, common(args, FLOAT), axes, shape))
    return term


def check_calls(tree: Expr) -> None:
    if tree.op == "call":
        if tree.value not in FUNCTIONS:
            raise FormulaError(f"{tree.value} is not a function", suggest(tree.value, FUNCTIONS))
        least, most = FUNCTIONS[tree.value]
        if not least <= len(tree.args) <= most:
            wanted = least if least == most else f"{least} to {most}"
            raise FormulaError(f"{tree.value} takes {wanted} arguments, not {len(tree.args)}")
    for arg in tree.args:
        check_calls(arg)


def _literal(value: numbers.Exact) -> Term:
    if isinstance(value, int):
        return build.integer(value)
    real = numbers.real(value)
    return constant(real, FLOAT)._replace(lossy=bool(value) and not real)


def _real(op: str, terms: Sequence[Term], least: Dtype = INT) -> list[Term]:
    terms = common(terms, least)
    if terms[0].dtype == COMPLEX:
        raise BadValue(f"{op} does not take complex numbers")
    return terms


def _apply(op: str, *terms: Term) -> Term:
    """The terms have one dtype, but for the condition of `where`."""
    if any(term.real for term in terms):
        return unsigned.elementwise(op, *terms)
    return apply(op, INT if op in COMPARISONS else terms[-1].dtype, *terms)


def _elementwise(op: str, terms: list[Term]) -> Term:
    if folded := build.exactly(op, terms):
        return folded
    if op == "where":
        return _apply(op, _elementwise("!=", [terms[0], constant(0, INT)]), *common(terms[1:]))
    if op == "**":
        return _power(*terms)
    if op in ("+", "-", "*", "neg"):
        terms = common(terms)
    else:
        terms = _real(op, terms, FLOAT if op in ("/", "sqrt", "exp") else INT)
    if op == "int":
        return terms[0] if terms[0].dtype == INT else _truncated(terms[0])
    while len(terms) > 2:
        terms[:2] = [_apply(op, *terms[:2])]
    return _apply(op, *terms)


def _truncated(term: Term) -> Term:
    if term.op != "const" or term.fault:
        return apply("int", INT, term)
    finite = np.isfinite(term.value)
    return build.integer(int(term.value)) if finite else build.undefined(build.TOO_LARGE)


def _power(base: Term, exponent: Term) -> Term:
    (exponent,) = _real("**", [exponent])
    known = exponent.op == "const" and not exponent.fault
    fixed = (exponent.exact or exponent.value.item()) if known else None
    floating = exponent.dtype == FLOAT or (fixed is not None and fixed < 0)
    (base,) = _real("**", [base], FLOAT if floating else INT)
    if base.dtype == INT:
        return _apply("**", base, exponent)
    if fixed == 0.5:
        return apply("sqrt", FLOAT, base)
    if fixed is not None and abs(fixed) <= 64 and fixed == int(fixed):
        return apply("**", FLOAT, base, constant(fixed, INT))  # by multiplying, so exact everywhere
    return apply("pow", FLOAT, base, cast(exponent, FLOAT))


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    try:
        if a[-1] == b[-min(2, len(b))]:
            return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[-1:] * (len(b) > 1))
    except (IndexError, ValueError):
        pass
    raise BadValue(f"matmul cannot multiply shapes {a} and {b}")
