"""Which law gives the largest draw when the leading one does not, however rare that is.

A rival's chance is ∫ f_b F_leader Π F_c, which is swept from left to right as in `largest`, but in
logarithms. Far in the tails its mass lies near the peak of f_b f_leader, which in a conjugate
family is the law of the two arms' pooled data.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .derivatives import by_forward_mode
from .largest import _NODES, _PARTIAL, _WEIGHTS, UnimodalDensities
from .selection import one_hot, pick

_FOLDS = 16  # of e, below the largest term, at which a term no longer counts
_STEEP = -6.0  # the log height below which the leader's left tail is taken from its slope

Laws = Callable[..., UnimodalDensities]


def upsets(laws: Laws, leader: Array, *parameters: Array) -> Array:
    """[K], which sum to 1 and are 0 at `leader`. Pooling two laws must add their parameters."""
    return by_forward_mode(lambda each: _integrate(laws, leader, each))(parameters)


def _integrate(family: Laws, leader: Array, parameters: tuple[Array, ...]) -> Array:
    leads, own = one_hot(leader, len(parameters[0])), [pick(x, leader) for x in parameters]
    laws, first = family(*parameters), family(*own)
    pooled = family(*(jnp.where(leads, x, x + y) for x, y in zip(parameters, own, strict=True)))
    centre = laws.centre_from(leader)
    low, width, peak, narrow, fixed = lax.stop_gradient(
        (centre - laws.below, laws.width, pooled.centre_from(leader), pooled.width, centre)
    )
    depth = jnp.where(leads, -jnp.inf, laws.log_height(peak - centre) + first.log_height(peak))
    rivals = depth >= depth.max() - 2 * _FOLDS
    pace = 0.7 / (1 + jnp.log1p(rivals.sum().astype(centre.dtype)))
    last = jnp.max(jnp.where(rivals, jnp.maximum(peak, fixed), -jnp.inf))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """`mass` is each law's up to x. `best` is in units of exp(`top`), the largest term yet."""
        x, mass, best, top, _ = state
        near = jnp.minimum(width + jnp.abs(x - fixed) / 4, narrow + jnp.abs(x - peak) / 4)
        step = jnp.min(
            jnp.where(rivals | leads, jnp.maximum(pace * near, 0.9 * (low - x)), jnp.inf)
        )
        step = jnp.maximum(step, jnp.abs(x) * 2.0**-20)
        places = x + step * jnp.asarray(_NODES, x.dtype)
        logs = jax.vmap(laws.log_height)(places[:, None] - centre[None])  # [3, K]
        heights = step / width[None] * jnp.exp(logs)
        partial, weights = (jnp.asarray(each, x.dtype)[..., None] for each in (_PARTIAL, _WEIGHTS))
        below = jnp.log(jnp.maximum(mass[None] + jnp.sum(partial * heights[None], axis=1), 1e-12))
        lead = _in_left_tail(first, places, jnp.sum(jnp.where(leads[None], below, 0), axis=1))
        others = (jnp.sum(jnp.where(rivals[None], below, 0), axis=1) + lead)[:, None] - below
        terms = jnp.where(rivals[None], jnp.log(step / width[None]) + logs + others, -jnp.inf)
        latest = lax.stop_gradient(terms.max())
        highest = jnp.maximum(top, latest)
        best = best * jnp.exp(top - highest) + jnp.sum(weights * jnp.exp(terms - highest), axis=0)
        return x + step, mass + jnp.sum(weights * heights, axis=0), best, highest, latest

    def going(state: tuple[Array, ...]) -> Array:
        x, _, _, top, latest = state
        return (x < last) | (latest > top - _FOLDS)

    zeros, least = jnp.zeros_like(centre), jnp.full((), jnp.finfo(centre.dtype).min, centre.dtype)
    start = jnp.min(jnp.where(rivals | leads, low, jnp.inf)), zeros, zeros, least, least
    best = lax.while_loop(going, advance, tuple(start))[2]
    return best / best.sum()


def _in_left_tail(law: UnimodalDensities, x: Array, otherwise: Array) -> Array:
    """The logarithm of the mass below x, in widths, by Sampford's (1953) form of Mills' ratio."""

    def with_slope(x: Array) -> Any:
        return jax.jvp(law.log_height, (x,), (jnp.ones_like(x),))

    (log, slope), (_, bend) = jax.jvp(with_slope, (x,), (jnp.ones_like(x),))
    steep = (x < 0) & (log < _STEEP)
    slope, bend = jnp.where(steep, slope, 1), jnp.where(steep, jnp.minimum(bend, 0), 0)
    ratio = 4 / (3 * slope + jnp.sqrt(slope**2 - 8 * bend))
    return jnp.where(steep, log + jnp.log(ratio / lax.stop_gradient(law.width)), otherwise)
