"""stream-race: a page of a cache is swapped in while a gather reads it. Any other is sound."""
import sys

import torch

swap = torch.cuda.Stream()
cache = torch.zeros(64, 4096, device="cuda", dtype=torch.bfloat16)
saved = torch.ones(4096, dtype=torch.bfloat16).pin_memory()
table = torch.tensor([3, 9, 40], device="cuda")
torch.cuda.synchronize()
pages = cache.index_select(0, table)  # FIRST
with torch.cuda.stream(swap):
    cache[10 if "fixed" in sys.argv else 9].copy_(saved, non_blocking=True)  # SECOND
torch.cuda.synchronize()
