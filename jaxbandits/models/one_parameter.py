"""Exponential families that are set by their mean."""

import abc
from collections.abc import Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..arms.base import Arms, Support
from ..arms.quadrature import Atoms
from ..arms.spread import least_spread, spreads
from ..numerics import kl, ranks, samplers
from ..numerics.estimates import numpy_for
from ..numerics.roots import farthest_within
from ..numerics.selection import pick
from ..numerics.standing import Costs, Standing
from ..numerics.streams import Stream
from ..numerics.tally import Sum, Tally
from ..parameters import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Constraint,
    Domain,
    Group,
    Parameter,
    parameter,
    stands_for,
)
from .base import Model, Solution, Summary
from .posteriors import (
    BetaPosterior,
    GammaPosterior,
    InverseGammaPosterior,
    NormalPosterior,
    Posterior,
)


class OneParameter(Model):
    """A model that sees an arm through its pulls and its mean alone. Only `kl` is required.

    For `Thompson`, give `posterior` too. Its summary has `pulls`, `mean` and `total.value`.
    """

    @abc.abstractmethod
    def kl(self, mean: Array, other: Array) -> Array:
        """The KL divergence between the laws with these means, entry by entry."""

    def kl_upper(self, mean: Array, level: Array) -> Array:
        """The largest mean within KL divergence `level` of `mean`."""
        return farthest_within(self.kl, mean, level, 1)

    def kl_lower(self, mean: Array, level: Array) -> Array:
        """The smallest mean within `level`."""
        return farthest_within(self.kl, mean, level, -1)

    def kl_above(self, mean: Array, target: Array) -> Array:
        """KL_inf: `kl` where the target is above the mean, and 0 elsewhere."""
        return jnp.where(target <= mean, 0, self.kl(mean, jnp.maximum(mean, target)))

    def empty(self, n_arms: int) -> Tally:
        return Tally.empty(n_arms)

    def record(self, summary: Tally, arm: Array, reward: Array) -> Tally:
        return summary.record(arm, reward)

    @property
    @stands_for("empty", "record")
    def summary_is_tally(self) -> bool:
        return True

    @stands_for("empty", "record")
    def record_block(self, summary: Tally, arm: Array, rewards: Array, count: Array) -> Tally:
        return summary.record_block(arm, rewards, count)

    def klinf(self, summary: Tally, target: Array) -> tuple[Tally, Array]:
        return summary, self.kl_above(summary.mean, target)

    def upper(self, summary: Tally, level: Array) -> tuple[Tally, Array]:
        return summary, self.kl_upper(summary.mean, level)

    def lower(self, summary: Tally, level: Array) -> Array:
        return self.kl_lower(summary.mean, level)

    @stands_for("klinf", "kl_above")
    def costs(self, summary: Tally, standing: Standing, ratios: Array) -> tuple[Tally, Costs]:
        """Two arms meet at their pooled mean."""
        share = 1 / (1 + ratios)
        best, mean = self._paired(summary, standing.leader, share)
        pooled, gap = share * best + ratios * share * mean, best - mean
        down = self._kl_moved(best, pooled, -ratios * share * gap)
        return summary, Costs(down, self._kl_moved(mean, pooled, share * gap)).only(standing.behind)

    @stands_for("klinf_of", "kl_above")
    def costs_of(self, laws: Atoms, standing: Standing, ratios: Array) -> tuple[Costs, Array]:
        once = Tally(jnp.ones(len(ratios), jnp.int32), Sum(laws.mean, jnp.zeros_like(ratios)))
        return self.costs(once, standing, ratios)[1], jnp.array(True)

    def _paired(self, summary: Tally, leader: Array, share: Array) -> tuple[Array, Array]:
        """The leader's mean beside each arm's, of whose pool it has this `share`."""
        return jnp.full_like(summary.mean, pick(summary.mean, leader)), summary.mean

    def _kl_moved(self, mean: Array, other: Array, step: Array) -> Array:
        """`kl` at mean + step, which has been rounded to `other`. Nearby, kl is a parabola."""
        least = jnp.sign(step) * jnp.finfo(mean.dtype).eps * jnp.abs(mean)
        other = jnp.where(other == mean, mean + least, other)
        return self.kl(mean, other) * (step / jnp.where(other == mean, 1, other - mean)) ** 2

    def atoms(self, arms: Arms) -> Atoms:
        means = arms.means[..., None]
        return Atoms(means, jnp.ones_like(means))

    def klinf_of(self, law: Atoms, target: Array) -> Solution:
        return Solution(self.kl_above(law.mean, target), jnp.array(True))

    def upper_of(self, law: Atoms, level: Array) -> Solution:
        return Solution(self.kl_upper(law.mean, level), jnp.array(True))

    def lower_of(self, law: Atoms, level: Array) -> Solution:
        return Solution(self.kl_lower(law.mean, level), jnp.array(True))

    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        return log_t + 3 * log_log_t


