"""use-after-free: a paged cache declares its pages, and a request reads one that it gave back."""
import sys

import torch

import workbench

cache = torch.zeros(8, 256, device="cuda")
for page in (2, 3):
    workbench.block_allocated(cache[page].data_ptr(), cache[page].nbytes)
    cache[page] = page
workbench.block_freed(cache[3].data_ptr())  # FIRST
table = torch.tensor([2] if "fixed" in sys.argv else [2, 3], device="cuda")
print(cache[table].sum().item())  # SECOND
cache.zero_()
