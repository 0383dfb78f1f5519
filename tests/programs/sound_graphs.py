"""Sound: the ways in which PyTorch's graphs use memory that their allocator counts as free."""
import torch
from torch import nn


def layers():
    return nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Dropout(), nn.Linear(256, 128)).cuda()


def batch():
    return torch.randn(64, 128, device="cuda")


graphed = torch.cuda.make_graphed_callables(layers(), (batch().requires_grad_(),))
for _ in range(3):
    graphed(batch().requires_grad_()).square().sum().backward()

model, x, side = layers(), batch(), torch.cuda.Stream()
optimizer = torch.optim.Adam(model.parameters(), capturable=True)


def step():
    optimizer.zero_grad()
    rows = model(x).view(4, 16, 128)
    loss = torch.cat([rows @ rows.mT, rows], -1).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    step()
torch.cuda.current_stream().wait_stream(side)
optimizer.zero_grad()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    loss = step()
for _ in range(3):
    x.copy_(batch())
    graph.replay()
    print(loss.item())

first, second = layers(), layers()


@torch.compile(mode="reduce-overhead")
def branching(x):
    y = first(x)
    return second(y).sum() if y.sum().item() > 0 else y.tanh().sum()


for sign in (1, 1, 1, -1, -1, -1, 1, -1):
    torch.compiler.cudagraph_mark_step_begin()
    first[3].bias.data.fill_(sign * 9)
    (total := branching(batch())).backward()
    print(total.item())
    first.zero_grad(), second.zero_grad()
