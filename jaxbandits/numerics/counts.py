"""Binomial and hypergeometric draws that stay exact for every count that a float holds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from . import kl
from .samplers import first_accepted, log_factorial_excess

if TYPE_CHECKING:  # a stream's own methods draw from these
    from .streams import Stream


def binomial(trials: Array, p: Array, stream: Stream) -> Array:
    """How many of `trials` succeed. Counts are floats."""
    rare = jnp.minimum(p, 1 - p)
    count = _ratio_of_uniforms(
        lambda count: _log_binomial(count, trials, rare),
        mean=trials * rare,
        variance=trials * rare * (1 - rare),
        mode=jnp.floor((trials + 1) * rare).clip(max=trials),
        most=trials,
        stream=stream,
    )
    return jnp.where(p > 0.5, trials - count, count)


def hypergeometric(total: Array, marked: Array, taken: Array, stream: Stream) -> Array:
    """How many of the `marked` items are among those `taken` without replacement."""
    fewer, smaller = jnp.minimum(marked, total - marked), jnp.minimum(taken, total - taken)
    share, rate = smaller / jnp.maximum(total, 1), fewer / jnp.maximum(total, 1)
    count = _ratio_of_uniforms(
        lambda count: (
            _log_binomial(count, fewer, share)
            + _log_binomial(smaller - count, total - fewer, share)
        ),
        mean=fewer * share,
        variance=(total - smaller) * smaller * rate * (1 - rate) / jnp.maximum(total - 1, 1),
        mode=jnp.floor((smaller + 1) * (fewer + 1) / (total + 2)),
        most=jnp.minimum(fewer, smaller),
        stream=stream,
    )
    count = jnp.where(fewer < marked, smaller - count, count)
    return jnp.where(smaller < taken, marked - count, count)


def _log_binomial(count: Array, trials: Array, p: Array) -> Array:
    """The log mass, up to a constant, in a form that does not cancel."""
    rest, shortfall = trials - count, trials * p - count
    deviance = kl.poisson(count, trials * p) + kl.poisson(rest, trials * (1 - p), -shortfall)
    return -deviance - log_factorial_excess(count) - log_factorial_excess(rest)


def _ratio_of_uniforms(
    log_mass: Callable[[Array], Array],
    mean: Array,
    variance: Array,
    mode: Array,
    most: Array,
    stream: Stream,
) -> Array:
    """Stadlober's method (1990) for these two laws, on the counts from 0 to `most`."""
    width = 2 * jnp.sqrt(2 / math.e * (variance + 0.5)) + 3 - 2 * math.sqrt(3 / math.e)
    peak, whole = log_mass(mode), jnp.floor(mean)

    def attempt(stream: Stream) -> Array:
        u, v = ((bits.astype(float) + 0.5) * 2.0**-32 for bits in stream.bits())
        count = whole + jnp.floor((mean - whole) + 0.5 + width * (v - 0.5) / u)
        accepted = (count >= 0) & (count <= most) & (2 * jnp.log(u) <= log_mass(count) - peak)
        return jnp.where(variance == 0, mode, jnp.where(accepted, count, jnp.nan))

    return first_accepted(attempt, stream, 128)  # each fails at most 72%
