"""out-of-bounds: in a worker thread, a kernel's block is twice the size of its array."""
import sys
from concurrent.futures import ThreadPoolExecutor

import cupy

source = 'extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 7; }'
fill = cupy.RawKernel(source, "fill")


def work():
    a, b = cupy.zeros(512, "f"), cupy.zeros(512, "f")
    fill((1,), (512 if "fixed" in sys.argv else 1024,), (a,))  # FIRST
    return float(b.sum())


with ThreadPoolExecutor() as pool:
    print(pool.submit(work).result())
