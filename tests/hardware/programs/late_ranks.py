"""Two ranks train with DDP. From step 50 on, rank 1 uses a sum before it waits for it."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

sys.path.append(str(Path(__file__).parents[2] / "programs"))
rank = __import__("two_ranks").start()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(65):
    with torch.cuda.nvtx.range(f"step {step}"):
        model(torch.randn(8, 256, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        total = torch.ones(1 << 16, device="cuda")
        work = dist.all_reduce(total, async_op=True)
        if rank == 0 or step < 50:
            work.wait()
        half = total * 0.5
        work.wait()
assert total[0].item() == 2
dist.destroy_process_group()
