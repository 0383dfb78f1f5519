"""leak: a hook keeps one layer's output of every step. A model of 24 like layers is no leak."""
import sys

import torch

model = torch.nn.Sequential()
for _ in range(24):
    model.append(torch.nn.Linear(256, 256, device="cuda"))
optimizer, seen = torch.optim.Adam(model.parameters()), []


def keep(layer, given, output):
    seen.append(output.detach().clone())  # FIRST
    if "fixed" in sys.argv:
        del seen[:-3]


model[7].register_forward_hook(keep)
for step in range(12):
    model(torch.randn(200 + step * 37 % 90, 256, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
with torch.no_grad():
    print(model(torch.randn(8, 256, device="cuda")).sum().item())
