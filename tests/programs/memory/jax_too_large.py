"""out-of-memory: a product of all pairs, where one of like rows was meant."""
import sys

import jax.numpy as jnp

x = jnp.ones(1 << 18)
print((x * x if "fixed" in sys.argv else x[:, None] * x).block_until_ready().shape)  # FIRST
