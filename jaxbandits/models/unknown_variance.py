"""`Gaussian(std=None)`."""

from typing import NoReturn

import jax.numpy as jnp
from jax import Array

from ..arms.base import Arms
from ..arms.quadrature import Atoms
from ..numerics.tally import Tally
from ..parameters import Group
from .base import Model, Solution
from .posteriors import StudentPosterior

LEAST_PULLS = 3


class UnknownVariance(Model):
    """Normal rewards, of which each arm has its own mean and its own unknown variance.

    The prior is flat on both, under which Thompson sampling is optimal (Honda and Takemura, 2014).
    The upper bound is that of Cowan, Honda and Katehakis (2018).
    """

    std = None

    def empty(self, n_arms: int) -> Tally:
        return Tally.empty(n_arms, variance=True)

    def record(self, summary: Tally, arm: Array, reward: Array) -> Tally:
        return summary.record(arm, reward)

    def posterior(self, summary: Tally, prior: Group) -> StudentPosterior:
        (mean, variance), df = _moments(summary), _freedom(summary)
        is_new = summary.pulls < LEAST_PULLS
        proper = ~is_new & ((variance > 0) | is_new.any())
        scale = jnp.sqrt(jnp.where(variance > 0, variance, 1) / df)
        return StudentPosterior(mean, scale, jnp.where(proper, df, 0))

    def upper(self, summary: Tally, level: Array) -> tuple[Tally, Array]:
        mean, variance = _moments(summary)
        index = mean + _reach(variance, level * summary.size / _freedom(summary))
        return summary, jnp.where(summary.pulls < LEAST_PULLS, jnp.inf, index)

    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        return log_t

    def atoms(self, arms: Arms) -> Atoms:
        values = arms.means[..., None] + jnp.sqrt(arms.variances)[..., None] * jnp.array([-1.0, 1])
        return Atoms(values, jnp.full_like(values, 0.5))

    def klinf_of(self, law: Atoms, target: Array) -> Solution:
        gap = target - law.mean
        ratio = gap**2 / jnp.where(gap > 0, _variance(law), 1)
        return Solution(jnp.where(gap > 0, jnp.log1p(ratio) / 2, 0), jnp.array(True))

    def upper_of(self, law: Atoms, level: Array) -> Solution:
        return Solution(law.mean + _reach(_variance(law), level), jnp.array(True))

    def lower_of(self, law: Atoms, level: Array) -> Solution:
        return Solution(law.mean - _reach(_variance(law), level), jnp.array(True))

    def klinf(self, summary: Tally, target: Array) -> NoReturn:
        refuse_unknown_variance("a policy that ranks arms by KL_inf")

    def anytime_threshold(self, log_odds: Array, count: Array) -> NoReturn:
        refuse_unknown_variance("a bound that holds at all times")

    def evidence(self, summary: Tally, leader: Array | None = None) -> NoReturn:
        refuse_unknown_variance("the likelihood ratio of GLR and TopTwo")

    def __repr__(self) -> str:
        return "Gaussian(std=None)"


def refuse_unknown_variance(user: str) -> NoReturn:
    raise ValueError(
        f"{user} does not take models.Gaussian(std=None), as a few close rewards would pass for "
        "certainty. State the std, or use Thompson, KLUCB, ProbabilityBest or Trial"
    )


def _moments(summary: Tally) -> tuple[Array, Array]:
    """An arm whose rewards are all alike takes the variance of all arms' rewards."""
    assert summary.spread is not None
    # From each arm's first reward, so that equal rewards have exactly equal means.
    mean = summary.spread.origin + summary.spread.deviations.value / summary.size
    pulls, variance = summary.pulls.astype(float), summary.variance
    shares = pulls / jnp.maximum(pulls.sum(), 1)
    below = jnp.where(pulls > 0, jnp.max(mean, where=pulls > 0, initial=-jnp.inf) - mean, 0)
    pooled = jnp.sum(shares * (variance + (below - jnp.sum(shares * below)) ** 2))
    return mean, jnp.where(variance > 0, variance, pooled)


def _freedom(summary: Tally) -> Array:
    return jnp.maximum(summary.size - 2, 1)


def _variance(law: Atoms) -> Array:
    return jnp.sum(law.weights * (law.values - law.mean) ** 2)


def _reach(variance: Array, level: Array) -> Array:
    """How far the mean can move within a KL_inf of `level`."""
    return jnp.where(variance > 0, jnp.sqrt(variance) * jnp.sqrt(jnp.expm1(2 * level)), 0)
