"""use-after-free: two graphs share a pool, and one runs before the other's output is read."""
import sys

import torch

x, pool = torch.ones(4096, device="cuda"), torch.cuda.graph_pool_handle()
one, two = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
with torch.cuda.graph(one, pool=pool):
    total = (x * 7).sum()  # FIRST
with torch.cuda.graph(two, pool=None if "fixed" in sys.argv else pool):
    out = x + 1
two.replay()
one.replay()
print(out[0].item())  # SECOND
