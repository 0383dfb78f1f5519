"""stream-race: the result of an asynchronous collective is used without its wait."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
x, out = torch.ones(1 << 20, device="cuda"), torch.zeros(1 << 20, device="cuda")
for _ in range(10):  # PyTorch's watchdog thread polls the work, which can hide one round's race
    work = dist.all_to_all_single(out, x, async_op=True)  # FIRST
    if "fixed" in sys.argv:
        work.wait()
    y = out + 1  # SECOND
    torch.cuda.synchronize()
dist.destroy_process_group()
