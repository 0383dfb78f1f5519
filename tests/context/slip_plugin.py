"""Operations that declare a write to a whole buffer, and clear only its first bytes."""

import ctypes

import numpy as np

from workbench import Buffer, Context, Name, Size, Stream, hookimpl, operation

KERNEL = """
extern "C" __global__ void clear(unsigned char* x, long long n) {
  for (long long i = threadIdx.x; i < n; i += blockDim.x) x[i] = 0;
}
"""


@operation("slip.array")
def by_array(ctx: Context, buffer: Buffer, size: Size, stream: Stream | None = None):
    with ctx.array(buffer, "w", stream) as x:
        x[:size] = 0


@operation("slip.native")
def by_library(
    ctx: Context, buffer: Buffer, size: Size, stream: Stream | None = None, pitch: Size = 0
):
    part = (
        ctx.span(buffer, 0, pitch // 2, rows=buffer.size // pitch, pitch=pitch) if pitch else buffer
    )
    with ctx.native(writes=part, stream=stream) as call:
        if ctx.simulated:
            ctypes.memset(call.pointer(part), 0, size)
        elif ctx.vendor == "amd":
            from hip import hip

            hip.hipMemsetD8Async(call.pointer(part), 0, size, call.stream)
        else:
            from cuda.bindings import driver

            driver.cuMemsetD8Async(call.pointer(part), 0, size, call.stream)


@operation("slip.kernel")
def by_kernel(ctx: Context, buffer: Buffer, size: Size, stream: Stream | None = None):
    stream = ctx.where(stream, None, buffer)
    kernel = ctx.kernels.get(KERNEL, "clear", stream.device, twin=lambda x, n: x[:n].fill(0))
    ctx.kernels.launch(kernel, 1, 64, [buffer, np.int64(size)], stream, writes=[buffer])


@operation("slip.nested")
def nested(ctx: Context, first: Buffer, second: Buffer):
    """Clears the start of `first`, and then declares a write to `second` as well."""
    with ctx.array(first, "w") as x:
        x[:8] = 0
        with ctx.array(second, "w"):
            pass


@operation("slip.adopt")
def adopt(ctx: Context, name: Name, size: Size):
    """Memory that a library hands out, with zeros in it."""
    driver = ctx._core.driver
    pointer, stream = driver.alloc(0, size), ctx.where()
    driver.memset(pointer, 0, 1, size, stream)
    driver.sync_device(0)
    ctx.adopt(name, pointer, size, free=lambda pointer: driver.free(0, pointer))


@hookimpl
def workbench_operations():
    return [by_array, by_library, by_kernel, nested, adopt]
