"""Correct: for odd channels, cuDNN's fast engines convert an output that is still unwritten."""

import jax
from flax import linen

key = jax.random.key(0)
for inputs, outputs, precision in ((30, 33, "default"), (61, 67, "default"), (64, 64, "highest")):
    images = jax.random.normal(key, (8, 28, 28, inputs))
    weights = {
        "kernel": jax.random.normal(key, (3, 3, inputs, outputs)),
        "bias": jax.numpy.ones(outputs),
    }
    layer = linen.Conv(outputs, (3, 3), precision=precision)
    jax.jit(layer.apply)({"params": weights}, images).block_until_ready()
