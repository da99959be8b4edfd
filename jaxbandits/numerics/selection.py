"""Reading, updating and choosing one arm among many, in forms that vectorise across runs."""

import math
from collections.abc import Callable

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


@jax.jit  # so that all policies share one trace
def argmax(scores: Array, stream: Stream) -> Array:
    """The arm with the largest score, uniformly among exact ties, or -1 if a score is NaN.

    The tied arms are packed into words, so that one random number serves them all.
    """
    scores = fence(scores)  # or else none might equal their maximum
    tied = scores == jnp.max(scores)
    if len(scores) <= 32:
        bits = _pack(tied)
        count = lax.population_count(bits)
        arm = _set_bit(bits, word(stream.integer(count)))
    else:
        words = _pack(jnp.pad(tied, (0, -len(tied) % 32)).reshape(-1, 32))
        counts = lax.population_count(words)
        count, rows = counts.sum(dtype=jnp.uint32), jnp.arange(len(words), dtype=jnp.uint32)

        def before(row: Array) -> Array:
            return counts.sum(where=rows < row, dtype=jnp.uint32)

        rank = word(stream.integer(count))
        row = _last_within(before, rank, len(words))
        arm = 32 * row + _set_bit(pick(words, row.astype(jnp.int32)), rank - before(row))
    return jnp.where(count > 0, arm.astype(jnp.int32), -1)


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


def _pack(flags: Array) -> Array:
    place = lax.broadcasted_iota(jnp.uint32, flags.shape, flags.ndim - 1)
    return jnp.sum(jnp.where(flags, 1 << place, 0), axis=-1, dtype=jnp.uint32)


def _set_bit(bits: Array, rank: Array) -> Array:
    """The position of the set bit that has `rank` set bits below it."""
    return _last_within(lambda place: lax.population_count(bits & ((1 << place) - 1)), rank, 32)


def _last_within(before: Callable[[Array], Array], rank: Array, size: int) -> Array:
    """The last of `size` positions with at most `rank` items before it, by bisection."""
    position = word(0)
    for power in reversed(range((size - 1).bit_length())):
        position = jnp.where(before(position + 2**power) <= rank, position + 2**power, position)
    return position
