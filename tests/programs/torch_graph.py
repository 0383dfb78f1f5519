"""stream-race: the input of a graph is refilled on another stream while a replay reads it."""

import sys

import torch

x, feed, graph = torch.ones(1 << 16, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = x * 2  # FIRST
    z = y + 1
graph.replay()
if "fixed" in sys.argv:
    feed.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(feed):
    x.fill_(3)  # SECOND
torch.cuda.synchronize()
