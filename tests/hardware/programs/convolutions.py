"""Correct: cuDNN's benchmark mode tries every engine."""

import itertools

import torch

torch.backends.cudnn.benchmark, torch.backends.cudnn.benchmark_limit = True, 0
for dtype, layout, (channels, stride) in itertools.product(
    (torch.float32, torch.float16),
    (torch.contiguous_format, torch.channels_last),
    ((3, 1), (16, 2)),
):
    layer = torch.nn.Conv2d(channels, 9, 3, stride).to("cuda", dtype, memory_format=layout)
    images = torch.randn(3, channels, 33, 33).to("cuda", dtype, memory_format=layout)
    layer(images.requires_grad_()).sum().backward()
torch.cuda.synchronize()
