"""leak and out-of-memory: a metric is kept with its autograd graph, and so are the activations."""
import sys

import torch

torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
layers = torch.nn.Linear(512, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 512)
model = torch.nn.Sequential(*layers).cuda()
history = []
for _ in range(100):
    x = torch.randn(512, 512, device="cuda")
    model(x).square().mean().backward()
    metric = model(x).square().mean()  # FIRST
    history.append(metric.item() if "fixed" in sys.argv else metric)
