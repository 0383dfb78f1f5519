"""use-after-free: another thread drops an array whose address a kernel is then given."""
import sys
import threading

import cupy

source = 'extern "C" __global__ void scale(float* x, float* by) { x[threadIdx.x] *= *by; }'
scale = cupy.RawKernel(source, "scale")
x, factors = cupy.ones(256, "f"), [cupy.full(1, 3, "f")]
address = factors[0].data.ptr


def drop():
    if "fixed" not in sys.argv:
        factors.clear()  # FIRST


(thread := threading.Thread(target=drop)).start()
thread.join()
scale((1,), (256,), (x, address))  # SECOND
print(x[0])
