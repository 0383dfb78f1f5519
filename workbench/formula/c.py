"""The C evaluator: a term as one expression over `i`, inputs `x0...` and constants `k0...`."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.formula import terms
from workbench.formula.syntax import COMPARISONS
from workbench.formula.terms import COMPLEX, FLOAT, INT, Dtype, Term

_TYPES = {
    "uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned", "uint64": "u64",
    "int8": "signed char", "int16": "short", "int32": "int", "int64": "i64",
    "float16": "f16", "float32": "float", "float64": "double",
    "complex64": "c64", "complex128": "c128", "bool": "b8",
    "bfloat16": "bf16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2",
}  # fmt: skip
_FUNCTIONS = {
    "+": "wb_add", "-": "wb_sub", "*": "wb_mul", "//": "wb_floordiv", "%": "wb_mod",
    "**": "wb_power", "sqrt": "sqrt", "pow": "pow",
}  # fmt: skip


class Expression(NamedTuple):
    code: str
    # Passed as arguments, so that one compiled kernel serves every value of a loop variable.
    constants: list[np.generic]


def type_name(dtype: Dtype) -> str:
    return _TYPES[dtype.name]


@cache
def prelude() -> str:
    """The definitions that an expression needs."""
    shared = {
        "LOG2_E": terms.LOG2_E,
        "LN2_HIGH": terms.LN2_HIGH,
        "LN2_LOW": terms.LN2_LOW,
        "EXP_TERMS": terms.EXP_TERMS,
        "RANDOM_STEP": f"{terms.RANDOM_STEP:#x}ull",
        "RANDOM_MAX": terms.RANDOM_MAX,
        "MIXER_0": f"{terms.RANDOM_MIXERS[0]:#x}ull",
        "MIXER_1": f"{terms.RANDOM_MIXERS[1]:#x}ull",
    }
    defines = "".join(f"#define WB_{name} {value}\n" for name, value in shared.items())
    return defines + Path(__file__).with_name("prelude.cuh").read_text()


def expression(root: Term) -> Expression:
    constants: list[Any] = []

    def code(term: Term, *, divisor: bool = False) -> str:
        op = term.op
        if op == "const":
            if divisor and term.dtype == INT and abs(int(term.value)) < 1 << 62:
                return f"{term.value}ll"  # the compiler turns a known divisor into a multiply
            constants.append(term.value)
            return f"k{len(constants) - 1}"
        if op in ("input", "single"):
            return f"x{term.value}"
        if op == "index":
            return "i"
        known = op in ("//", "%", "**")
        args = [code(arg, divisor=known and at == 1) for at, arg in enumerate(term.args)]
        if op in ("cast", "store"):
            return _converted(args[0], term)
        if op in COMPARISONS:
            return f"(i64)({args[0]} {op} {args[1]})"
        if op == "/":
            return f"({args[0]} / {args[1]})"
        if op == "where":
            return f"({args[0]} ? {args[1]} : {args[2]})"
        return f"{_FUNCTIONS.get(op, 'wb_' + op)}({', '.join(args)})"

    return Expression(code(root), constants)


def _converted(code: str, term: Term) -> str:
    if term.op == "store" and terms.kind_of(term.dtype) in "fcb":
        return f"wb_{term.dtype.name}({code})"
    if term.args[0].dtype not in (INT, FLOAT, COMPLEX):
        return f"wb_load({code})"
    return f"wb_complex({code})" if term.dtype == COMPLEX else f"({type_name(term.dtype)}){code}"
