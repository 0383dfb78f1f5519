"""An outside plugin, whose work the tests capture."""

import ctypes

import numpy as np

from workbench import Buffer, Context, Stream, hookimpl, operation


@operation("softmax")
def softmax(ctx: Context, x: Buffer, out: Buffer, stream: Stream) -> None:
    """With temporaries, views and reductions."""
    with ctx.array(x, "r", stream) as values, ctx.array(out, "w", stream) as result:
        if isinstance(values, np.ndarray):
            xp = np
        else:
            import cupy as xp
        rows = values.reshape(-1, len(values) // 2)
        raised = xp.exp(rows - rows.max(axis=1, keepdims=True))
        raised /= xp.sum(raised, axis=1)[:, None]
        result[:] = raised.T.T.ravel().astype(result.dtype)


@operation("peek")
def peek(ctx: Context, x: Buffer, stream: Stream) -> None:
    """Bring a value to the host."""
    with ctx.array(x, "r", stream) as values:
        ctx.metric("first", float(values[0]))


@operation("library.set")
def library_set(ctx: Context, x: Buffer, byte: int, stream: Stream) -> None:
    """A memset of the library's own."""
    with ctx.native(writes=x, stream=stream) as call:
        if ctx.simulated:
            ctypes.memset(call.pointer(x), byte, x.size)
        else:
            from cuda.bindings import driver

            driver.cuMemsetD8Async(call.pointer(x), byte, x.size, call.stream)


@operation("library.copy")
def library_copy(ctx: Context, x: Buffer, out: Buffer, stream: Stream, waits: bool = False) -> None:
    """A copy of the library's own."""
    with ctx.native(reads=x, writes=out, stream=stream) as call:
        if ctx.simulated:
            ctypes.memmove(call.pointer(out), call.pointer(x), x.size)
        else:
            from cuda.bindings import driver

            driver.cuMemcpyAsync(call.pointer(out), call.pointer(x), x.size, call.stream)
            if waits:
                driver.cuStreamSynchronize(call.stream)


@hookimpl
def workbench_operations():
    return [softmax, peek, library_set, library_copy]
