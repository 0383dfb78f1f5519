"""uninitialized: a product reads the rows of a padded batch that were never filled."""
import os
import sys

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

weight = torch.ones(1024, 1024, device="cuda", dtype=torch.half)
batch = (weight.new_zeros if "fixed" in sys.argv else weight.new_empty)(1024, 1024)  # FIRST
batch[:1000] = 1
print((batch @ weight).isnan().any().item())  # SECOND
