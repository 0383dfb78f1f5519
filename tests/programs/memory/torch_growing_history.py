"""leak: one tensor gets longer with each step, and none of the cached segments fits it."""
import sys

import torch

history = torch.zeros(0, 3 << 20, device="cuda")
for _ in range(12):
    latest = torch.ones(1, 3 << 20, device="cuda")
    history = torch.cat([history[-2:] if "fixed" in sys.argv else history, latest])  # FIRST
print(history.sum().item())
