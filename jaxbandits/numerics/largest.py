"""The chance that each of several independent draws is the largest: ∫ f_a Π_(b≠a) F_b.

One pass from left to right serves all the integrals. Each step is as short as the narrowest law
there needs, so nothing is sorted, and the memory is a few numbers for each law. Positions are
measured from the leading law's centre, which keeps laws a billion rewards narrow apart in float32.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .derivatives import by_forward_mode
from .elementary import is_single, log1p, polynomial
from .selection import pick

_WIDTHS, _FOLDS = 6, 18  # a normal and an exponential tail beyond these hold about 1e-8

# Gauss's rule on [0, 1], and the weights that integrate from 0 up to each of its nodes.
_NODES = 0.5 + math.sqrt(0.15) * np.array([-1, 0, 1])
_WEIGHTS = [5 / 18, 8 / 18, 5 / 18]
_PARTIAL = (
    np.vander(_NODES, 4, True)[:, 1:] / [1, 2, 3] @ np.linalg.inv(np.vander(_NODES, 3, True))
).tolist()


class UnimodalDensities(NamedTuple):
    """K laws with one peak each. A law bends most within a few `width` of its `centre`."""

    centre: Array
    centre_from: Callable[[Array], Array]  # each centre less that of one law, with no cancellation
    width: Array
    below: Array  # how far the law reaches on each side
    above: Array
    log_height: Callable[[Array], Array]  # the log density at a shift, less that at the centre


def normal(mean: Array, std: Array) -> UnimodalDensities:
    reach = _WIDTHS * std
    return UnimodalDensities(
        mean, lambda k: mean - pick(mean, k), std, reach, reach, lambda d: -((d / std) ** 2) / 2
    )


def student(mean: Array, scale: Array, df: Array) -> UnimodalDensities:
    reach = scale * jnp.sqrt(df * jnp.expm1(2 * _FOLDS / df))

    def log_height(shift: Array) -> Array:
        return -(df + 1) / 2 * log1p((shift / scale) ** 2 / df)

    return UnimodalDensities(mean, lambda k: mean - pick(mean, k), scale, reach, reach, log_height)


def log_of_gamma(shape: Array, rate: Array) -> UnimodalDensities:
    top = jnp.maximum(shape, 1)
    width = lax.rsqrt(top)
    return UnimodalDensities(
        *_log_ratios(top, rate),
        width,
        _WIDTHS * width + _FOLDS / shape,
        _WIDTHS * width,
        lambda shift: (shape - top) * shift - top * _exp_remainder(shift),
    )


def logit_of_beta(a: Array, b: Array) -> UnimodalDensities:
    top, bottom = jnp.maximum(a, 1), jnp.maximum(b, 1)
    p, q, width = top / (top + bottom), bottom / (top + bottom), jnp.sqrt(1 / top + 1 / bottom)

    def log_height(shift: Array) -> Array:
        up, down = q * shift, -p * shift
        bend = log1p(p * _exp_remainder(up) + q * _exp_remainder(down))
        far = jnp.where(shift > 0, up + jnp.log(p), down + jnp.log(q))
        bend = jnp.where(jnp.maximum(up, down) < 60, bend, far)
        return (a - top) * up + (b - bottom) * down - (a + b) * bend

    below, above = (_WIDTHS * width + _FOLDS / shape for shape in (a, b))
    return UnimodalDensities(*_log_ratios(top, bottom), width, below, above, log_height)


def negated(laws: UnimodalDensities) -> UnimodalDensities:
    centre, centre_from, width, below, above, log_height = laws
    return UnimodalDensities(
        -centre, lambda k: -centre_from(k), width, above, below, lambda d: log_height(-d)
    )


def _exp_remainder(x: Array) -> Array:
    """exp(x) - 1 - x, which stops growing before it would overflow."""
    x, near = jnp.minimum(x, 60), jnp.clip(x, -0.25, 0.25)
    series = near * near * polynomial(near, [1 / math.factorial(k) for k in range(2, 8)])
    return jnp.where(x == near, series, jnp.exp(x) - 1 - x)


def _log_ratios(top: Array, bottom: Array) -> tuple[Array, Callable[[Array], Array]]:
    centre = jnp.log(top) - jnp.log(bottom)

    def centre_from(k: Array) -> Array:
        (a, b), (c, d) = (top, bottom), (pick(top, k), pick(bottom, k))
        a1, b1, c1, d1 = map(_leading_bits, (a, b, c, d))  # whose products are exact
        rest = a1 * (d - d1) + (a - a1) * d - b1 * (c - c1) - (b - b1) * c
        coarse = centre - pick(centre, k)
        near = jnp.abs(coarse) < 1
        ratio = jnp.where(near, (a1 * d1 - b1 * c1) + rest, 0) / jnp.where(near, b * c, 1)
        return jnp.where(near, jnp.log1p(ratio), coarse)

    return centre, centre_from


def _leading_bits(x: Array) -> Array:
    kind, dropped = (jnp.int32, 12) if is_single(x) else (jnp.int64, 27)
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), kind)
    return lax.bitcast_convert_type(bits >> dropped << dropped, x.dtype)


def chances(laws: Callable[..., UnimodalDensities], *parameters: Array) -> Array:
    """Each law's chance of the largest draw, where `laws` takes these parameters, each [K]."""
    return by_forward_mode(lambda each: among(laws(*each), True))(parameters)


def among(laws: UnimodalDensities, marked: Array | bool) -> Array:
    """Each law's chance of the largest draw of those marked. It has no derivative."""
    count = len(laws.centre)
    lows = jnp.where(marked, laws.centre - laws.below, -jnp.inf)
    leader = jnp.max(jnp.where(lows == lows.max(), jnp.arange(count, dtype=jnp.int32), 0))
    centre = laws.centre_from(leader)
    low, high, width = lax.stop_gradient((centre - laws.below, centre + laws.above, laws.width))
    rivals = marked & ~(high < jnp.where(marked, low, -jnp.inf).max())
    pace = 1 / (1 + math.log(count))  # the largest of many draws is narrower than each

    def wanted(x: Array) -> Array:
        return rivals & (x < high)

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """`mass` is each law's up to x, and `best` the chances given that no draw is beyond x."""
        x, mass, best = state
        allowed = jnp.maximum(pace * (width + jnp.abs(x - centre) / 4), 0.9 * (low - x))
        step = jnp.min(jnp.where(wanted(x), lax.stop_gradient(allowed), jnp.inf))
        step = jnp.maximum(step, jnp.abs(x) * 2.0**-20)
        shifts = (x - centre + node * step for node in _NODES.tolist())
        heights = [jnp.where(rivals, step / width * jnp.exp(laws.log_height(d)), 0) for d in shifts]

        def mass_by(weights: list[float]) -> Array:
            return sum((w * height for w, height in zip(weights, heights, strict=True)), mass)

        after = mass_by(_WEIGHTS)
        best *= jnp.prod(jnp.maximum(mass / after, 1e-12))
        for weight, partial, height in zip(_WEIGHTS, _PARTIAL, heights, strict=True):
            share = jnp.clip(mass_by(partial) / after, 1e-12, 1)
            best += weight * height / after * (jnp.prod(share) / share)
        return x + step, after, best

    first = jnp.min(jnp.where(rivals, low, jnp.inf))
    start = first, jnp.full_like(centre, 1e-12), jnp.zeros_like(centre)
    best = lax.while_loop(lambda state: wanted(state[0]).any(), advance, start)[2]
    return best / best.sum()
