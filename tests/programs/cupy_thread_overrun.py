"""out-of-bounds: in a worker thread, a kernel's grid is twice the size of its array."""
import sys
from concurrent.futures import ThreadPoolExecutor

import cupy

fill = cupy.RawKernel('extern "C" __global__ void fill(float* x) { x[blockIdx.x * 128 + threadIdx.x] = 7; }', "fill")


def work():
    a, b = cupy.zeros(512, "f"), cupy.zeros(512, "f")
    fill((4 if "fixed" in sys.argv else 8,), (128,), (a,))  # FIRST
    return float(b.sum())


with ThreadPoolExecutor() as pool:
    print(pool.submit(work).result())
