"""use-after-free: a graph's temporary goes to another array, which the replay overwrites."""
import sys

import cupy

stream = cupy.cuda.Stream(non_blocking=True)
with stream:
    x, out = cupy.ones(4096, "f"), cupy.zeros(4096, "f")
    cupy.add(x * 7, 1, out=out)
    stream.begin_capture()
    scratch = x * 7  # FIRST
    cupy.add(scratch, 1, out=out)
    if "fixed" not in sys.argv:
        del scratch
    graph = stream.end_capture()
    other = cupy.zeros(4096, "f")
    graph.launch(stream)
    print(other.sum())  # SECOND
