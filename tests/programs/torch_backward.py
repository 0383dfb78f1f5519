"""stream-race: a gradient is read on a side stream during backward."""

import sys

import torch

w = torch.randn(512, 512, device="cuda", requires_grad=True)
side = torch.cuda.Stream()
loss = (w * w).sum()
loss.backward()  # FIRST
if "fixed" in sys.argv:
    side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    n = w.grad.norm()  # SECOND
torch.cuda.synchronize()
