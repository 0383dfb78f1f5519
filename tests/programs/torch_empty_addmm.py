"""uninitialized: a product is added to an output that nothing has cleared."""
import sys

import torch

x = torch.ones(512, 512, device="cuda")
total = (torch.zeros if "fixed" in sys.argv else torch.empty)(512, 512, device="cuda")  # FIRST
total.addmm_(x, x)  # SECOND
print(total[0, 0].item())
