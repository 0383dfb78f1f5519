"""leak: each request gets a new stream, and what is cached for one stream serves no other."""
import sys

import torch

shared = torch.cuda.Stream()
for _ in range(12):
    with torch.cuda.stream(shared if "fixed" in sys.argv else torch.cuda.Stream()):
        total = torch.ones(8 << 20, device="cuda").sum().item()  # FIRST
print(total)
