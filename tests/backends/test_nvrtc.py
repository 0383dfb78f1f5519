"""Every kernel of the workbench compiles with the real NVRTC, which needs no GPU."""

import os
from importlib.util import find_spec

import pytest

from support import need, results
from workbench.backends import programs
from workbench.backends.compute import Job, Operand
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Program, Unavailable
from workbench.formula.formula import Formula
from workbench.formula.terms import DTYPES, dtype_of
from workbench_kernels import permute
from workbench_vmm.vector_add import SOURCE as VECTOR_ADD

EVERYTHING = (
    "where(a < i, min(a, 3) // 2 + a % 5, -abs(a) ** 2) "
    "+ int(sqrt(i) * exp(a) / 2 + random(1) // 0.5 % 3 + max(a, 0.5) ** 1.5)"
)


def formula(name, text):
    dtype = dtype_of(name)
    text = "a * 2j - i" if dtype.kind == "c" else text
    plan = Formula(text).plan(dtype, {"a": (dtype, (64,))})
    # Many lanes of every function take NVRTC most of a minute, so narrow dtypes go unaligned.
    operand = Operand(dtype.itemsize % 8 if text == EVERYTHING else 0, dtype)
    return programs.formula_kernels(Job(plan.term, operand, 0, 64, [operand]))[0]


def permutation(axes, size, tile):
    kernel = permute.Permute(axes, size, tile, 1)
    return Program(permute.source(), (kernel.entry,), tuple(kernel.options))


PROGRAMS = {
    "bytes": programs.byte_kernels(),
    "vector_add": Program(VECTOR_ADD, ("vector_add",), ("-DELEMENT=float",)),
    **{f"formula {name}": formula(name, EVERYTHING) for name in DTYPES},
    **{f"lanes of {name}": formula(name, "a + i") for name in ("bool", "float16", "int32")},
    **{f"unpack {size}": permutation(permute.UNPACK, size, 32) for size in (1, 16)},
    **{
        f"transpose {size} by {tile}": permutation((0, 2, 1), size, tile)
        for size, tile in ((1, 1), (2, 24), (4, 64), (8, 32), (16, 256))
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_compiles(name):
    program = PROGRAMS[name]
    try:
        # Optimising takes nine tenths of the time, so only one of the formulas gets it.
        quick = name.startswith(("formula", "lanes")) and name != "formula float32"
        if quick and nvrtc.version() >= "13":
            program = program._replace(options=(*program.options, "--Ofast-compile=max"))
        binary = nvrtc.build(program, "sm_80")
    except Unavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    assert binary.image.startswith(b"\x7fELF")
    assert len(binary.symbols) == len(PROGRAMS[name].entries)


@pytest.mark.parametrize(
    ("header", "hint"),
    [
        ("stdio.h", "a kernel has printf with no header"),
        ("stdint.h", "include <cuda/std/cstdint>"),
        ("type_traits", "include <cuda/std/type_traits>"),
        ("iostream", "NVRTC compiles only device code"),
    ],
)
def test_a_standard_header_is_one_error_with_a_hint(sim, header, hint):
    need(find_spec("cuda"), "NVRTC")
    text = f"""
    steps:
      - kernel.get:
          name: k
          entry: f
          source: |
            #include <{header}>
            __global__ void f() {{}}
    """
    (finding,) = (result["finding"] for result in results(sim, text))
    assert finding["message"] == f"the kernel does not compile: line 6: NVRTC has no <{header}>"
    assert (hint in finding["hint"], finding["related"], "log" in finding) == (True, [], False)
