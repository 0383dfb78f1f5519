"""stream-race: several threads refill a pinned tensor during its upload."""

import sys

import torch

host, fresh = torch.zeros(1 << 22).pin_memory(), torch.ones(1 << 22)
x = host.to("cuda", non_blocking=True)  # FIRST
if "fixed" in sys.argv:
    torch.cuda.current_stream().synchronize()
host.copy_(fresh)  # SECOND
torch.cuda.synchronize()
