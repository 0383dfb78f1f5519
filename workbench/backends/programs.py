"""The source of the workbench's own kernels, which CUDA, HIP and exported programs share."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from workbench.backends.compute import Job
from workbench.backends.driver import Pointer, Program
from workbench.checker.footprint import ATOMIC, READ, WRITE
from workbench.formula import c

THREADS = 256
# How many 16-byte accesses each thread has in flight.
ITEMS = {"FILL": 1, "COPY": 1, "CHECK": 4, "WRITE": 2, "JUDGE": 2}
BYTE_KERNELS = ("fill_pattern", "check_pattern", "copy_bytes", "touch_bytes", "spin")
TOUCHES = (READ, WRITE, ATOMIC)  # as `touch_bytes` numbers them
_OPTIONS = ("-std=c++17",)


@cache
def text(name: str) -> str:
    return (Path(__file__).parent / "kernels" / name).read_text()


@cache
def common() -> str:
    defines = "".join(f"#define WB_{name}_ITEMS {items}\n" for name, items in ITEMS.items())
    return f"{c.prelude()}#define WB_THREADS {THREADS}\n{defines}{text('common.cuh')}"


@cache
def byte_kernels() -> Program:
    return Program(common() + text("bytes.cu"), BYTE_KERNELS, _OPTIONS, "bytes.cu")


def formula_kernels(job: Job) -> tuple[Program, int, Sequence[Pointer | np.generic]]:
    """The write and the compare for a job, the elements per access, and their shared arguments."""
    code, constants = c.expression(job.term)
    single = {term.value for term in job.term.walk() if term.op == "single"}
    streamed = [job.target, *(x for slot, x in enumerate(job.inputs) if slot not in single)]
    lanes = 16 // job.target.dtype.itemsize
    if any(x.pointer % min(16, lanes * x.dtype.itemsize) for x in streamed):
        lanes = 1
    types = [c.type_name(operand.dtype) for operand in job.inputs]
    declared = [(f"const {name}*", f"in{slot}") for slot, name in enumerate(types)]
    declared += [(c.type_name(value.dtype), f"k{at}") for at, value in enumerate(constants)]
    loads = "".join(
        f"  auto pack{slot} = wb_pack<N>(in{slot} + at);\n"
        for slot in range(len(types))
        if slot not in single
    )
    picks = "".join(
        f"    auto x{slot} = {f'*in{slot}' if slot in single else f'pack{slot}.lane[lane]'};\n"
        for slot in range(len(types))
    )
    source = f"""{common()}{text("packs.cuh")}
typedef {c.type_name(job.target.dtype)} Element;
#define WB_LANES {lanes}
#define WB_PARAMETERS {"".join(f", {kind} {name}" for kind, name in declared)}
#define WB_VALUES(n, at) values_at<n>(first, at{"".join(f", {name}" for _, name in declared)})
template <int N> WB_INLINE Pack<Element, N> values_at(i64 first, i64 at WB_PARAMETERS) {{
  Pack<Element, N> values;
{loads}#pragma unroll
  for (int lane = 0; lane < N; lane++) {{
    [[maybe_unused]] i64 i = first + at + lane;
{picks}    values.lane[lane] = {code};
  }}
  return values;
}}
{text("formula.cu")}"""
    program = Program(source, ("write_formula", "check_formula"), _OPTIONS, "formula.cu", True)
    extent: list[Pointer | np.generic]
    extent = [Pointer(job.target.pointer), np.int64(job.first), np.int64(job.count)]
    return program, lanes, [*extent, *(Pointer(x.pointer) for x in job.inputs), *constants]
