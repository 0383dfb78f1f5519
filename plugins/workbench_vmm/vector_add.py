"""The classic test of a mapping: add two vectors that lie in it."""

from typing import Any

import numpy as np

from workbench import Buffer, Context, Finding, Stream, operation

SOURCE = """
extern "C" __global__ void vector_add(const ELEMENT* a, const ELEMENT* b, ELEMENT* out,
                                      long long count) {
  long long stride = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride)
    out[i] = a[i] + b[i];
}
"""
# Signed integers are added as unsigned ones, which gives the same bits and is allowed to wrap.
_WORDS = {8: "unsigned char", 16: "unsigned short", 32: "unsigned", 64: "unsigned long long"}
_TYPES = {
    **{f"{sign}int{bits}": word for bits, word in _WORDS.items() for sign in ("", "u")},
    "float32": "float",
    "float64": "double",
}
_THREADS = 256
_ITEMS = 4


@operation("vector_add")
def vector_add(
    ctx: Context,
    a: Buffer,
    b: Buffer,
    out: Buffer,
    count: int | None = None,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Run a kernel that sets `out` to `a + b`. All three must have the same dtype.

    Args:
        count: The number of elements to add. The default is all of `out`.
    """
    stream = ctx.where(stream, device, out, a, b)
    count = out.count if count is None else count
    spans = [ctx.span(x, 0, count * x.dtype.itemsize, unit=x.dtype.itemsize) for x in (a, b, out)]
    if not a.dtype == b.dtype == out.dtype or out.dtype.name not in _TYPES or not count:
        dtypes = f"{a.dtype}, {b.dtype} and {out.dtype}"
        message = f"vector_add cannot add {count} elements of {dtypes}"
        hint = "give all three one dtype: an integer, float32 or float64"
        raise Finding("invalid-argument", message, hint=hint)
    for source in spans[:2]:
        ctx.data.check_apart(source, spans[2], unless_same=True)
    options = [f"-DELEMENT={_TYPES[out.dtype.name]}"]
    kernel = ctx.kernels.get(SOURCE, "vector_add", stream.device, options=options, twin=_twin)
    blocks = min(-(-count // (_THREADS * _ITEMS)), 1 << 22)
    args: list[Any] = [*spans, np.int64(count)]
    ctx.kernels.launch(kernel, blocks, _THREADS, args, stream, reads=spans[:2], writes=spans[2:])


def _twin(a: Any, b: Any, out: Any, count: int) -> None:
    with np.errstate(all="ignore"):
        np.add(a.reshape(-1), b.reshape(-1), out=out.reshape(-1))
