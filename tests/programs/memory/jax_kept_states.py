"""leak: the state of each step is kept for a plot that needs only its mean."""
import sys

import jax
import jax.numpy as jnp

step = jax.jit(lambda state: jnp.tanh(state) + 1)
state, log = jnp.ones(2 << 20), []
for _ in range(16):
    state = step(state).block_until_ready()  # FIRST
    log.append(float(state.mean()) if "fixed" in sys.argv else state)
print(len(log))
