"""Reading, updating and choosing one arm among many, in forms that vectorise across runs."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from .backend import fence
from .streams import Stream, word

FEW_ARMS = 16


def one_hot(arm: Array, n_arms: int) -> Array:
    return jnp.arange(n_arms, dtype=jnp.int32) == arm


def only_at(arm: Array, value: Array | int, like: Array) -> Array:
    """Zeros like `like`, with `value` at `arm`. Adding it is faster than a scatter."""
    return jnp.where(one_hot(arm, len(like)), jnp.asarray(value, like.dtype), 0)


def pick(values: Array, arm: Array) -> Array:
    """`values[arm]`."""
    if len(values) > FEW_ARMS:
        return values.at[arm].get(mode="clip", wrap_negative_indices=False)
    return jnp.sum(jnp.where(one_hot(arm, len(values)), values, 0), dtype=values.dtype)


def first_largest(values: Array) -> Array:
    """`jnp.argmax`, for where a tie may fall either way."""
    arms = jnp.arange(len(values), dtype=jnp.int32)
    return jnp.where(values == values.max(), arms, len(values) - 1).min()


def largest_of_others(values: Array) -> Array:
    """For each arm, the largest value among the rest. An only arm gets -inf."""
    leads = one_hot(first_largest(values), len(values))
    return jnp.where(leads, jnp.where(leads, -jnp.inf, values).max(), values.max())


@jax.jit  # so that all policies share one trace
def argmax(scores: Array, stream: Stream) -> Array:
    """The arm with the largest score, uniformly among exact ties, or -1 if a score is NaN."""
    scores = fence(scores)  # or else none might equal their maximum
    tied = jnp.cumsum(scores == jnp.max(scores), dtype=jnp.int32)
    count = jnp.minimum(word(tied[-1]), len(scores))  # a known bound spares half of the products
    rank = lax.cond(count > 1, stream.integer, lambda _: jnp.int32(0), count)
    return jnp.where(tied[-1] > 0, jnp.sum(tied[:-1] <= rank, dtype=jnp.int32), -1)


def flip(chance: Array, stream: Stream) -> Array:
    """True with this chance."""
    return stream.uniform() < chance


def weighted(weights: Array, stream: Stream) -> Array:
    """An arm drawn in proportion to weights, of which the largest is 1."""
    # The leaders come last, so that unlikely arms lie where uniforms are finest.
    weights, (coin, ties) = fence(weights), stream.split()
    ends = jnp.cumsum(jnp.where(weights < 1, weights, 0))
    passed = jnp.sum(ends <= coin.uniform() * weights.sum(), dtype=jnp.int32)
    trailing = (passed < len(weights)) & (weights.max() == 1)  # NaN is left to argmax
    return jnp.where(trailing, passed, argmax(weights, ties))


def chance_of_largest(mass: Array, below: Array) -> Array:
    """Each arm's mass at a value, times the other arms' chances to lie below it. Arms lead."""
    others = (math.prod([*below[:arm], *below[arm + 1 :]]) for arm in range(len(mass)))
    return mass * jnp.stack([jnp.asarray(chance) for chance in others])
