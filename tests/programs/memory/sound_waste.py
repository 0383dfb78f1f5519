"""Correct, but it holds 32 MiB that it never touches, 48 MiB for too long, and 16 MiB too early."""
import sys

import torch

fixed = "fixed" in sys.argv
cache = torch.empty((1 if fixed else 9) << 20, device="cuda")
cache[: 1 << 20] = 1
result = None if fixed else torch.empty(4 << 20, device="cuda")
raw = torch.ones(12 << 20, device="cuda")
x = raw[: 1 << 20] * 2
if fixed:
    del raw
for _ in range(10):
    x.add_(1)
x = x.repeat(64)
for _ in range(10):
    x.add_(1)
x = x[: 4 << 20].clone()
result = torch.empty(4 << 20, device="cuda") if fixed else result
torch.add(x, 1, out=result)
print(cache[: 1 << 20].sum().item(), torch.cuda.max_memory_allocated())
