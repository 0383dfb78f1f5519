"""The host waits twice in `forward`, which is slow and no bug. Each step has NVTX ranges."""
import torch
from torch.cuda import nvtx


class Model(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        if y.abs().max().item() > 100:
            y = y / 100
        return y[y > 0]


model = Model(64, 64).cuda()
for step in range(3):
    with nvtx.range(f"step {step}"):
        batch = torch.randn(8, 64).pin_memory().cuda(non_blocking=True)
        with nvtx.range("forward"):
            loss = model(batch).sum()
        loss.backward()
print(loss.item())
