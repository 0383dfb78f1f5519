"""`device.gemm`: matrix products at full load, each of them verified."""

import math
import statistics
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any, Literal

import numpy as np

from workbench import Context, Finding, Formula, Seconds, operation

_LARGEST = 16384  # beyond it, a float16 sum could pass 2048 and no longer be exact
_BATCH = 0.05  # seconds of products between two waits
_ROWS = 1024  # at a time, as they are widened to 64 bits


@operation("device.gemm", {"hardware": True}, checks=True)
def gemm(
    ctx: Context,
    device: int = 0,
    dtype: Literal["float16", "float32", "float64"] = "float16",
    size: int = 8192,
    time: Seconds = 3,
) -> None:
    """Multiply two matrices again and again with the vendor's BLAS, and verify every product.

    The elements are whole numbers, small enough that a correct product is exact in any order of
    summing. The first product is checked in integer arithmetic, and each later one is compared with
    the first. The step needs CuPy, and waits for the device.

    Args:
        size: The matrices' side, up to 16384.
        time: For how long to go on.
    """
    if not 1 <= size <= _LARGEST:
        raise Finding("invalid-argument", f"the size is from 1 to {_LARGEST}, not {size}")
    most = 2 if dtype == "float16" else math.isqrt(2 ** (np.finfo(dtype).nmant + 1) // size)
    with ctx.stopwatch(), ExitStack() as undo:
        array = partial(_array, ctx, undo, device)
        weights = array("weights", [size], "int64", f"2 * int(random(3) * {2**52}) + 1")
        whole = [f"int(random({seed}) * {2 * most + 1}) - {most}" for seed in (1, 2)]
        a, b, first, later = (
            array(name, [size, size], dtype, value)
            for name, value in zip(("a", "b", "first", "later"), [*whole, "0", "0"], strict=True)
        )
        a.dot(b, out=first)
        if wrong := _wrong_rows(a, b, first, weights):
            message = f"the first {dtype} product is wrong in {wrong} of its {size} rows"
            raise Finding("mismatch", message, devices=[device])
        samples = _repeat(a, b, first, later, time, device)
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    figures = {
        "bytes": 0,
        "gb_per_s": 0.0,
        "seconds": middle,
        "timer": "wall",
        "runs": len(samples),
    }
    figures |= {"spread": (high - low) / middle, "tflop_per_s": 2 * size**3 / middle / 1e12}
    for name, value in figures.items():
        ctx.metric(name, value)


def _array(
    ctx: Context, undo: ExitStack, device: int, name: str, shape: list[int], dtype: str, value: str
) -> Any:
    extent, stream = (
        ctx.memory.extent(shape=shape, dtype=np.dtype(dtype)),
        ctx.streams.default(device),
    )
    buffer = ctx.memory.alloc(name, extent, ctx.memory.allocator("device", device), listed=False)
    undo.callback(ctx.memory.free, buffer)
    ctx.data.write(buffer, Formula(value), stream)
    try:
        values = undo.enter_context(ctx.array(buffer, "rw", stream))
    except Finding as finding:
        if isinstance(finding.__context__, ImportError):  # which is no fault of the GPU
            raise Finding("unsupported", finding.message, hint=finding.hint) from None
        raise
    if type(values) is np.ndarray:  # a copy on the host, which would test the CPU
        raise Finding("unsupported", "the products need CuPy's ROCm build")
    return values


def _wrong_rows(a: Any, b: Any, product: Any, weights: Any) -> int:
    """Freivalds' check, modulo 2**64. The weights are odd, so no one wrong element can hide."""

    def times(matrix: Any, vector: Any) -> Any:
        result = weights * 0
        for at in range(0, len(matrix), _ROWS):
            rows = matrix[at : at + _ROWS]
            whole = rows.astype("int64")
            # A fraction would be lost in the cast, so it is counted in.
            result[at : at + _ROWS] = (whole * vector + (whole != rows)).sum(axis=1)
        return result

    return int((times(product, weights) != times(a, times(b, weights))).sum())


def _repeat(a: Any, b: Any, first: Any, later: Any, time: float, device: int) -> list[float]:
    """The seconds that a product and its check took, in each batch."""
    samples: list[float] = []
    end, count, done = perf_counter() + time, 1, 1
    while (began := perf_counter()) < end or len(samples) < 2:
        wrong = 0
        for _ in range(count):
            later.fill(0)  # or a product that wrote nothing would pass
            a.dot(b, out=later)
            wrong = wrong + (later != first).sum()
        wrong, done = int(wrong), done + count
        if wrong:
            which = f"products {done - count + 1} to {done}" if count > 1 else f"product {done}"
            message = f"{a.dtype} {which} differed from the first in {wrong} of the elements"
            raise Finding("mismatch", message, devices=[device])
        samples.append((perf_counter() - began) / count)
        count = max(1, min(round(_BATCH / samples[-1]), 200))
    return samples
