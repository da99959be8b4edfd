"""The x at which x - E θ = odds × E (θ - x)⁺, for a normal or a Beta θ.

Both are found by Halley's method on the logarithm of that equation. For a Beta law the root is
sought as -log(1 - x), in which roots that would round to 1 stay apart.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .backend import KERNEL, target
from .beta import stirling_remainder
from .elementary import expm1, is_single, log1p, polynomial
from .shortcuts import memoised

_MOST_STEPS, _MOST_TERMS = 40, 4096


def normal_tail(z: Array) -> Array:
    return lax.erfc(z * 0.5**0.5) / 2


def normal_excess(z: Array) -> Array:
    """E (Z - z)⁺ for a standard normal Z."""
    return jnp.maximum(jnp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * normal_tail(z), 0)


def of_normal(odds: Array) -> Array:
    """For a standard normal θ."""
    level = _log_odds(odds)
    z = _normal_start(level)
    for _ in range(2 if is_single(z) else 3):
        excess, density = normal_excess(z), jnp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        hazard = normal_tail(z) / excess
        slope, bend = hazard + 1 / z, hazard**2 - density / excess - 1 / z**2
        z = z + _Local(level + jnp.log(excess / z), slope, bend).step
    return z


def rank_of_beta(a: Array, b: Array, odds: Array) -> Array:
    """-log(1 - x) for a Beta(a, b) θ.

    The kernel expands it to second order about the first seven bits of log odds, or fifteen in
    float64. Those seldom change, so in most rounds only the arm that was pulled is solved for.
    """
    level = _log_odds(odds)
    if target() != KERNEL:
        return _expansion(level, a, b)[0]
    kind, dropped = (jnp.int32, 2**17) if is_single(level) else (jnp.int64, 2**38)
    bits = lax.bitcast_convert_type(level, kind)
    about = lax.bitcast_convert_type((bits + dropped // 2) & -dropped, level.dtype)
    return polynomial(jnp.broadcast_to(level - about, a.shape), memoised(_expansion, about, a, b))


class _Local(NamedTuple):
    """A decreasing function at a point: its value, and its first two derivatives negated."""

    miss: Array
    slope: Array
    bend: Array

    @property
    def step(self) -> Array:
        newton = self.miss / self.slope
        return newton / jnp.clip(1 + newton * self.bend / (2 * self.slope), 0.5, 2)


def _log_odds(odds: Array) -> Array:
    """At odds this low the root is the mean, to rounding."""
    return jnp.log(jnp.maximum(lax.stop_gradient(odds), jnp.finfo(odds.dtype).eps))


def _normal_start(level: Array) -> Array:
    """Within about 10% of `of_normal`."""
    odds = jnp.exp(level)
    far = jnp.sqrt(jnp.maximum(2 * level - 3 * jnp.log(jnp.maximum(level, 1)) - 1.8, 0))
    return jnp.maximum(far, odds / (2.5 + 1.1 * odds) + 0.08 * jnp.clip(level, 0, 6))


@jax.jit  # so that every number of arms shares one trace
def _expansion(level: Array, a: Array, b: Array) -> tuple[Array, ...]:
    """The rank, and its next two Taylor coefficients in the level, which is log odds."""
    a, b = lax.stop_gradient((a, b))
    n = a + b
    by_n, by_a, by_b = 1 / n, 1 / a, 1 / b
    height = level + _remainder(n) - _remainder(a) - _remainder(b)
    at_mean = jnp.sqrt(a * by_n * b / (2 * math.pi))

    def local(u: Array) -> _Local:
        """Here u is the rank less the mean's, `excess` is n x - a, and `room` is n (1 - x)."""
        excess, room = -b * expm1(-u), b * jnp.exp(-u)
        beyond = _mean_excess(a, b, room * by_n, excess)
        by_beyond, by_excess = room / beyond, room / excess
        # x^a (1 - x)^b / B(a, b) is the tail × (excess + beyond). Its huge terms are left out.
        miss = a * log1p(excess * by_a) - b * u + height
        miss += jnp.log(at_mean * beyond / (excess * (excess + beyond)))
        growth = beyond * (excess + beyond) * n / ((a + excess) * room) - 1
        slope = by_beyond + by_excess
        return _Local(miss, slope, -slope - growth * by_beyond**2 - by_excess**2)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, u, *_ = state
        here = local(u)
        step = jnp.clip(here.step, -0.75 * u, u + 1 / jnp.maximum(b, 1))
        return count + 1, u + step, step, here.slope + here.bend * step, here.bend

    def is_moving(state: tuple[Array, ...]) -> Array:
        count, u, step, *_ = state
        return (count < _MOST_STEPS) & jnp.any(abs(step) > (4e-3 if is_single(u) else 1e-5) * u)

    z = _normal_start(level)
    start = z * jnp.sqrt(a * by_n * by_b) + z**2 * (0.14 * by_b + 0.22 * by_n)
    start = jnp.minimum(start, log1p(jnp.exp(level) * a * by_n))  # as (θ - x)⁺ ≤ (1 - x) θ
    first: tuple[Array, ...] = jnp.int32(0), start, start, start, start
    _, u, _, slope, bend = lax.while_loop(is_moving, advance, first)
    return log1p(a * by_b) + u, 1 / slope, -bend / slope / (2 * slope**2)


def _remainder(value: Array) -> Array:
    """log Γ less Stirling's formula, which below 1 is stepped down from the value + 1."""
    small = value < 1
    inverse = 1 / jnp.where(small, value + 1, value)
    step = (value + 0.5) * -jnp.log(value * inverse) - 1
    return stirling_remainder(inverse) + jnp.where(small, step, 0)


def _mean_excess(a: Array, b: Array, y: Array, excess: Array) -> Array:
    """(a + b) E[θ - x | θ > x] at x = 1 - y, from the tail's continued fraction by Steed's method.

    With its first terms taken out, nothing in it cancels.
    """
    n, tolerance = a + b, 1e-5 if is_single(y) else 1e-13

    def term(m: Array, before: Array) -> tuple[Array, Array, Array]:
        after = 1 / (b + (2 * m + 1))
        shared = m * ((a - m) * y * before)
        numerator = shared * ((b + (m - 1)) * before) * ((n + (m - 1)) * y)
        return numerator, m + shared + (b + m) * after * (excess + 1 + m * (2 - y)), after

    def add(state: tuple[Array, ...]) -> tuple[Array, ...]:
        m, total, change, last, before = state
        numerator, denominator, after = term(m, before)
        inverse = 1 / (denominator + numerator * last)
        change *= -numerator * last * inverse
        return m + 1, total + change, change, inverse, after

    def is_moving(state: tuple[Array, ...]) -> Array:
        m, total, change, *_ = state
        return (m < _MOST_TERMS) & jnp.any(abs(change) > tolerance * total)

    one, before = jnp.ones((), y.dtype), 1 / (b + 1)
    numerator, denominator, after = term(one, before)
    change = numerator / denominator
    first: tuple[Array, ...] = 2 * one, n * y * before + change, change, 1 / denominator, after
    return lax.while_loop(is_moving, add, first)[1]
