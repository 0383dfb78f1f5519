"""The program that record.py runs under each tool. It prints its figures as JSON."""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def timed(work, times):
    """The median of five rounds, after one that loads the kernels."""
    rounds = []
    for _ in range(6):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(times):
            work()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - began) / times)
    return statistics.median(rounds[1:])


def training():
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


def times():
    tiny, large = torch.ones(256, device="cuda"), torch.ones(64 << 20, device="cuda")
    half = torch.ones(4096, 4096, device="cuda", dtype=torch.bfloat16)
    single = torch.ones(2048, 2048, device="cuda")
    return {
        "a training step": timed(training(), 2),
        "a tiny add": timed(lambda: tiny + tiny, 1000),
        "a 256 MiB add": timed(lambda: large + large, 10),
        "a bf16 product, 4096": timed(lambda: half @ half, 10),
        "an fp32 product, 2048": timed(lambda: single @ single, 5),
    }


def resident(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1024


def long():
    """With a race in the middle step, so that there is something to reduce."""
    step, memory = training(), {"the program's": [], "the checker's": []}
    for number in range(1, 201):
        step(wait=number != 100)
        if number in (50, 200):
            memory["the program's"].append(resident(os.getpid()))
            memory["the checker's"].append(resident(os.getppid()))
    return memory


print(json.dumps({"times": times, "long": long}[sys.argv[1]]()))
