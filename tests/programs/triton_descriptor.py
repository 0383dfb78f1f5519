"""stream-race or unjudged: a kernel stores through a descriptor of its own, and another reads."""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def scale(source, target, SIDE: tl.constexpr):
    tile = tl.load(source + tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :])
    out = tl.make_tensor_descriptor(target, [SIDE, SIDE], [SIDE, 1], [SIDE, SIDE])
    out.store([0, 0], tile * 7)


triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
x, y, z = (torch.ones(64, 64, device="cuda") for _ in range(3))
scale[(1,)](x, z, 64)
torch.add(x, 0, out=z)
torch.cuda._sleep(1)
side = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(side):
    torch.cuda._sleep(400_000_000)
    scale[(1,)](x, y, 64)  # FIRST
if "fixed" in sys.argv:
    torch.cuda.current_stream().wait_stream(side)
torch.add(y, 0, out=z)  # SECOND
torch.cuda.synchronize()
print("wrong", int((z != 7).sum()), "of", z.numel())
