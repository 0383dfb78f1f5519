"""use-after-free: only the address of a temporary tensor is kept."""
import sys

import cupy
import torch

source = 'extern "C" __global__ void scale(float* x, float* by) { x[threadIdx.x] *= *by; }'
scale = cupy.RawKernel(source, "scale")
x, factor = torch.ones(256, device="cuda"), torch.full((1,), 3.0, device="cuda")
address = factor.data_ptr()
if "fixed" not in sys.argv:
    del factor  # FIRST
scale((1,), (256,), (x.data_ptr(), address))  # SECOND
print(x[0].item())
