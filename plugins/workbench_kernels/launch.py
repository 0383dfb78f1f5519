"""The `kernel.launch` operation."""

from typing import Any

import numpy as np

from workbench import Buffer, Context, Finding, Formula, Size, Stream, operation
from workbench_kernels.cache import KernelRef
from workbench_kernels.touch import Range, span


class Argument(Range, total=False):
    read: Buffer
    write: Buffer
    readwrite: Buffer
    atomic: Buffer
    int8: int
    int16: int
    int32: int
    int64: int
    uint8: int
    uint16: int
    uint32: int
    uint64: int
    float16: float
    bfloat16: float
    float32: float
    float64: float
    complex64: float
    complex128: float
    bool: bool


@operation("kernel.launch")
def launch(
    ctx: Context,
    kernel: KernelRef,
    from_: Buffer | None = None,
    to: Buffer | None = None,
    grid: list[int] | None = None,
    block: list[int] | None = None,
    shared: Size = 0,
    args: list[Argument] | None = None,
    model: dict[Buffer, Formula] | None = None,
    stream: Stream | None = None,
    device: int | None = None,
) -> None:
    """Launch a kernel. By default it runs on the device that it was loaded on.

    A built-in kernel takes `from` and `to`, and works on the shape of `from`. A 2-D shape counts as
    (1, rows, columns).

    Your own kernel takes `grid`, `block` and `args`. On a GPU, output bytes that have never been
    written are set to 0xED before the launch, so that a skipped element shows. After the launch,
    the guard bytes around the buffers are checked, so that an overrun shows.

    Args:
        shared: The bytes of dynamic shared memory for each block.
        args: The kernel's arguments, in order. A buffer is given as `{read: a}`, `{write: a}`,
            `{readwrite: a}` or `{atomic: a}`, and a scalar as a dtype and a value, such as `{int32:
            5}`. To say that the kernel touches only part of a buffer, add `offset`, `size`, `rows`
            and `pitch`, as for `fill`. The kernel still gets a pointer to the buffer's start.
        model: A formula for each output buffer, which the simulator computes in place of running
            the kernel. If an output has no formula, a `verify` of it on the simulator is unjudged,
            and the case is skipped unless it has a finding elsewhere.
    """
    entry = kernel.entry
    if device is None and (stream is None or stream.is_default):
        device = entry.kernel.device
    stream = ctx.where(stream, device)
    if entry.permute:
        if not (from_ and to) or grid or block or shared or args or model:
            raise Finding(
                "invalid-argument", f"{kernel.name} is built in, so it takes from and to alone"
            )
        entry.permute.launch(ctx, entry.kernel, from_, to, stream)
        return
    if from_ or to or grid is None or block is None:
        raise Finding(
            "invalid-argument", f"{kernel.name} takes grid, block and args, and no from or to"
        )
    pairs = [_only_pair(argument) for argument in args or ()]
    touched = [
        (key, span(ctx, value, argument))
        for (key, value), argument in zip(pairs, args or (), strict=True)
        if isinstance(value, Buffer)
    ]
    ctx.kernels.launch(
        entry.kernel,
        grid,
        block,
        [value if isinstance(value, Buffer) else _scalar(key, value) for key, value in pairs],
        stream,
        reads=[part for key, part in touched if key in ("read", "readwrite")],
        writes=[part for key, part in touched if key in ("write", "readwrite")],
        atomics=[part for key, part in touched if key == "atomic"],
        shared=shared,
        model=model,
    )


def _only_pair(argument: Argument) -> tuple[str, Any]:
    pairs = [pair for pair in argument.items() if pair[0] not in Range.__annotations__]
    if len(pairs) != 1:
        raise Finding("invalid-argument", "each of args has one key, as in [{read: a}, {int32: 5}]")
    if len(argument) > 1 and not isinstance(pairs[0][1], Buffer):
        raise Finding("invalid-argument", f"a range goes with a buffer, not with {pairs[0][0]}")
    return pairs[0]


def _scalar(dtype: str, value: Any) -> Any:
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: F401 - it teaches NumPy the name, and takes most of a second
    try:
        with np.errstate(over="raise"):
            return np.dtype(dtype).type(value)
    except (OverflowError, FloatingPointError):
        raise Finding("invalid-argument", f"{value} does not fit in {dtype}") from None
