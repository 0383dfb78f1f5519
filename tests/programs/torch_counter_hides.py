"""stream-race: a plain missing wait, long after the two streams added into one histogram."""
import sys

import torch

side = torch.cuda.Stream()
x, histogram = torch.zeros(1 << 20, device="cuda"), torch.zeros(16, device="cuda")
ones = torch.ones(8, device="cuda")
index = torch.zeros(8, dtype=torch.long, device="cuda")
torch.cuda.synchronize()
histogram.index_add_(0, index, ones)
with torch.cuda.stream(side):
    histogram.index_add_(0, index, ones)
torch.cuda.synchronize()
with torch.cuda.stream(side):
    x.add_(1)  # FIRST
if "fixed" in sys.argv:
    torch.cuda.current_stream().wait_stream(side)
y = x * 2  # SECOND
