"""Log densities, in operations that fit one kernel.

They are made for differentiating by their parameters. At huge shapes their terms cancel, so that
the values, though not the slopes, are then coarse.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2


@jax.custom_jvp
def log_gamma_function(x: Array) -> Array:
    """log Γ(x), by Stirling's series at x + 4, stepped back down. The error is below 1e-7."""
    r = 1 / (x + 4)
    series = _LOG_ROOT_TAU - (x + 4) + r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    steps = (x * r) * ((x + 1) * r) * ((x + 2) * r) * ((x + 3) * r)
    return series - (x - 0.5) * jnp.log(r) - jnp.log(steps)


@log_gamma_function.defjvp
def _digamma(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), r = primals, 1 / (primals[0] + 4)
    series = -jnp.log(r) - r / 2 - r * r * (1 / 12 - r * r * (1 / 120 - r * r / 252))
    steps = (2 * x + 3) * (1 / (x * (x + 3)) + 1 / ((x + 1) * (x + 2)))
    return log_gamma_function(x), (series - steps) * tangents[0]


def log_beta_function(a: Array, b: Array) -> Array:
    return log_gamma_function(a) + log_gamma_function(b) - log_gamma_function(a + b)


def normal(x: Array, mean: Array, std: Array) -> Array:
    return -(((x - mean) / std) ** 2) / 2 - jnp.log(std) - _LOG_ROOT_TAU


def student(x: Array, df: Array, loc: Array, scale: Array) -> Array:
    kernel = -(df + 1) / 2 * jnp.log1p(((x - loc) / scale) ** 2 / df)
    return kernel - log_beta_function(df / 2, jnp.full_like(df, 0.5)) - jnp.log(scale * df**0.5)


def logit_of_beta(logit: Array, a: Array, b: Array) -> Array:
    """Of log(X / (1 - X)), for X ~ Beta(a, b)."""
    shared = jnp.log(1 + jnp.exp(-jnp.abs(logit)))
    below = jnp.where(logit < 0, logit, 0)  # whose slope at 0 matches that of abs
    return a * (below - shared) + b * (below - logit - shared) - log_beta_function(a, b)


def log_of_gamma(log: Array, shape: Array, rate: Array) -> Array:
    """Of log X, for X ~ Gamma(shape, rate)."""
    return shape * (log + jnp.log(rate)) - rate * jnp.exp(log) - log_gamma_function(shape)


def where_finite(density: Callable[..., Array], draws: Array, *parameters: Array) -> Array:
    """`density(draws, *parameters)`, but 0 with no slope at an infinite draw."""
    draws, *broadcast = jnp.broadcast_arrays(draws, *parameters)
    finite = ~jnp.isinf(draws)
    # Fenced, each arm's term of a gradient is computed before their sum, and so vectorises.
    safe = (jnp.where(finite, parameter, 1) for parameter in broadcast)
    return jnp.where(finite, density(jnp.where(finite, draws, 0), *safe), 0)
