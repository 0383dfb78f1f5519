"""leak: each step's tensors sit in a reference cycle, and the collector is off."""
import gc
import sys

import torch

gc.disable()
for _ in range(16):
    step = {"activations": torch.ones(8 << 20, device="cuda")}  # FIRST
    step["context"] = {"step": step}
    del step
    if "fixed" in sys.argv:
        gc.collect()
print(torch.cuda.memory_allocated() >> 20, "MiB")
