"""stream-race: a Triton kernel's mask lets one element too many through."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def fill(out, count):
    i = tl.arange(0, 1024)
    tl.store(out + i, 1.0, mask=i < count)


x, side = torch.zeros(1024, device="cuda", dtype=torch.float16), torch.cuda.Stream()
torch.cuda.synchronize()
fill[(1,)](x, 501 if "fixed" in sys.argv else 502)  # FIRST
with torch.cuda.stream(side):
    x[501:].add_(1)  # SECOND
torch.cuda.synchronize()
