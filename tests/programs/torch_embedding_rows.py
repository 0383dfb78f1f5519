"""stream-race: a side stream refreshes a row of a table while a batch looks that row up."""
import sys

import torch

table = torch.randn(200_000, 16, device="cuda")
tokens = torch.randint(100_000, (4096, 8), device="cuda") * 2
tokens[0, 0] = 70_000
side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
row = 70_001 if "fixed" in sys.argv else 70_000  # no token is odd
bags = torch.nn.functional.embedding_bag(tokens, table)  # FIRST
with torch.cuda.stream(side):
    table[row].zero_()  # SECOND
torch.cuda.synchronize()
