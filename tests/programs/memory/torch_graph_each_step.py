"""leak: each step captures a graph with a pool of its own, and keeps it."""
import sys

import torch

x, graphs = torch.ones(1 << 20, device="cuda"), []
for _ in range(10):
    if not graphs or "fixed" not in sys.argv:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            x.copy_(x.repeat(8)[: len(x)])  # FIRST
    graphs[-1].replay()
print(x.sum().item())