class Bernoulli(OneParameter):
    """Coin flips. Its bounds hold for any rewards in [0, 1]. The prior is Beta's (a, b)."""

    anytime_dimension: ClassVar[int] = 1  # its kl is at most the KL_inf of `Bounded`

    def kl(self, mean: Array, other: Array) -> Array:
        return kl.bernoulli(jnp.minimum(mean, 1), jnp.minimum(other, 1))

    @stands_for("kl")
    def kl_upper(self, mean: Array, level: Array) -> Array:
        return kl.bernoulli_upper(mean, level)

    @stands_for("kl")
    def kl_lower(self, mean: Array, level: Array) -> Array:
        return kl.bernoulli_lower(mean, level)

    @stands_for("kl")
    def pair_threshold(self, log_odds: Array, count: Array) -> Array:
        """Garivier and Kaufmann (2016), Theorem 10."""
        return log_odds + jnp.log(2 * count)

    @stands_for("kl", "kl_upper", "upper")
    def upper_rank(self, summary: Summary, threshold: Array) -> tuple[Summary, Array]:
        if isinstance(summary, Tally):
            return summary, ranks.of_tally(summary, threshold)
        mean, level = summary.mean, threshold / summary.size
        return summary, ranks.of_mean(mean, level, jnp.ones(()), 1 - mean)

    @stands_for("kl")
    def _paired(self, summary: Tally, leader: Array, share: Array) -> tuple[Array, Array]:
        """Floats are finer near 0, and kl is the same for the shares of losses."""
        best, mean = OneParameter._paired(self, summary, leader, share)
        lost = summary.losses / summary.size if isinstance(summary, Tally) else 1 - mean
        lost, high = jnp.maximum(lost, 0), mean + share * (best - mean) > 0.5
        return jnp.where(high, pick(lost, leader), best), jnp.where(high, lost, mean)

    @property
    def assumes_unit_range(self) -> bool:
        return True

    @property
    def assumes_only_a_range(self) -> bool:
        return True

    def requirements(self, support: Support) -> Iterator[Constraint]:
        return self._within((support.low >= 0) & (support.high <= 1), "in [0, 1]", support)

    def default_prior(self) -> tuple[float, ...]:
        return 1.0, 1.0

    def prior_constraints(self, prior: Group) -> Iterator[Constraint]:
        message = "Thompson: a Beta prior needs two numbers above 0, not ({}, {})"
        yield Constraint((prior[0] > 0) & (prior[1] > 0), message, prior)

    def record_for_posterior(
        self, summary: Tally, arm: Array, reward: Array, stream: Stream
    ) -> Tally:
        """A reward r is a win with probability r."""
        return self.record(summary, arm, samplers.rounded(jnp.asarray(reward), stream))

    @stands_for("posterior_draws")
    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        wins, exact = summary.total.value, isinstance(summary, Tally)
        losses = summary.losses if exact else summary.pulls.astype(float) - wins
        return BetaPosterior(prior[0] + wins, prior[1] + losses)


class _Unstated(float):
    """A default, as against the same number when it is given."""


