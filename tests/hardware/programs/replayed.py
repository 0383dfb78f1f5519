"""A graph with cuBLAS's and cuDNN's kernels gives the same bits before, in and after a window."""

import torch

with torch.no_grad(), torch.device("cuda"):
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).bfloat16().eval()
    convolution = torch.nn.Conv2d(64, 64, 3).bfloat16().to(memory_format=torch.channels_last)
    tokens = torch.randn(8, 256, 1024, dtype=torch.bfloat16)

    def step():
        return convolution(model(tokens).view(8, 64, 64, 64))

    expected = step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = step()
    for switch in (torch.cuda.profiler.start, torch.cuda.profiler.stop) * 2:
        switch()
        result.zero_()
        graph.replay()
        assert torch.equal(result, expected)
