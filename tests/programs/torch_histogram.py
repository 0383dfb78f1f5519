"""stream-race: a missing wait, while both streams add into one histogram."""
import sys

import torch

side = torch.cuda.Stream()
x, histogram = torch.zeros(1 << 20, device="cuda"), torch.zeros(16, device="cuda")
ones, index = torch.ones(8, device="cuda"), torch.zeros(8, dtype=torch.long, device="cuda")
torch.cuda.synchronize()
with torch.cuda.stream(side):
    x.add_(1)  # FIRST
    histogram.index_add_(0, index, ones)
histogram.index_add_(0, index, ones)
if "fixed" in sys.argv:
    torch.cuda.current_stream().wait_stream(side)
y = x * 2  # SECOND
