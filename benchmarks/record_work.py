"""The program that record.py runs under each tool. It answers each line with a line of JSON.

The name of a work prepares that, and `time` times it.
"""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

ROUNDS = 3
LEAST_ROUND = 0.1  # seconds


def gpt2():
    """A step as in tests/programs/sound_training.py."""
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config())
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    prefetch = torch.cuda.Stream()

    def step(wait=True):
        batch = torch.randint(50000, (4, 256)).pin_memory()
        with torch.cuda.stream(prefetch):
            tokens = batch.to("cuda", non_blocking=True)
        if wait:
            torch.cuda.current_stream().wait_stream(prefetch)
        tokens.record_stream(torch.cuda.current_stream())
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return step


def resnet():
    from torchvision.models import resnet50

    model = resnet50().to("cuda", memory_format=torch.channels_last)
    images = torch.randn(32, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)

    @torch.autocast("cuda", torch.bfloat16)
    def step():
        model(images).sum().backward()

    return step


def graphsage():
    from torch_geometric.nn import GraphSAGE

    nodes = 170_000
    model, features = GraphSAGE(64, 64, 2, 8).cuda(), torch.randn(nodes, 64, device="cuda")
    edges = torch.randint(nodes, (2, 1_200_000), device="cuda")
    return lambda: model(features, edges).sum().backward()


def embedding():
    rows = 5_000_000
    table = torch.nn.EmbeddingBag(rows, 16, sparse=True, device="cuda")
    bags = torch.randint(rows, (65536, 40), device="cuda")
    optimizer = torch.optim.SGD(table.parameters(), 0.01)

    def step():
        table(bags).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def generate():
    with torch.device("cuda"):
        model, prompts = GPT2LMHeadModel(GPT2Config()).eval(), torch.randint(50000, (4, 32))
    settings = {"attention_mask": torch.ones_like(prompts), "pad_token_id": 0}
    return lambda: model.generate(prompts, min_new_tokens=4, max_new_tokens=4, **settings)


@torch.no_grad()
def replays():
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 12).bfloat16().eval()
        tokens = torch.randn(8, 16, 768, dtype=torch.bfloat16)
    model(tokens)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        tokens.copy_(model(tokens))
    return lambda alive=(model, tokens): [graph.replay() for _ in range(4)]


def operation(operator, *shape, dtype=torch.float32):
    operand = torch.ones(shape, device="cuda", dtype=dtype)
    return lambda: operator(operand, operand)


def callbacks():
    """A blocking copy and then a host function, 50 times on one stream."""
    import cupy

    values, stream = cupy.asarray([1.0, 2.0]), cupy.cuda.Stream()

    def step():
        for _ in range(50):
            values.get(stream=stream)
            stream.launch_host_func(lambda _: None, None)
        stream.synchronize()

    return step


WORKS = {
    "GPT-2": gpt2,
    "ResNet-50": resnet,
    "GraphSAGE": graphsage,
    "EmbeddingBag": embedding,
    "generate": generate,
    "graph replays": replays,
    "a tiny add": lambda: operation(torch.add, 256),
    "a 256 MiB add": lambda: operation(torch.add, 64 << 20),
    "a bf16 product": lambda: operation(torch.mm, 4096, 4096, dtype=torch.bfloat16),
    "an fp32 product": lambda: operation(torch.mm, 2048, 2048),
    "host functions": callbacks,
}


def seconds(step, times):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(times):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def timed(step):
    first = seconds(step, 1)
    if (times := int(LEAST_ROUND / first)) > 1:
        return statistics.median(seconds(step, times) for _ in range(ROUNDS))
    return statistics.median([first, *(seconds(step, 1) for _ in range(ROUNDS - 1))])


def resident(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def long(steps):
    """With a race in the middle step, so that there is something to reduce."""
    step, memory = gpt2(), {"the program's": [], "the checker's": []}
    for number in range(1, steps + 1):
        with torch.cuda.nvtx.range(f"step {number}"):
            step(wait=number != steps // 2)
        if number in (steps // 4, steps):
            memory["the program's"].append(resident(os.getpid()))
            memory["the checker's"].append(resident(os.getppid()))
    return memory


def serve():
    step = None
    for line in map(str.strip, sys.stdin):
        if line != "time":
            step = WORKS[line]()
        answer = timed(step) if line == "time" else seconds(step, 2)
        print(json.dumps({line: answer}), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(long(int(sys.argv[1]))))
    else:
        serve()
