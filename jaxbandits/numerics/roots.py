"""Inverting any divergence, with no knowledge of its means' sign, scale or range."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from .elementary import is_single

Pair = tuple[Array, Array]


def farthest_within(
    divergence: Callable[[Array, Array], Array], mean: Array, level: Array, direction: int
) -> Array:
    """The last point from `mean`, upward (1) or downward (-1), with a divergence up to `level`.

    A divergence that is NaN or below 0 marks the end of the range. The result is NaN if that of
    `mean` from itself is.
    """
    mean, level = jnp.broadcast_arrays(jnp.asarray(mean, float), jnp.asarray(level, float))
    mean, level, _ = jnp.broadcast_arrays(mean, level, divergence(mean, mean))
    floats = jnp.finfo(mean.dtype)

    def solve(excess: Callable[[Array], Array], mean: Array) -> Array:
        def within(other: Array) -> Array:
            value = divergence(mean, other)
            return (value <= level) & (value > -16 * floats.eps) & jnp.isfinite(other)

        def double(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            inner, step, going = state
            going &= within(mean + step)
            return jnp.where(going, mean + step, inner), jnp.where(going, 2 * step, step), going

        def halve(_: Array, ends: Pair) -> Pair:
            middle = _midway(*ends)
            inside = within(middle)
            return jnp.where(inside, middle, ends[0]), jnp.where(inside, ends[1], middle)

        # Doubling a sixteenth lands exactly on 0, so it never jumps over a pole there.
        first = direction * jnp.where(jnp.abs(mean) > 1e-30, jnp.abs(mean), 1) / 16
        start = mean, first, jnp.ones_like(mean, bool)
        inner, step, _ = lax.while_loop(lambda state: state[2].any(), double, start)
        root = lax.fori_loop(0, floats.bits, halve, (inner, mean + step))[0]
        return jnp.where(jnp.isnan(excess(mean)), jnp.nan, root)

    def divide(linear: Callable[[Array], Array], change: Array) -> Array:
        slope = linear(jnp.ones_like(change))
        moves = direction * slope > 0
        return change * jnp.where(moves, 1 / jnp.where(moves, slope, 1), 0)

    root = lax.custom_root(lambda other: divergence(mean, other) - level, mean, solve, divide)
    return jnp.where(level == 0, mean, root)


def _midway(a: Array, b: Array) -> Array:
    """The float with as many floats between it and `a` as between it and `b`."""
    kind = jnp.int32 if is_single(a) else jnp.int64

    def ordered(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ jnp.iinfo(kind).max, bits)

    i, j = (ordered(lax.bitcast_convert_type(end, kind)) for end in (a, b))
    return lax.bitcast_convert_type(ordered((i & j) + ((i ^ j) >> 1)), a.dtype)
