"""The array evaluator. `xp` is NumPy, or CuPy for whole-array functions on a GPU."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.formula import terms
from workbench.formula.terms import FLOAT, INT, Array, Term, Tolerance

_PLAIN: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "neg": operator.neg, "abs": abs, "pow": operator.pow,
    "matmul": operator.matmul,
}  # fmt: skip
COMPARE: dict[str, Callable[..., Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


@np.errstate(all="ignore")
def evaluate(term: Term, leaves: Mapping[Any, Any], xp: Any = np) -> Any:
    """`leaves` holds inputs by number, buffers by name, and the indices under None."""
    return xp.asarray(_value(term, leaves, xp))


def _value(term: Term, leaves: Mapping[Any, Any], xp: Any) -> Any:
    op = term.op
    if op in ("input", "single", "buffer", "index"):
        return leaves[term.value]
    if op in ("const", "data"):
        return xp.asarray(term.value)
    args = [xp.asarray(_value(arg, leaves, xp)) for arg in term.args]
    if op in ("//", "%") and len(args) == 4:
        return _wide_division(op, args, xp)
    if op in _PLAIN:
        return _PLAIN[op](*args)
    if op in COMPARE:
        return COMPARE[op](*args).astype(INT)
    match op, args:
        case "*", [a, b]:
            return _complex_product(a, b, xp) if term.dtype.kind == "c" else a * b
        case "cast", [a]:
            return a.astype(term.dtype)
        case "real", [bits, roughly]:
            up, down = (x.astype("uint64").astype(FLOAT) for x in (bits, -bits))
            small = xp.where(roughly < -(2.0**62), 0.0 - down, bits.astype(FLOAT))
            return xp.where(roughly > 2.0**62, up, small)
        case "store", [a]:
            return _store(a, term.dtype, xp)
        case "min", [a, b]:
            return xp.where((a < b) | (a != a), a, b)
        case "max", [a, b]:
            return xp.where((a > b) | (a != a), a, b)
        case "where", [condition, a, b]:
            return xp.where(condition != 0, a, b)
        case "sqrt", [a]:
            return xp.sqrt(a)
        case "exp", [a]:
            return _exp(a, xp)
        case "int", [a]:
            inside = xp.where(abs(a) < 2.0**63, a, 0).astype(INT)
            return xp.where(a >= 2.0**63, 2**63 - 1, xp.where(a <= -(2.0**63), -(2**63), inside))
        case "**", [base, exponent]:
            return _power(base, exponent, xp)
        case "random", [seed, index]:
            return _random(seed, index)
        case "transpose", [a]:
            return a.transpose(term.value)
        case "sum", [a]:
            return a.sum(axis=term.value)
    raise AssertionError(op)


def _wide_division(op: str, args: list[Any], xp: Any) -> Any:
    a, b, real_a, real_b = args
    x, y = (xp.where(real < 0, -n, n).astype("uint64") for n, real in ((a, real_a), (b, real_b)))
    times = (x // y).astype(INT)
    quotient = xp.where((real_a < 0) == (real_b < 0), times, -times - (x % y != 0))
    return quotient if op == "//" else a - quotient * b


def _complex(real: Any, imag: Any, dtype: terms.Dtype, xp: Any) -> Any:
    result = xp.empty(real.shape, dtype)
    result.real, result.imag = real, imag
    return result


def _complex_product(a: Any, b: Any, xp: Any) -> Any:
    # Spelled out, because NumPy's own product may fuse a multiply and an add.
    real, imag = a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    return _complex(real, imag, terms.COMPLEX, xp)


def _store(a: Any, dtype: terms.Dtype, xp: Any) -> Any:
    if dtype.kind == "c":
        return _complex(_store(a.real, FLOAT, xp), _store(a.imag, FLOAT, xp), dtype, xp)
    if terms.is_ml_float(dtype):
        import ml_dtypes

        # Rounded here, since ml_dtypes goes by way of float32 and so would round twice.
        a, info = a.astype(FLOAT), ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        last_bit = xp.maximum(xp.frexp(a)[1] - 1, info.minexp) - info.nmant
        a = xp.ldexp(xp.rint(xp.ldexp(a, -last_bit)), last_bit)
    if a.dtype == FLOAT:
        a = xp.where(a != a, math.nan, a)  # processors differ in the bits of a NaN
    return a.astype(dtype)


def _exp(x: Any, xp: Any) -> Any:
    bounded = xp.clip(xp.where(x != x, 0.0, x), -800.0, 800.0)
    k = xp.floor(bounded * terms.LOG2_E + 0.5)
    r = (bounded - k * terms.LN2_HIGH) - k * terms.LN2_LOW
    series = 1.0
    for n in range(terms.EXP_TERMS, 0, -1):
        series = 1.0 + series * r / n
    return xp.where(x != x, x, xp.ldexp(series, k.astype("int32")))


def _power(base: Any, exponent: Any, xp: Any) -> Any:
    result, square, rest = xp.ones_like(base), base, abs(exponent).astype("uint64")
    while rest.any():
        result = xp.where(rest & 1, result * square, result)
        square, rest = square * square, rest >> 1
    if base.dtype == FLOAT:
        return xp.where(exponent < 0, 1 / result, result)
    return xp.where((exponent < 0) & (abs(base) != 1), 0, result)


def _mix(z: Array) -> Any:
    z = (z ^ (z >> 30)) * np.uint64(terms.RANDOM_MIXERS[0])
    z = (z ^ (z >> 27)) * np.uint64(terms.RANDOM_MIXERS[1])
    return z ^ (z >> 31)


def _random(seed: Array, index: Array) -> Any:
    step = np.uint64(terms.RANDOM_STEP)
    bits = _mix(_mix(seed.astype("uint64") + step) + index.astype("uint64") * step)
    return np.minimum((bits >> 11).astype(FLOAT) * 2.0**-53, terms.RANDOM_MAX)


def matches(got: Array, expected: Array, tolerance: Tolerance | None) -> Any:
    """Which elements pass: bit for bit, or within the tolerance. Any NaN matches a NaN."""
    kind = terms.kind_of(got.dtype)
    if kind == "c":
        real = matches(got.real, expected.real, tolerance)
        return real & matches(got.imag, expected.imag, tolerance)
    bits = f"u{got.dtype.itemsize}"
    same = got.view(bits) == expected.view(bits)
    if same.all():
        return same
    with np.errstate(all="ignore"):
        if kind == "f":
            same |= (got != got) & (expected != expected)
        if tolerance is None:
            return same
        wanted = expected.astype(FLOAT)
        if kind == "f":
            error = abs(got.astype(FLOAT) - wanted)
        else:
            high, low = np.maximum(got, expected), np.minimum(got, expected)
            error = (high.astype("uint64") - low.astype("uint64")).astype(FLOAT)
        return same | (
            np.isfinite(error) & (error <= tolerance.atol + tolerance.rtol * abs(wanted))
        )
