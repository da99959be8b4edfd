"""Seeded random programs of a vector, a scalar, an index and a shared scalar."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SIZE = 5  # as many as the lanes, so that a mistaken axis raises no error

# Each takes two vectors, a scalar and an index, and gives a vector of moderate size.
STEPS = [
    lambda x, y, s, n: jnp.tanh(x * y + s),
    lambda x, y, s, n: x / (2 + y**2) - s,
    lambda x, y, s, n: jnp.where(x > s, y, s * s),
    lambda x, y, s, n: x - y.max() + jnp.minimum(y, s).sum() / SIZE,
    lambda x, y, s, n: jnp.full(SIZE, s * s + s),
    lambda x, y, s, n: x[n] * y,
    lambda x, y, s, n: x.at[n].add(s) + y[::-1],
    lambda x, y, s, n: jnp.concatenate([x[2:], y[:2]]),
    lambda x, y, s, n: jnp.outer(x, y).T.mean(axis=1),
    lambda x, y, s, n: jnp.cumsum(x) / SIZE + y[jnp.argmax(x + jnp.arange(SIZE) / 7)],
    lambda x, y, s, n: jax.nn.relu(x) + jnp.log1p(jnp.exp(y * s)),
    lambda x, y, s, n: lax.cond(n > 2, lambda: x * s, lambda: y + 1),
    lambda x, y, s, n: lax.fori_loop(0, 3, lambda i, z: jnp.sin(z + y * s), x),
    lambda x, y, s, n: jax.jit(lambda a: a * s + jnp.sqrt(1 + y * y))(x),
]


def generated(seed):
    """A function of one lane and a shared scalar, giving a value and all its gradients."""
    random = np.random.default_rng(seed)
    plan = [
        (random.integers(len(STEPS)), *random.integers(0, 2 + n, 2), random.integers(3))
        for n in range(8)
    ]

    def value(x, own, shared, n):
        vectors = [x, jnp.linspace(-1, 1, SIZE) * shared]
        for step, first, second, which in plan:
            scalar = (own, shared, vectors[first][0])[which]
            vectors.append(STEPS[step](vectors[first], vectors[second], scalar, n))
        return sum(jnp.sum(vector**2) for vector in vectors)

    return lambda lane, shared: jax.value_and_grad(value, (0, 1, 2))(*lane[:2], shared, lane[2])


def lanes(seed):
    random = np.random.default_rng([seed, 1])
    numbers = np.float32(random.normal(size=(SIZE + 1, SIZE)))
    return numbers[1:], numbers[0], random.integers(0, SIZE, SIZE, np.int32)
