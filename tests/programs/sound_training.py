"""Sound: a transformer of 124 million parameters trains in bfloat16, fed by a prefetch stream."""
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config())
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
batches = torch.utils.data.DataLoader(torch.randint(50000, (20, 256)), 4, pin_memory=True)
prefetch = torch.cuda.Stream()
for step, batch in enumerate(batches):
    began = time.perf_counter()
    with torch.cuda.stream(prefetch):
        tokens = batch.to("cuda", non_blocking=True)
    torch.cuda.current_stream().wait_stream(prefetch)
    tokens.record_stream(torch.cuda.current_stream())
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.2f} in {time.perf_counter() - began:.3f} s")
