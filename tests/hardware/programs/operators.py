"""Correct: PyTorch's own samples for its operators, forward and backward, with each result read.

The arguments 2 and 8 choose the third of eight parts.
"""

import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

SAMPLES = 4


def tensors(value):
    every = (each for each in tree_leaves(value) if isinstance(each, torch.Tensor))
    return [each for each in every if each.is_cuda and each.layout == torch.strided]


def run(operator, sample, backward):
    results = tensors(operator(sample.input, *sample.args, **sample.kwargs))
    # These leave results unwritten: flash attention does so with its generator's state.
    if any(part in operator.name for part in ("empty", "resize", "_flash_attention_forward")):
        return
    totals = [each.sum().real for each in results]
    inputs = [each for each in tensors([sample.input, sample.args]) if each.requires_grad]
    if backward and (totals := [each for each in totals if each.requires_grad]):
        for gradient in tensors(torch.autograd.grad(sum(totals), inputs, allow_unused=True)):
            gradient.sum()


warnings.simplefilter("ignore")
part, parts = map(int, sys.argv[1:])
ran = refused = 0
for operator in op_db[part::parts]:
    supported = operator.supported_dtypes("cuda")
    dtypes = [each for each in (torch.float32, torch.float16, torch.int64) if each in supported]
    for dtype in dtypes[:2]:
        backward = operator.supports_autograd and dtype.is_floating_point
        backward = backward and dtype in operator.supported_backward_dtypes("cuda")
        with torch.cuda.nvtx.range(operator.name):
            samples = list(itertools.islice(operator.sample_inputs("cuda", dtype, backward), 24))
            for sample in samples[:: len(samples) // SAMPLES + 1]:
                try:
                    run(operator, sample, backward)
                    ran += 1
                except (RuntimeError, NotImplementedError):
                    refused += 1
    torch.cuda.synchronize()
print(f"{len(op_db[part::parts])} operators: {ran} samples ran, and PyTorch refused {refused}")
