# Written by workbench reduce (7e275104)
name: "Bug: stream-race at train.py:10 and train.py:11"
description: "train.py:10 writes 64 KiB on stream 1 (copy), and train.py:11 reads 64 KiB of it on the default stream (kernel): nothing orders the two"
steps:
  - stream.create: {name: loader, nonblocking: true}
    label: "train.py:5  loader = torch.cuda.Stream()"
  - alloc: {name: inputs, size: 256}
    label: 'train.py:10  inputs = batch.to("cuda", non_blocking=True)'
  - alloc: {name: batch, size: 256, memory: pinned}
    label: "train.py:8  batch = torch.randn(64, 256).pin_memory()"
  - fill: batch
    label: "data for train.py:10"
  - copy: {from: batch, to: inputs, stream: loader}
    label: 'train.py:10  inputs = batch.to("cuda", non_blocking=True)'
  - kernel.touch: {reads: [inputs], stream: default}
    label: "train.py:11  loss = model(inputs).square().mean()"
    expect: stream-race
---
name: "Mend: stream-race at train.py:10 and train.py:11"
description: "make the default stream wait for stream 1 before line 11 (wait_stream)"
steps:
  - stream.create: {name: loader, nonblocking: true}
    label: "train.py:5  loader = torch.cuda.Stream()"
  - alloc: {name: inputs, size: 256}
    label: 'train.py:10  inputs = batch.to("cuda", non_blocking=True)'
  - alloc: {name: batch, size: 256, memory: pinned}
    label: "train.py:8  batch = torch.randn(64, 256).pin_memory()"
  - fill: batch
    label: "data for train.py:10"
  - copy: {from: batch, to: inputs, stream: loader}
    label: 'train.py:10  inputs = batch.to("cuda", non_blocking=True)'
  - event.create: done
    label: "the fix, before train.py:11"
  - event.record: {event: done, stream: loader}
    label: "the fix, before train.py:11"
  - stream.wait: {stream: default, event: done}
    label: "the fix, before train.py:11"
  - kernel.touch: {reads: [inputs], stream: default}
    label: "train.py:11  loss = model(inputs).square().mean()"
