"""stream-race: the CPU reads a download, and only the pinned allocator's poll comes between."""
import sys
import time

import torch

x, result = torch.ones(4096, device="cuda"), torch.zeros(4096).pin_memory()
result.copy_(x, non_blocking=True)  # FIRST
torch.ones(4096).pin_memory().to("cuda", non_blocking=True)
time.sleep(0.2)
torch.ones(4096).pin_memory()
if "fixed" in sys.argv:
    torch.cuda.synchronize()
print(result[0].item())  # SECOND
