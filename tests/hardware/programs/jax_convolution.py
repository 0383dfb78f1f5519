"""Correct: cuDNN's first choice of engine converts an output that is still unwritten."""

import os

os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
import jax
from flax import linen

key = jax.random.key(0)
for size, inputs, outputs, precision in (
    (33, 3, 9, "default"),
    (56, 30, 33, "default"),
    (56, 30, 33, "highest"),
    (56, 64, 64, "highest"),
):
    images = jax.random.normal(key, (16, size, size, inputs))
    layer = linen.Conv(outputs, (3, 3), precision=precision)
    gradient = jax.grad(lambda *given, apply=layer.apply: (apply(*given) ** 2).sum(), (0, 1))
    jax.block_until_ready(jax.jit(gradient)(layer.init(key, images), images))
