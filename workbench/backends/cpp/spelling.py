"""Text and numbers, spelled so that a C++ compiler reads them as they were meant."""

import re
from typing import Any

import numpy as np

from workbench.formula.c import type_name

_SUFFIXES = {"int32": "", "uint32": "u", "int64": "ll", "uint64": "ull"}


def comment(text: str) -> str:
    """One line, whatever the text holds."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.expandtabs()).rstrip()
    if shown.endswith(("\\", "??/")):  # either would join the next line to the comment
        shown += " //"
    return f"// {shown}".rstrip()


def identifier(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:40]


def literal(value: Any) -> str:
    """A NumPy scalar, with its exact type and bits."""
    dtype, name = value.dtype, type_name(value.dtype)
    if dtype.kind == "c":
        return f"{name}{{{literal(value.real)}, {literal(value.imag)}}}"
    if dtype.kind in "iu":
        if dtype.name not in _SUFFIXES:
            return f"({name}){value}"
        suffix = _SUFFIXES[dtype.name]
        lowest = value < 0 and value == np.iinfo(dtype).min  # its digits alone do not fit
        return f"({value + 1}{suffix} - 1)" if lowest else f"{value}{suffix}"
    bits = int.from_bytes(value.tobytes(), "little")
    if dtype.itemsize < 4:
        return f"{name}{{{bits:#x}}}"
    if not np.isfinite(value):
        return f"wb_bits<{name}>({bits:#x}{'u' if dtype.itemsize == 4 else 'ull'})"
    return f"{value!s}{'f' if dtype.itemsize == 4 else ''}"
