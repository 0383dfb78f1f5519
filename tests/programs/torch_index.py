"""kernel-fault: an embedding's index is out of range, and the error comes many kernels later."""
import sys

import torch

table = torch.nn.Embedding(10, 8).cuda()
index = torch.tensor([3, 9 if "fixed" in sys.argv else 10], device="cuda")
x = torch.ones(2, 8, device="cuda") * 2
x = x + table(index)  # FIRST
for _ in range(20):
    x = x + 1
print(x.sum().item())
