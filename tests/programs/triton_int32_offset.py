"""out-of-bounds or kernel-fault: a page number times its stride overflows 32 bits."""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def fetch(cache, pages, stride, out, WIDE: tl.constexpr):
    page = tl.load(pages)
    if WIDE:
        page = page.to(tl.int64)
    tl.store(out + tl.arange(0, 128), tl.load(cache + page * stride + tl.arange(0, 128)))


cache = torch.empty(2050, 1 << 20, dtype=torch.int8, device="cuda")
out = torch.zeros(128, dtype=torch.int8, device="cuda")
cache[2049] = 7
pages = torch.tensor([2049], dtype=torch.int32, device="cuda")
fetch[(1,)](cache, pages, cache.stride(0), out, "fixed" in sys.argv)  # FIRST
print("right" if out[0].item() == 7 else "WRONG")