class Gaussian(OneParameter):
    """Normal rewards with a known `std`. The prior is (mean, pseudo-count).

    With `std` left out, stopping rules, lower bounds and confidence sequences refuse rewards that
    are noisier than 1.
    """

    std: Parameter = parameter(POSITIVE, default=_Unstated(1), assumption=True)
    _is_stated: bool = eqx.field(default=True, init=False, repr=False, static=True)

    def __post_init__(self) -> None:
        self._is_stated = not isinstance(self.std, _Unstated)

    def kl(self, mean: Array, other: Array) -> Array:
        return ((other - mean) / self.std) ** 2 / 2

    @stands_for("kl")
    def kl_upper(self, mean: Array, level: Array) -> Array:
        return mean + self.std * jnp.sqrt(2 * level)

    @stands_for("kl")
    def kl_lower(self, mean: Array, level: Array) -> Array:
        return -self.kl_upper(-mean, level)

    def default_prior(self) -> tuple[float, ...]:
        return 0.0, 0.0

    def prior_constraints(self, prior: Group) -> Iterator[Constraint]:
        message = "Thompson: a Gaussian prior's pseudo-count must be at least 0, not {}"
        yield Constraint(prior[1] >= 0, message, (prior[1],))

    def prior_domains(self) -> tuple[Domain, ...]:
        return REAL, NON_NEGATIVE

    @stands_for("posterior_draws")
    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        count = prior[1] + summary.pulls.astype(float)
        return NormalPosterior(prior[0] * prior[1] + summary.total.value, count, self.std)


def noise_requirements(model: Any, rewards: Any) -> Iterator[Constraint]:
    """For a result that holds only if some arms, or samples, are no noisier than the model says."""
    if isinstance(model, Gaussian) and not model._is_stated:
        spread = spreads(rewards).max(-1) if isinstance(rewards, Arms) else least_spread(rewards)
        xp = numpy_for((model, spread))
        spread, std = xp.broadcast_arrays(spread, xp.asarray(model.std))
        yield Constraint(
            ~(spread > std * (1 + 1e-5)),
            "models.Gaussian assumes a std of 1 unless one is given, but some rewards have a "
            "standard deviation of {} or more. State their noise, as in Gaussian(std=...).",
            (spread,),
        )


class Poisson(OneParameter):
    """Counts. The prior is the (shape, rate) of a Gamma law on the mean."""

    def kl(self, mean: Array, other: Array) -> Array:
        return kl.poisson(mean, other)

    @stands_for("kl")
    def kl_upper(self, mean: Array, level: Array) -> Array:
        return kl.poisson_upper(mean, level)

    @stands_for("kl")
    def kl_lower(self, mean: Array, level: Array) -> Array:
        return kl.poisson_lower(mean, level)

    def requirements(self, support: Support) -> Iterator[Constraint]:
        return self._within(support.low >= 0, "in [0, inf)", support)

    def default_prior(self) -> tuple[float, ...]:
        return 0.5, 0.0

    def prior_constraints(self, prior: Group) -> Iterator[Constraint]:
        message = "Thompson: the prior needs a shape above 0 and a rate of at least 0, not ({}, {})"
        yield Constraint((prior[0] > 0) & (prior[1] >= 0), message, prior)

    @stands_for("posterior_draws")
    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        return GammaPosterior(
            prior[0] + summary.total.value, prior[1] + summary.pulls.astype(float)
        )


class Exponential(OneParameter):
    """Waiting times. The prior is the (shape, rate) of a Gamma law on 1 / mean."""

    def kl(self, mean: Array, other: Array) -> Array:
        return kl.exponential(mean, other)

    @stands_for("kl")
    def kl_upper(self, mean: Array, level: Array) -> Array:
        return kl.exponential_upper(mean, level)

    @stands_for("kl")
    def kl_lower(self, mean: Array, level: Array) -> Array:
        return kl.exponential_lower(mean, level)

    def requirements(self, support: Support) -> Iterator[Constraint]:
        positive = (support.low > 0) | ((support.low == 0) & ~support.discrete)
        return self._within(positive, "in (0, inf), so never 0", support)

    def default_prior(self) -> tuple[float, ...]:
        return 0.0, 0.0

    def prior_constraints(self, prior: Group) -> Iterator[Constraint]:
        message = "Thompson: the prior needs a shape and a rate of at least 0, not ({}, {})"
        yield Constraint((prior[0] >= 0) & (prior[1] >= 0), message, prior)

    @stands_for("posterior_draws")
    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        shape, rate = prior[0] + summary.pulls.astype(float), prior[1] + summary.total.value
        return InverseGammaPosterior(jnp.where((summary.pulls > 0) | (rate > 0), shape, 0), rate)
