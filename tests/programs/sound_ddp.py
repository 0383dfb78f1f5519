"""Sound: two ranks train with DistributedDataParallel, and nothing is left unjudged."""
import torch
import torch.distributed as dist
import two_ranks

two_ranks.start()
layers = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(3))).cuda()
model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.3)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(4):
    loss = model(torch.randn(8, 256, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(loss.item())
dist.destroy_process_group()
