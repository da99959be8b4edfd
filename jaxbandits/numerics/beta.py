"""Upper quantiles of the Beta law, at a cost and an accuracy that are free of its parameters.

The root is sought in r = -log(1 - x), where the log of the tail is concave and nearly linear, and
where quantiles that would round to 1 stay apart. Divisions are the main cost, so few are used.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .backend import barrier
from .elementary import expm1, is_single, log1p, polynomial

_BINET = (1 / 12, 1 / 30, 53 / 210, 195 / 371, 22999 / 22737)  # Stieltjes' continued fraction
_SHIFTS = 12


def upper_rank(a: Array, b: Array, tail: Array) -> Array:
    """The r of the x with P(Beta(a, b) > x) = tail, for a, b ≥ 1 and tail ≤ 1 / (a + b - 1).

    That holds for every posterior that at most 1/tail - 1 rewards make of a uniform prior. So many
    rewards mean a far tail, where a few terms of a continued fraction suffice.
    """
    n, level = a + b, -jnp.log(tail)
    by_n, by_a, by_b = 1 / n, 1 / a, 1 / b
    of_n, of_a, of_b = map(stirling_remainder, (by_n, by_a, by_b))
    height = level + of_n - of_a - of_b

    def halley(u: Array, terms: int) -> Array:
        """Here u is r less its value at the mean, and `excess` is nx - a."""
        excess = -b * expm1(-u)
        x, y = (a + excess) * by_n, (b - excess) * by_n
        fraction = _continued_fraction(a, b, y, excess, terms)
        slope = 1 / fraction
        # log(x^a y^b / B(a, b) / fraction / tail), without the huge terms that cancel in it
        miss = a * log1p(excess * by_a) - b * u + height
        miss += jnp.log(a * by_n * b * slope**2 / (2 * np.pi)) / 2
        bend = 1 - (excess + y) * slope
        return barrier(u + miss * x * slope / jnp.maximum(1 + miss * bend / 2, 0.5))

    z = jnp.sqrt(jnp.maximum(2 * level - jnp.log(4 * np.pi * level), 0))  # a normal's quantile
    start = lax.stop_gradient(z * jnp.sqrt(a * by_n * by_b) + z**2 * by_b / 2.5)
    return log1p(a * by_b) + functools.reduce(halley, (1, 5) if is_single(a) else (2, 8, 24), start)


def _continued_fraction(a: Array, b: Array, y: Array, excess: Array, terms: int) -> Array:
    """x^a y^b / B(a, b) over the tail beyond x = 1 - y."""
    scale = 1 / (jnp.abs(excess) + 1)  # keeps the products in range
    above: Array | int = 0
    below: Array | int = 1
    after = 1 / (b + (2 * terms + 1))
    for m in range(terms, 0, -1):
        before = 1 / (b + (2 * m - 1))
        shared = m * (a - m) * y * before
        numerator = shared * ((b + (m - 1)) * before) * (a + b + (m - 1)) * y
        denominator = m + shared + (b + m) * after * (excess + 1 + m * (2 - y))
        above, below = numerator * scale * below, (denominator * below + above) * scale
        after = before
    return b * after * (excess + 1) + above / below


def stirling_remainder(inverse: Array) -> Array:
    """log Γ(v) less Stirling's formula, from 1 / v."""
    if is_single(inverse):
        return inverse * polynomial(inverse, _remainder_coefficients())
    value, fraction = 1 / inverse, jnp.zeros_like(inverse)
    for coefficient in reversed(_BINET):  # it converges faster at a larger value
        fraction = coefficient / (value + _SHIFTS + fraction)
    return sum(
        ((value + k + 0.5) * jnp.log1p(1 / (value + k)) - 1 for k in range(_SHIFTS)), fraction
    )


@functools.cache
def _remainder_coefficients() -> list[float]:
    def scaled(inverse: np.ndarray) -> np.ndarray:
        v = 1 / inverse
        return v * (
            np.vectorize(math.lgamma)(v) - (v - 0.5) * np.log(v) + v - np.log(2 * np.pi) / 2
        )

    fit = np.polynomial.Chebyshev.interpolate(scaled, 6, (0, 1))
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))
