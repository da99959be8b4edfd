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

_Accepts = Callable[[Array, Array], Array]
"""Given a count and a uniform u, whether u² is at most the count's mass over the mode's."""


def binomial(trials: Array, p: Array, stream: Stream) -> Array:
    """How many of `trials` succeed. Counts are floats."""
    rare = jnp.minimum(p, 1 - p)
    mode = jnp.floor((trials + 1) * rare).clip(max=trials)
    count = _ratio_of_uniforms(
        _by_log_mass(lambda count: _log_binomial(count, trials, rare), mode),
        mean=trials * rare,
        variance=trials * rare * (1 - rare),
        mode=mode,
        most=trials,
        stream=stream,
    )
    return jnp.where(p > 0.5, trials - count, count)


def one_trial(p: Array, stream: Stream) -> Array:
    """The draw that `binomial` makes for one trial, without its logarithms."""
    rare = jnp.minimum(p, 1 - p)
    count = _ratio_of_uniforms(
        lambda count, u: (count == 0) | (u**2 * (1 - rare) <= rare),
        mean=rare,
        variance=rare * (1 - rare),
        mode=jnp.zeros_like(rare),
        most=jnp.ones_like(rare),
        stream=stream,
    )
    return jnp.where(p > 0.5, 1 - count, count)


def hypergeometric(total: Array, marked: Array, taken: Array, stream: Stream) -> Array:
    """How many of the `marked` items are among those `taken` without replacement."""
    fewer, smaller = jnp.minimum(marked, total - marked), jnp.minimum(taken, total - taken)
    share, rate = smaller / jnp.maximum(total, 1), fewer / jnp.maximum(total, 1)
    mode = jnp.floor((smaller + 1) * (fewer + 1) / (total + 2))

    def log_mass(count: Array) -> Array:
        rest = _log_binomial(smaller - count, total - fewer, share)
        return _log_binomial(count, fewer, share) + rest

    count = _ratio_of_uniforms(
        _by_log_mass(log_mass, mode),
        mean=fewer * share,
        variance=(total - smaller) * smaller * rate * (1 - rate) / jnp.maximum(total - 1, 1),
        mode=mode,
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


def _by_log_mass(log_mass: Callable[[Array], Array], mode: Array) -> _Accepts:
    peak = log_mass(mode)
    return lambda count, u: 2 * jnp.log(u) <= log_mass(count) - peak


def _ratio_of_uniforms(
    accepts: _Accepts,
    mean: Array,
    variance: Array,
    mode: Array,
    most: Array,
    stream: Stream,
) -> Array:
    """Stadlober's method (1990) for these two laws, on the counts from 0 to `most`."""
    width = 2 * jnp.sqrt(2 / math.e * (variance + 0.5)) + 3 - 2 * math.sqrt(3 / math.e)
    whole = jnp.floor(mean)

    def attempt(stream: Stream) -> Array:
        u, v = ((bits.astype(float) + 0.5) * 2.0**-32 for bits in stream.bits())
        count = whole + jnp.floor((mean - whole) + 0.5 + width * (v - 0.5) / u)
        accepted = (count >= 0) & (count <= most) & accepts(count, u)
        return jnp.where(variance == 0, mode, jnp.where(accepted, count, jnp.nan))

    return first_accepted(attempt, stream, 128)  # each fails at most 72%
