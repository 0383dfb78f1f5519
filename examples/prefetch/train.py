import sys

import torch

torch.manual_seed(0)
model = torch.nn.Linear(16, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
loader = torch.cuda.Stream()

for _ in range(10):
    batch = torch.randn(int(sys.argv[1]), 16).pin_memory()
    targets = batch.sum(1, keepdim=True).cuda()
    with torch.cuda.stream(loader):
        inputs = batch.to("cuda", non_blocking=True)
    loss = (model(inputs) - targets).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.3f}")
