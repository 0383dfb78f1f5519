"""Correct: it halves the batch until it fits. It then ends with an error that has another cause."""
import torch

torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
size = 1 << 30
while True:
    try:
        batch = torch.ones(size, device="cuda") + 1
        break
    except torch.OutOfMemoryError:
        size //= 2
raise SystemExit(3)
