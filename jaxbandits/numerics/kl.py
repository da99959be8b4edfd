"""KL divergences of one-parameter families by their means, and their inverses."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from .elementary import expm1, is_single, log1p, polynomial

Divergence = Callable[[Array, Array], Array]


def poisson(mean: Array, other: Array, difference: Array | None = None) -> Array:
    """mean log(mean/other) + other - mean. Pass `difference`, other - mean, if it is more exact."""
    difference = other - mean if difference is None else difference
    empty, infinite = mean == 0, other == 0
    mean, other = jnp.where(empty, 1, mean), jnp.where(infinite, 1, other)
    # Near equality the two terms cancel, so expand log(other/mean) = 2 artanh(s) instead.
    s = difference / (mean + other)
    series = polynomial(s**2, [1 / (2 * k + 3) for k in range(4 if is_single(s) else 10)])
    near = s * difference - 2 * mean * s**3 * series
    value = jnp.where(jnp.abs(s) < 0.15, near, difference - mean * jnp.log(other / mean))
    return jnp.where(empty, difference, jnp.where(infinite, jnp.inf, value))


def bernoulli(mean: Array, other: Array) -> Array:
    return poisson(mean, other) + poisson(1 - mean, 1 - other, mean - other)


def exponential(mean: Array, other: Array) -> Array:
    return poisson(other, mean) / other


def _inverts(divergence: Divergence, direction: int = 1) -> Callable[[Divergence], Divergence]:
    """Differentiate a root of divergence(mean, root) = level implicitly."""

    def decorate(solve: Divergence) -> Divergence:
        def jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
            root = inverse(*primals)
            mean = jnp.broadcast_to(primals[0], root.shape)
            by_mean, by_root = jax.grad(lambda *x: divergence(*x).sum(), (0, 1))(mean, root)
            moves = (direction * by_root > 0) & jnp.isfinite(divergence(mean, root))
            slope = jnp.where(moves, 1 / jnp.where(moves, by_root, 1), 0)
            drift = jnp.where(moves, -by_mean * slope, (root == mean).astype(root.dtype))
            return root, drift * tangents[0] + slope * tangents[1]

        inverse = jax.custom_jvp(solve)
        inverse.defjvp(jvp)
        return inverse

    return decorate


def _halley(expand: Callable[[Array], tuple[Array, Array, Array]], root: Array) -> Array:
    """Polish a positive root, given a function's value, slope and value × curvature.

    Each caller's function is convex and nearly linear, and its start is within 40%, so a fixed
    number of cubically convergent steps reaches rounding error.
    """
    for _ in range(2 if is_single(root) else 3):
        value, slope, bend = expand(root)
        step = 2 * value * slope / (2 * slope**2 - bend)
        root = jnp.where(jnp.abs(step) < root, root - step, root)
    return root


def _log_growth(mean: Array, gain: Array) -> Array:
    """mean log(1 + gain/mean), which is 0 at mean 0."""
    return mean * log1p(gain / jnp.maximum(mean, 1e-30))


@jax.custom_jvp
def bernoulli_exponent(mean: Array, odds: Array, height: Array) -> Array:
    """The u = log((1 - mean) / (1 - q)) at which kl(mean, q) / (1 - mean) = height."""

    def expand(u: Array) -> tuple[Array, Array, Array]:
        share = -expm1(-u)  # of the way from the mean to 1
        value = u - _log_growth(odds, share) - height
        # Scaling the function by q leaves the step as it is, and spares a division.
        return value * (mean + (1 - mean) * share), share, value * mean * (1 - share)

    return _halley(expand, height + jnp.sqrt(2 * height * mean))


@bernoulli_exponent.defjvp
def _exponent_slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    (mean, odds, _), u = primals, bernoulli_exponent(*primals)
    share = jnp.where(u > 0, -expm1(-u), 1)
    by_odds = log1p(share / jnp.maximum(odds, 1e-30)) - share / (odds + share)
    by_height = jnp.where(u > 0, mean / share + (1 - mean), 0)
    return u, by_height * (by_odds * tangents[1] + tangents[2])


@_inverts(bernoulli)
def bernoulli_upper(mean: Array, level: Array) -> Array:
    """The largest q with kl(mean, q) ≤ level."""
    room = jnp.maximum(1 - mean, 1e-30)
    u = bernoulli_exponent(mean, mean / room, level / room)
    return jnp.minimum(mean - room * expm1(-u), 1)


@_inverts(bernoulli, -1)
def bernoulli_lower(mean: Array, level: Array) -> Array:
    mirrored, room = jnp.maximum(1 - mean, 0), jnp.maximum(mean, 1e-30)
    u = bernoulli_exponent(mirrored, mirrored / room, level / room)
    return jnp.where(level == jnp.inf, 0, mean * jnp.exp(-u))


@_inverts(poisson)
def poisson_upper(mean: Array, level: Array) -> Array:
    def expand(gain: Array) -> tuple[Array, Array, Array]:
        value, inverse = gain - _log_growth(mean, gain) - level, 1 / (mean + gain)
        return value, gain * inverse, value * (mean * inverse * inverse)

    return mean + _halley(expand, level + jnp.sqrt(2 * level * mean))


@_inverts(exponential)
def exponential_upper(mean: Array, level: Array) -> Array:
    """Solved in u = log(q / mean)."""

    def expand(u: Array) -> tuple[Array, Array, Array]:
        slope = -expm1(-u)
        value = u - slope - level
        return value, slope, value * (1 - slope)

    return mean * jnp.exp(_halley(expand, level + jnp.sqrt(2 * level)))


@_inverts(poisson, -1)
def poisson_lower(mean: Array, level: Array) -> Array:
    """Each of these two divergences is the other with its arguments swapped and scaled."""
    return mean / exponential_upper(jnp.ones(()), level / jnp.maximum(mean, 1e-30))


def exponential_lower(mean: Array, level: Array) -> Array:
    return mean / poisson_upper(jnp.ones_like(level), level)
