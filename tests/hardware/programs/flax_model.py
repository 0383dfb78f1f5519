"""Correct: training in JAX, whose autotuner runs first and whose steps become graphs."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import jax.numpy as jnp
import optax
from flax import linen


class Model(linen.Module):
    @linen.compact
    def __call__(self, tokens, images):
        x = linen.Embed(501, 64)(tokens)
        x += linen.SelfAttention(4)(linen.LayerNorm()(x))
        return linen.Dense(501)(x) + linen.max_pool(linen.Conv(9, (3, 3))(images), (2, 2)).mean()


key, model, optimizer = jax.random.key(0), Model(), optax.adamw(1e-3)
tokens, images = jax.random.randint(key, (3, 37), 0, 501), jax.random.normal(key, (3, 33, 33, 3))


def loss(weights):
    logits = model.apply(weights, tokens, images)
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()


@jax.jit(donate_argnums=(0, 1))
def step(weights, state):
    value, gradients = jax.value_and_grad(loss)(weights)
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, value


weights = model.init(key, tokens, images)
state = optimizer.init(weights)
for _ in range(5):
    weights, state, value = step(weights, state)
x = jax.random.normal(key, (101, 101))
print(value, jnp.sort(x.ravel()).sum(), jnp.linalg.inv(x).sum(), jax.lax.top_k(x, 7)[0].sum())
print(jax.lax.scan(lambda carried, row: (jnp.tanh(carried @ x + row), carried), x[0], x)[1].sum())
