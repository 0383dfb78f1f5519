"""Correct: as many steps of training GPT-2 as its argument says, in the plainest way."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config())
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for _ in range(int(sys.argv[1])):
    tokens = torch.randint(50000, (4, 256), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        output = model(tokens, labels=tokens)
    output.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print("max_memory_allocated", torch.cuda.max_memory_allocated())
