"""stream-race: a tensor is sent to another rank, and then written again while that may read it."""
import os
import sys

import torch
import torch.multiprocessing as mp


def receiver(tensors, answers):
    os.environ["RANK"] = "1"
    out = torch.empty(1 << 18, device="cuda")
    tensor = tensors.get()
    out.copy_(tensor)  # FIRST
    if "fixed" in sys.argv:
        torch.cuda.synchronize()
    answers.put("read")
    tensors.get()
    del tensor
    answers.put("done")


if __name__ == "__main__":
    context = mp.get_context("spawn")
    tensors, answers = context.SimpleQueue(), context.SimpleQueue()
    (other := context.Process(target=receiver, args=(tensors, answers))).start()
    os.environ["RANK"] = "0"
    tensor = torch.ones(1 << 18, device="cuda")
    tensors.put(tensor)
    answers.get()
    tensor.zero_()  # SECOND
    torch.cuda.synchronize()
    tensors.put(None)
    answers.get()
    other.join()
    sys.exit(other.exitcode)
