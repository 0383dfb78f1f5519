import torch

model = torch.nn.Linear(256, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.cuda.Stream()

for _ in range(10):
    batch = torch.randn(64, 256).pin_memory()
    with torch.cuda.stream(loader):
        inputs = batch.to("cuda", non_blocking=True)
    loss = model(inputs).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"loss {loss.item():.3f}")
