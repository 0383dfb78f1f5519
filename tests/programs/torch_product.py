"""stream-race: a child process reads a product that cuBLAS, on Hopper, stores by a tensor map."""

import multiprocessing
import sys

import torch


def work():
    reader = torch.cuda.Stream()
    x = torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16)
    y = x @ x  # FIRST
    if "fixed" in sys.argv:
        reader.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(reader):
        y.sum()  # SECOND
    torch.cuda.synchronize()


child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
sys.exit(child.exitcode)
