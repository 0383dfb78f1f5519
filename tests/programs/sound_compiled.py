"""Sound: a compiled model is replayed as graphs, in memory that is mapped as it grows."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

layers = torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.Linear(512, 8)
model = torch.compile(torch.nn.Sequential(*layers).cuda().half(), mode="reduce-overhead")
with torch.no_grad():
    for _ in range(5):
        total = model(torch.ones(256, 512, device="cuda", dtype=torch.half)).sum().item()
torch.cuda.empty_cache()
print(total)
