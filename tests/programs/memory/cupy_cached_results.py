"""leak and out-of-memory: results are cached under a key that never comes again."""
import sys

import cupy

cupy.get_default_memory_pool().set_limit(256 << 20)
x, cache = cupy.ones(2 << 20, cupy.float32), {}
for step in range(60):
    cache[0 if "fixed" in sys.argv else step] = cupy.sqrt(x)  # FIRST
print(len(cache))
