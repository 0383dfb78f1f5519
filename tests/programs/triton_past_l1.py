"""stream-race or unjudged: two kernels bypass the L1 cache, so their accesses look like flags."""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def copy(source, target):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(target + i, tl.load(source + i, cache_modifier=".cg"), cache_modifier=".cg")


a, b, c = (torch.zeros(1 << 16, device="cuda") for _ in range(3))
side = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(side):
    copy[(256,)](a, b)  # FIRST
if "fixed" in sys.argv:
    torch.cuda.current_stream().wait_stream(side)
copy[(256,)](b, c)  # SECOND
