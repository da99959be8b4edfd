"""What each of several independent draws tells of which is the largest, and its best price.

A policy explores about as often as a rival may be best, so small chances must be right in
proportion. These integrals therefore reach further into the tails than those of `largest`.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from .backend import fence
from .largest import _NODES, _PARTIAL, _WEIGHTS, UnimodalDensities
from .selection import first_largest, only_at, pick

_DEPTH = 32  # a density counts down to exp(-_DEPTH) of its peak
_FALL = 2  # the most that its log may change in one step
_TINY = 1e-30


class Information(NamedTuple):
    """For each arm, with θ its unknown mean. Both are [K]."""

    regret: Array  # E[largest θ] - E θ
    gain: Array  # the variance of E[θ | which arm is best]


def of_laws(laws: UnimodalDensities, gaps: Array, scales: Array) -> Information:
    """`gaps` are each mean's distance below the largest, and E[(θ - E θ); θ < x] = -scale × f(x).

    Here f is the density that `laws` gives: of θ if it is normal, with its variance for a scale,
    or of the logit of a Beta(a, b) θ, with the scale 1 / (a + b). So E[(θ_a - E θ_a); b is best]
    is -scale_a × `meetings[a, b]`, and nothing cancels in it.
    """
    best, meetings = _integrate(laws)
    by_best = 1 / jnp.maximum(best, _TINY)
    own = scales * meetings.sum(axis=1)
    others = scales * jnp.sum(meetings * (scales[:, None] * meetings * by_best[None]), axis=1)
    least = jnp.maximum(jnp.sum(own - best * gaps), 0)
    return Information(least + gaps, own * (own * by_best) + others)


def least_ratio(regret: Array, gain: Array) -> Array:
    """The law π over the arms with the least (π · regret)² / (π · gain). It mixes two at most."""
    regret, gain = (fence(x / jnp.maximum(x.max(), _TINY)) for x in (regret, gain))

    def mixed(regret_a: Array, gain_a: Array, regret_b: Array, gain_b: Array) -> tuple[Array, ...]:
        """The best share for b, if it costs and tells more than a, and the root of that ratio."""
        dearer, richer = regret_b - regret_a, gain_b - gain_a
        share = jnp.clip(regret_a / dearer - 2 * gain_a / richer, 0, 1)
        share = jnp.where((dearer > 0) & (richer > 0) & (share > 0), share, 0)
        return share, (regret_a + share * dearer) * lax.rsqrt(gain_a + share * richer + _TINY)

    pairs = mixed(regret[:, None], gain[:, None], regret[None], gain[None])[1]
    first = first_largest(-pairs.min(axis=1))
    shares, ratios = mixed(pick(regret, first), pick(gain, first), regret, gain)
    share = pick(shares, second := first_largest(-fence(ratios)))
    return only_at(first, 1 - share, regret) + only_at(second, share, regret)


def _integrate(laws: UnimodalDensities) -> tuple[Array, Array]:
    """∫ f_a Π F_c, which is [K], and ∫ f_a f_b Π F_c for b ≠ a, each over all the other c."""
    count, reach = len(laws.centre), 1.8  # as a multiple of the one that `laws` gives
    centre = laws.centre_from(first_largest(fence(laws.centre - reach * laws.below)))
    low, high, width = centre - reach * laws.below, centre + reach * laws.above, laws.width
    rivals = ~(high < low.max())
    pace = 1 / (1 + math.log(count))  # the largest of many draws is narrower than each

    def step_from(x: Array) -> Array:
        """It is infinite once every density is behind."""
        level, slope = jax.jvp(laws.log_height, (x - centre,), (jnp.ones_like(centre),))
        inside = jnp.minimum(pace * (width + abs(x - centre) / 4), _FALL / abs(slope))
        # A log density is concave, so its tangent never steps past where it begins to count.
        before = jnp.maximum((-_DEPTH - level) / slope, low - x)
        outside = jnp.where(x < centre, jnp.maximum(before, inside), jnp.inf)
        allowed = jnp.where(level > -_DEPTH, inside, outside)
        step = jnp.min(jnp.where(rivals & (x < high), allowed, jnp.inf))
        return (x + jnp.maximum(step, abs(x) * 2.0**-20)) - x

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """`mass` is each law's up to x, and the integrals assume that no draw is beyond x."""
        x, step, mass, best, meetings = state
        shifts = (x - centre + node * step for node in _NODES.tolist())
        heights = [jnp.where(rivals, step / width * jnp.exp(laws.log_height(d)), 0) for d in shifts]

        def mass_by(weights: list[float]) -> Array:
            return sum((w * height for w, height in zip(weights, heights, strict=True)), mass)

        after = mass_by(_WEIGHTS)
        kept = jnp.prod(mass / after)
        best, meetings = best * kept, meetings * kept
        for weight, partial, height in zip(_WEIGHTS, _PARTIAL, heights, strict=True):
            share = jnp.clip(mass_by(partial) / after, 1e-12, 1)
            hazard = height / (after * share)
            leading = weight * jnp.prod(share) * hazard
            best, meetings = best + leading, meetings + leading[:, None] * (hazard / step)[None]
        return x + step, step_from(x + step), after, best, meetings

    first = jnp.min(jnp.where(rivals, low, jnp.inf))
    zeros = jnp.zeros_like(centre), jnp.zeros((count, count), centre.dtype)
    start: tuple[Array, ...] = first, step_from(first), jnp.full_like(centre, 1e-20), *zeros
    *_, best, meetings = lax.while_loop(lambda state: state[1] < jnp.inf, advance, start)
    arms = jnp.arange(count, dtype=jnp.int32)
    return best, jnp.where(arms[:, None] == arms[None], 0, meetings)
