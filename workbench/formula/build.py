"""Making terms. Those whose arguments are all constant are folded."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.formula import arrays, numbers
from workbench.formula.syntax import BadValue
from workbench.formula.terms import COMPLEX, FLOAT, INT, Dtype, Term, widened

DIVIDES_BY_ZERO = "this divides by zero"
NEGATIVE_POWER = "this raises an integer to a negative power"
TOO_LARGE = "this has an integer that does not fit in 64 bits"

_EXACT: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv,
    "%": operator.mod, "**": numbers.power, "neg": operator.neg, "abs": abs, "min": min,
    "max": max, "int": int, **arrays.COMPARE,
}  # fmt: skip


def constant(value: Any, dtype: Dtype) -> Term:
    return integer(int(value)) if dtype == INT else Term("const", dtype, value=dtype.type(value))


def integer(value: int) -> Term:
    """Of any size, since only the result of `2 ** 64 - 1` has to fit."""
    bits = np.int64((value + (1 << 63)) % (1 << 64) - (1 << 63))
    real = constant(value, FLOAT) if 1 << 63 <= value < 1 << 64 else None
    return Term("const", INT, value=bits, exact=value, real=real)


def undefined(fault: str, dtype: Dtype = INT) -> Term:
    """A constant that has no value. That is no error as long as `where` may discard it."""
    return Term("const", dtype, value=dtype.type(0), fault=fault)


def exactly(op: str, terms: Sequence[Term]) -> Term | None:
    """The result, if it and all the terms are integer constants."""
    values = [term.exact for term in terms if term.exact is not None]
    if op not in _EXACT or len(values) < len(terms) or (op == "**" and values[1] < 0):
        return None
    try:
        result = int(_EXACT[op](*values))
    except ZeroDivisionError:
        return undefined(DIVIDES_BY_ZERO)
    except OverflowError:
        return undefined(TOO_LARGE)
    return integer(result) if result.bit_length() <= numbers.MAX_BITS else undefined(TOO_LARGE)


def apply(op: str, dtype: Dtype, *args: Term) -> Term:
    """An element-wise term."""
    try:
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
    except ValueError:
        shapes = " and ".join(str(arg.shape) for arg in args)
        raise BadValue(f"shapes {shapes} do not broadcast") from None
    term = Term(op, dtype, args, shape=shape)
    if any(arg.op != "const" for arg in args):
        return term
    if op == "where" and not args[0].fault:
        return args[1] if args[0].value else args[2]
    if faults := [arg.fault for arg in args if arg.fault]:
        return undefined(faults[0], dtype)
    value = arrays.evaluate(term, {}).reshape(-1)[0]
    return constant(value, dtype)._replace(lossy=_is_lossy(op, args, value))


def _is_lossy(op: str, args: Sequence[Term], result: Any) -> bool:
    if widened(result.dtype) == INT:
        whole, bits = args[0].exact, 1 if result.dtype.kind == "b" else 8 * result.itemsize
        return op == "store" and whole is not None and not -(1 << bits - 1) <= whole < 1 << bits
    if op == "store":
        parts = [(part(args[0].value), part(result)) for part in (np.real, np.imag)]
        return args[0].lossy or any(_is_ordinary(a) and not _is_ordinary(b) for a, b in parts)
    if _is_ordinary(result):
        return False
    cancelled = result == 0 and op not in ("*", "/", "**", "pow", "exp")
    overflowed = not cancelled and all(_is_ordinary(arg.value) for arg in args)
    return bool(result == result) and (overflowed or any(arg.lossy for arg in args))


def _is_ordinary(value: Any) -> bool:
    return bool(value != 0 and np.isfinite(value))


def wide(bits: Term, roughly: Term) -> Term:
    """An integer that may need all 64 bits for its size. A float near it tells its sign."""
    real = apply("real", FLOAT, bits, roughly)
    if real.op == "const" and not real.fault:
        size = int(bits.value) % (1 << 64)
        return integer(size if real.value >= 0 else size - (1 << 64))
    return bits._replace(real=real)


def cast(term: Term, dtype: Dtype) -> Term:
    if term.exact is not None and not -(1 << 63) <= term.exact < 1 << 64:
        term = undefined(TOO_LARGE)
    if term.dtype == np.uint64:
        term = wide(apply("cast", INT, term), constant(2.0**63, FLOAT))
    elif term.dtype != widened(term.dtype):
        term = apply("cast", widened(term.dtype), term)
    if term.real and dtype != INT:
        term = term.real
    return term if term.dtype == dtype else apply("cast", dtype, term)


def common(terms: Sequence[Term], least: Dtype = INT) -> list[Term]:
    dtype = max([least, *(widened(term.dtype) for term in terms)], key=(INT, FLOAT, COMPLEX).index)
    return [cast(term, dtype) for term in terms]
