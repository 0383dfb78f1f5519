"""The typed tree that both evaluators walk."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Dtype = np.dtype[Any]
Array = NDArray[Any]

INT: Dtype = np.dtype("int64")
FLOAT: Dtype = np.dtype("float64")
COMPLEX: Dtype = np.dtype("complex128")
ML_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # NumPy has them only through ml_dtypes
DTYPES = (
    "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
    "float16", "float32", "float64", "complex64", "complex128", "bool", *ML_FLOATS,
)  # fmt: skip

# These give a whole array at once. An element-wise kernel sees them, and buffers, as inputs.
WHOLE = frozenset({"transpose", "sum", "matmul", "data"})

# Both evaluators compute exp and random from these, so that they agree to the last bit.
LOG2_E = 1.4426950408889634
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10
EXP_TERMS = 13
RANDOM_STEP = 0x9E3779B97F4A7C15
RANDOM_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's finalizer
RANDOM_MAX = 1 - 2.0**-24  # so that a value stays below 1 as float32


class Term(NamedTuple):
    op: str
    dtype: Dtype
    args: tuple["Term", ...] = ()
    value: Any = None
    shape: tuple[int, ...] = ()  # matters only inside whole-array functions
    real: "Term | None" = None  # an integer's value as a float, where its bits hide its sign
    # Of a constant:
    exact: int | None = None  # an integer's value, of which `value` has the low 64 bits
    fault: str = ""  # why it has no value
    lossy: bool = False  # it does not fit the width, or was rounded to 0 or infinity

    def walk(self) -> list["Term"]:
        terms = [self]
        for arg in self.args:
            terms += arg.walk()
        return terms


class Plan(NamedTuple):
    """An element-wise term whose `input` leaves count into `inputs`."""

    term: Term
    inputs: tuple[Term, ...] = ()
    faults: tuple[tuple[str, "Plan"], ...] = ()  # each is not 0 for the elements that have it
    lossy: bool = False  # it is a constant, or a list with one, that the dtype cannot hold


class Tolerance(NamedTuple):
    atol: float
    rtol: float


def dtype_of(name: DTypeLike) -> Dtype:
    if isinstance(name, str) and name in ML_FLOATS:
        import ml_dtypes  # only now, as it takes most of a second

        name = getattr(ml_dtypes, name)
    return np.dtype(name)


def is_ml_float(dtype: Dtype) -> bool:
    return dtype.type.__name__ in ML_FLOATS


def kind_of(dtype: Dtype) -> str:
    return "f" if is_ml_float(dtype) else dtype.kind


def widened(dtype: Dtype) -> Dtype:
    return {"f": FLOAT, "c": COMPLEX}.get(kind_of(dtype), INT)
