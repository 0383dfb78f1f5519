"""stream-race: with expandable segments, a weight's last row changes while cuBLAS reads it."""
import os
import sys

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

side = torch.cuda.Stream()
x, w = (torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(2))
torch.cuda.synchronize()
y = x @ w  # FIRST
if "fixed" in sys.argv:
    side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    w[-1].mul_(0.5)  # SECOND
torch.cuda.synchronize()
