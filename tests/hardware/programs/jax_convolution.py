"""Correct: cuDNN's first choice of engine converts an output that is still unwritten."""

import os

os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
import jax
from flax import linen

key = jax.random.key(0)
images = jax.random.normal(key, (3, 33, 33, 3))
for precision in ("default", "highest"):
    layer = linen.Conv(9, (3, 3), precision=precision)
    gradient = jax.grad(lambda *given, apply=layer.apply: (apply(*given) ** 2).sum(), (0, 1))
    jax.block_until_ready(jax.jit(gradient)(layer.init(key, images), images))
