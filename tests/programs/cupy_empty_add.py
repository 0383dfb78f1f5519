"""uninitialized: a sum is accumulated into cupy.empty."""
import sys

import cupy

total = (cupy.zeros if "fixed" in sys.argv else cupy.empty)(1000, "f")  # FIRST
total += 1  # SECOND
print(total.sum())
