"""Exact samplers, written to vectorise."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array, lax

from . import kl
from .backend import on_accelerator
from .elementary import normal_quantile, polynomial

if TYPE_CHECKING:  # a stream's own methods draw from these
    from .streams import Stream


def coin(p: Array, stream: Stream) -> Array:
    """1.0 with probability `p`, else 0.0."""
    return (stream.uniform() < p).astype(float)


def rounded(p: Array, stream: Stream) -> Array:
    """`coin`, for a `p` that is most often 0 or 1 already."""
    return lax.cond((p == 0) | (p == 1), lambda: p.astype(float), lambda: coin(p, stream))


def outcome(ends: Array, row: Array, stream: Stream) -> Array:
    """A column, by bisection in one row of a table of cumulative probabilities."""
    uniform, column, columns = stream.uniform(), jnp.int32(0), ends.shape[-1]
    for power in reversed(range((columns - 1).bit_length())):
        beyond = jnp.minimum(column + 2**power, columns)
        column = jnp.where(ends[row, beyond - 1] <= uniform, beyond, column)
    return column


def first_accepted(attempt: Callable[[Stream], Array], stream: Stream, attempts: int) -> Array:
    """Each entry's first attempt that is not NaN. `attempts` must make failure negligible."""
    if attempts > stream.span:
        raise ValueError("this stream has been split too often to sample from")

    def retry(index: Array, draws: Array) -> Array:
        return jnp.where(jnp.isnan(draws), attempt(stream.skip(index)), draws)

    attempt = jax.jit(attempt)  # traced once, however often it is called
    # Skipping nothing gives the stream the types that it has in `retry`, so they share the trace.
    pending = jnp.full_like(jax.eval_shape(attempt, stream.skip(0)), jnp.nan)
    return lax.while_loop(
        lambda loop: (loop[0] < attempts) & jnp.isnan(loop[1]).any(),
        lambda loop: (loop[0] + 1, retry(*loop)),
        (jnp.int32(0), pending),
    )[1]


def _cubic(y: Array) -> Array:
    return y * polynomial(-y, [1, 1 / 2, 1 / 3])


def log_remainder(y: Array) -> Array:
    """log(1 + y) less its first three terms, which cancel when a gamma's shape is large."""
    series = -(y**4) * polynomial(-y, [1 / 4, 1 / 5, 1 / 6, 1 / 7])
    return jnp.where(jnp.abs(y) < 0.05, series, jnp.log(1 + y) - _cubic(y))


def gamma_parts(shape: Array, stream: Stream) -> tuple[Array, Array]:
    """(scale, exponent) with scale * exp(exponent) ~ Gamma(shape), by Marsaglia and Tsang (2000).

    The parts keep tiny shapes from underflowing and huge ones from losing their spread.
    """
    small = shape < 1
    scale = jnp.where(small, shape + 1, shape) - 1 / 3
    width, boost = lax.rsqrt(9 * scale), jnp.where(small, 1 / shape, 0)

    def attempt(stream: Stream) -> Array:
        first, second = stream.bits()
        y = width * normal_quantile(((first >> 9).astype(float) + 0.5) * 2.0**-22 - 1)
        cubic, remainder = _cubic(y), log_remainder(y)
        # Once accepted, the slack is the log of a fresh uniform, which small shapes need.
        slack = jnp.log(((second >> 1).astype(float) + 0.5) * 2.0**-31) - 3 * scale * remainder
        return jnp.where(slack < 0, 3 * (cubic + remainder) + boost * slack, jnp.nan)

    return scale, first_accepted(attempt, stream, 14)  # each fails at most 1 time in 20


def log_of_gamma(shape: Array, stream: Stream) -> Array:
    """log X for X ~ Gamma(shape)."""
    scale, exponent = gamma_parts(shape, stream)
    return jnp.log(scale) + exponent


def logit_of_beta(a: Array, b: Array, stream: Stream) -> Array:
    """log(X / (1 - X)) for X ~ Beta(a, b)."""
    first, second = stream.split()
    (scale_a, exponent_a), (scale_b, exponent_b) = gamma_parts(a, first), gamma_parts(b, second)
    return jnp.log(scale_a / scale_b) + (exponent_a - exponent_b)


def log_factorial_excess(count: Array) -> Array:
    """log(count!) - count log(count) + count, by Stirling's series past the first counts."""
    n = jnp.maximum(count, 1)
    stirling = jnp.log(2 * jnp.pi * n) / 2 + (1 / 12 - (1 / 360 - 1 / (1260 * n**2)) / n**2) / n
    small = jnp.where(count == 2, 1.3068528194400546, count)  # 0, 1 and 2 - log 2
    return jnp.where(count < 3, small, stirling)


def poisson(mean: Array, stream: Stream) -> Array:
    def small() -> Array:
        return _poisson_by_inversion(jnp.minimum(mean, 10), stream.uniform())

    def large() -> Array:
        return _poisson_by_rejection(jnp.maximum(mean, 10), stream)

    if jnp.ndim(mean):
        return jnp.where(mean < 10, small(), large())
    return lax.cond(mean < 10, small, large)


def _poisson_by_inversion(mean: Array, uniform: Array) -> Array:
    """Count the k with P(X ≥ k) > uniform. Summing from the far tail keeps rare counts right."""
    last = 50  # P(X > 50) < 2**-64 for a mean up to 10
    counts = jnp.arange(1, last + 1).astype(float)
    log_factorials, log_mean = jnp.cumsum(jnp.log(counts)), jnp.log(mean)

    def add(step: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        k = last - 1 - step
        tail = sums[0] + jnp.exp(counts[k] * log_mean - mean - log_factorials[k])
        return tail, sums[1] + (uniform < tail).astype(float)

    zero = jnp.zeros_like(mean * uniform)
    return lax.fori_loop(0, last, add, (zero, zero), unroll=on_accelerator())[1]


def _poisson_by_rejection(mean: Array, stream: Stream) -> Array:
    """Hörmann's transformed rejection (1993), for means from 10."""
    b = 0.931 + 2.53 * jnp.sqrt(mean)
    a, hat, whole = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), jnp.floor(mean)

    def attempt(stream: Stream) -> Array:
        u, v = ((bits.astype(float) + 0.5) * 2.0**-32 for bits in stream.bits())
        edge = jnp.minimum(u, 1 - u)
        count = whole + jnp.floor((2 * a / edge + b) * (u - 0.5) + (mean - whole) + 0.43)
        log_mass = -kl.poisson(count, mean) - log_factorial_excess(count)
        accepted = (count >= 0) & (jnp.log(v * hat / (a / edge**2 + b)) <= log_mass)
        return jnp.where(accepted, count, jnp.nan)

    return first_accepted(attempt, stream, 30)  # each fails at most 1 time in 4
