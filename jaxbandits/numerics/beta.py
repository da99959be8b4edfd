"""Upper quantiles of the Beta law, at a cost and an accuracy that are free of its parameters.

The root is sought in r = -log(1 - x), where the log of the tail is concave and nearly linear, and
where quantiles that would round to 1 stay apart.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import kl
from .backend import fence

_BINET = (1 / 12, 1 / 30, 53 / 210, 195 / 371, 22999 / 22737)  # Stieltjes' continued fraction


def upper_rank(a: Array, b: Array, tail: Array) -> Array:
    """The r of the x with P(Beta(a, b) > x) = tail, for a, b ≥ 1 and tail ≤ 1 / (a + b - 1).

    That holds for every posterior that at most 1/tail - 1 rewards make of a uniform prior. So many
    rewards mean a far tail, where a few terms of a continued fraction suffice.
    """
    terms, steps, shifts = (24, 3, 12) if a.dtype == jnp.float64 else (5, 2, 1)
    n, level = a + b, -jnp.log(tail)
    of_n, of_a, of_b = (_stirling_remainder(value, shifts) for value in (n, a, b))
    log_peak = fence(jnp.log(a * b / (2 * np.pi * n)) / 2 + of_n - of_a - of_b)

    def halley(_: Array, r: Array) -> Array:
        x, y = fence(-jnp.expm1(-r)), fence(jnp.exp(-r))
        excess = b * x - a * y
        # log(x^a y^b / B(a, b)), without the huge terms that cancel in it
        log_kernel = log_peak - kl.poisson(a, n * x, excess) - kl.poisson(b, n * y, -excess)
        fraction = _continued_fraction(a, b, y, excess, terms)
        miss = fence(fence(log_kernel) - jnp.log(fraction) + level)
        bend = 1 - (excess + y) / fraction
        return r + miss * x / (fraction * jnp.maximum(1 + miss * bend / 2, 0.5))

    z = jnp.sqrt(jnp.maximum(2 * level - jnp.log(4 * np.pi * level), 0))  # a normal's quantile
    start = jnp.log1p(a / b) + z * jnp.sqrt(a / (b * n)) + z**2 / (2.5 * b)
    return lax.fori_loop(0, steps, halley, start)


def _continued_fraction(a: Array, b: Array, y: Array, excess: Array, terms: int) -> Array:
    """x^a y^b / B(a, b) over the tail beyond x = 1 - y, where `excess` is bx - ay."""

    def prepend(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        m, rest = carry
        shrink = y / (b + 2 * m - 1)
        shared = m * (a - m) * shrink
        denominator = m + shared + (b + m) * (excess + 1 + m * (2 - y)) / (b + 2 * m + 1)
        return m - 1, shared * (b + m - 1) * shrink * (a + b + m - 1) / (denominator + rest)

    _, rest = lax.fori_loop(0, terms, prepend, (jnp.asarray(terms, a.dtype), jnp.zeros_like(y)))
    return b * (excess + 1) / (b + 1) + rest


def _stirling_remainder(value: Array, shifts: int) -> Array:
    """log Γ(value) less Stirling's formula. The fraction converges faster at value + shifts."""
    fraction = jnp.zeros_like(value)
    for coefficient in reversed(_BINET):
        fraction = coefficient / (value + shifts + fraction)
    gains = ((value + k + 0.5) * jnp.log1p(1 / (value + k)) - 1 for k in range(shifts))
    return fence(sum(gains, fraction))
