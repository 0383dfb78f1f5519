"""stream-race: a capture forks to a side stream, and uses its result before the two have joined."""
import sys

import torch

x, side, graph = torch.ones(4096, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x * 2  # FIRST
    if "fixed" in sys.argv:
        torch.cuda.current_stream().wait_stream(side)
    z = y + 1  # SECOND
    torch.cuda.current_stream().wait_stream(side)
graph.replay()
print(z[0].item())
