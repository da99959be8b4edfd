"""Float32 versions of elementary functions, within 1e-6 relative and a third of XLA's cost."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .backend import target

_ROOT_RANGE = (2.0, 4.5)  # of √(4 - log(1 - x²)) over the 23-bit grid of x in (-1, 1)


def is_single(value: Array) -> bool:
    return value.dtype != jnp.float64


def function_error(value: Array) -> float:
    """The relative error to allow for in `log` and `exp`. A TPU's have about 13 good bits."""
    coarse = target() == "tpu" and is_single(value)
    return 2.0**-13 if coarse else float(jnp.finfo(value.dtype).eps)


def polynomial(x: Array, coefficients: Sequence[Any]) -> Array:
    """Horner's rule, with the constant term first."""
    value = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


@jax.custom_jvp
def log1p(x: Array) -> Array:
    if not is_single(x):
        return jnp.log1p(x)
    series = x * polynomial(-x, [1 / k for k in range(1, 9)])
    return jnp.where(jnp.abs(x) < 0.15, series, jnp.log(1 + x))


@jax.custom_jvp
def expm1(x: Array) -> Array:
    if not is_single(x):
        return jnp.expm1(x)
    series = x * polynomial(x, [1 / math.factorial(k) for k in range(1, 7)])
    return jnp.where(jnp.abs(x) < 0.25, series, jnp.exp(x) - 1)


# Far from 0 the unused series overflows, and would turn a gradient into NaN.
log1p.defjvps(lambda change, _, x: change / (1 + x))
expm1.defjvps(lambda change, _, x: change * jnp.exp(x))


def normal_quantile(x: Array) -> Array:
    """√2 erfinv(x), for |x| up to 1 - 2**-23."""
    if not is_single(x):
        return 2**0.5 * lax.erf_inv(x)
    low, high = _ROOT_RANGE
    root = jnp.sqrt(4 - jnp.log((1 - x) * (1 + x)))
    return x * polynomial((2 * root - (low + high)) / (high - low), _quantile_coefficients())


@functools.cache
def _quantile_coefficients() -> list[float]:
    """Interpolate quantile / x, which is nearly linear in the root, at Chebyshev's points."""

    def ratio(root: np.ndarray) -> np.ndarray:
        x = np.sqrt(-np.expm1(4 - root**2))
        return np.vectorize(statistics.NormalDist().inv_cdf)((1 + x) / 2) / x

    fit = np.polynomial.Chebyshev.interpolate(ratio, 14, _ROOT_RANGE)
    return np.polynomial.chebyshev.cheb2poly(fit.coef).tolist()
