"""stream-race: a weight is updated while cuBLAS reads it, on Hopper through tensor maps."""
import sys

import torch

update = torch.cuda.Stream()
x, w = (torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16) for _ in range(2))
x @ w
torch.cuda.synchronize()
y = x @ w  # FIRST
if "fixed" in sys.argv:
    update.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(update):
    w.mul_(0.5)  # SECOND
torch.cuda.synchronize()
