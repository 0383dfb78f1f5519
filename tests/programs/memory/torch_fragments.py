"""out-of-memory: half of each segment is free, and the request fits in none of the halves."""
import os
import sys

if "fixed" in sys.argv:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

torch.cuda.set_per_process_memory_fraction((540 << 20) / torch.cuda.mem_get_info()[1])
large = [torch.ones(31 << 20, device="cuda") for _ in range(4)]
del large
small = [torch.ones(16 << 20, device="cuda") for _ in range(4)]
print(torch.ones(25 << 20, device="cuda").sum().item())  # FIRST
