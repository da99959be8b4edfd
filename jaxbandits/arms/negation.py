"""Outcomes of which less is better, turned into rewards with the same gaps."""

import warnings
from collections.abc import Sequence

import equinox as eqx
import jax
import numpy as np
from jax import Array

from ..numerics.streams import Stream
from .base import Arms, Sampler, Support
from .concatenation import Concatenation
from .discrete import Bernoulli
from .empirical import Empirical


class Negated(Arms):
    """The laws of `pivot` less each outcome of `arms`."""

    arms: Arms
    pivot: int = eqx.field(static=True)

    @property
    def n_arms(self) -> int:
        return self.arms.n_arms

    @property
    def means(self) -> Array:
        return self.pivot - self.arms.means

    @property
    def support(self) -> Support:
        low, high, discrete = self.arms.support
        return Support(self.pivot - high, self.pivot - low, discrete)

    def sampler(self) -> Sampler:
        return _Negating(self.arms.sampler(), self.pivot)


class _Negating(Sampler):
    sampler: Sampler
    pivot: int = eqx.field(static=True)

    def draw(self, arm: Array, stream: Stream) -> Array:
        return self.pivot - self.sampler.draw(arm, stream)


def pivot_for(outcomes: Sequence[Arms]) -> int:
    """1 if all outcomes lie in [0, 1], so that the rewards do too. Otherwise 0, which is exact."""
    hulls = [arms.hull for arms in outcomes]
    return int(all(np.min(hull.low) >= 0 and np.max(hull.high) <= 1 for hull in hulls))


def minimized(outcomes: Sequence[Arms]) -> list[Arms]:
    """Arms that pay the pivot less each outcome. Coins stay coins, and observations stay so."""
    pivot = pivot_for(outcomes)
    rewards = [
        Bernoulli(1 - np.asarray(arms.p))
        if type(arms) is Bernoulli and pivot
        else _negated(arms, pivot)
        for arms in outcomes
    ]
    means = [np.asarray(arms.means, float) for arms in outcomes]
    gaps = [each - each.min(axis=-1, keepdims=True) for each in means]
    error = sum(abs(np.asarray(a.gaps) - each).sum() for a, each in zip(rewards, gaps, strict=True))
    if (share := error / (sum(each.sum() for each in gaps) or 1)) > 1e-3:
        warnings.warn(
            f"rounding 1 - outcome changes the gaps between arms by {share:.1%}; "
            "enable float64, as with JAX_ENABLE_X64=1",
            stacklevel=2,
        )
    return rewards


def _negated(arms: Arms, pivot: int) -> Arms:
    if isinstance(arms, Concatenation):
        return Concatenation(tuple(_negated(part, pivot) for part in arms.parts))
    if type(arms) is Empirical:
        samples = jax.tree.map(np.asarray, arms).samples
        return Empirical(jax.tree.map(lambda row: pivot - row.astype(float), samples))
    return Negated(arms, pivot)
