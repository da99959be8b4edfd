"""Exponential families that are set by their mean."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..arms.base import Arms, Support
from ..arms.quadrature import Atoms
from ..arms.spread import least_spread, spreads
from ..numerics import kl
from ..numerics.estimates import numpy_for
from ..numerics.roots import farthest_within
from ..numerics.tally import Tally
from ..parameters import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Constraint,
    Domain,
    Group,
    Parameter,
    parameter,
)
from .base import Model, Solution
from .posteriors import (
    BetaPosterior,
    GammaPosterior,
    InverseGammaPosterior,
    NormalPosterior,
    Posterior,
)
from .unknown_variance import UnknownVariance


class OneParameter(Model):
    """A model that sees an arm through its pulls and its mean alone. Only `kl` is required.

    For `Thompson`, give `posterior` too. Its summary has `pulls`, `mean` and `total.value`.
    """

    @abc.abstractmethod
    def kl(self, mean: Array, other: Array) -> Array:
        """The KL divergence between the laws with these means, entry by entry."""

    def kl_upper(self, mean: Array, level: Array) -> Array:
        """The largest mean within KL divergence `level` of `mean`."""
        return _inverses(self, "kl_upper").upper(mean, level)

    def kl_lower(self, mean: Array, level: Array) -> Array:
        """The smallest mean within `level`."""
        return _inverses(self, "kl_lower").lower(mean, level)

    def kl_above(self, mean: Array, target: Array) -> Array:
        """KL_inf: `kl` where the target is above the mean, and 0 elsewhere."""
        return jnp.where(target <= mean, 0, self.kl(mean, jnp.maximum(mean, target)))

    def empty(self, n_arms: int) -> Tally:
        return Tally.empty(n_arms)

    def record(self, summary: Tally, arm: Array, reward: Array) -> Tally:
        return summary.record(arm, reward)

    def klinf(self, summary: Tally, target: Array) -> tuple[Tally, Array]:
        return summary, self.kl_above(summary.mean, target)

    def upper(self, summary: Tally, level: Array) -> tuple[Tally, Array]:
        return summary, self.kl_upper(summary.mean, level)

    def lower(self, summary: Tally, level: Array) -> Array:
        return self.kl_lower(summary.mean, level)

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

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self._requirements, unit_range=True)

    def _requirements(self, support: Support) -> Iterator[Constraint]:
        return _within(self, (support.low >= 0) & (support.high <= 1), "in [0, 1]", support)

    def default_prior(self) -> tuple[float, ...]:
        return 1.0, 1.0

    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        wins, exact = summary.total.value, isinstance(summary, Tally)
        losses = summary.losses if exact else summary.pulls.astype(float) - wins
        return BetaPosterior(prior[0] + wins, prior[1] + losses)


class _Unstated(float):
    """A default, as against the same number when it is given."""


class _OrUnknownVariance(type(OneParameter)):  # type: ignore[misc]
    """A law of unknown variance is not set by its mean, so it must not pass for `OneParameter`."""

    def __call__(cls, *given: Any, **named: Any) -> Any:
        arguments = [*given, *named.values()]
        is_unknown = len(arguments) == 1 and arguments[0] is None and named.keys() <= {"std"}
        if is_unknown and cls is Gaussian:
            return UnknownVariance()
        return super().__call__(*given, **named)


class Gaussian(OneParameter, metaclass=_OrUnknownVariance):
    """Normal rewards with a known `std`. The prior is (mean, pseudo-count).

    With `std=None`, each arm has its own unknown variance, and the prior is flat.
    With `std` left out, stopping rules, lower bounds and confidence sequences refuse rewards that
    are noisier than 1.
    """

    std: Parameter = parameter(POSITIVE, default=_Unstated(1), assumption=True)
    _is_stated: bool = eqx.field(default=True, init=False, repr=False, static=True)

    def __post_init__(self) -> None:
        self._is_stated = not isinstance(self.std, _Unstated)

    def kl(self, mean: Array, other: Array) -> Array:
        return ((other - mean) / self.std) ** 2 / 2

    def default_prior(self) -> tuple[float, ...]:
        return 0.0, 0.0

    def prior_domains(self) -> tuple[Domain, ...]:
        return REAL, NON_NEGATIVE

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
            "standard deviation of {} or more. State their noise, as in Gaussian(std=...), "
            "or let it be estimated, with Gaussian(std=None).",
            (spread,),
        )


class Poisson(OneParameter):
    """Counts. The prior is the (shape, rate) of a Gamma law on the mean."""

    def kl(self, mean: Array, other: Array) -> Array:
        return kl.poisson(mean, other)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self._requirements, parametric=True)

    def _requirements(self, support: Support) -> Iterator[Constraint]:
        return _within(self, support.low >= 0, "in [0, inf)", support)

    def default_prior(self) -> tuple[float, ...]:
        return 0.5, 0.0

    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        return GammaPosterior(
            prior[0] + summary.total.value, prior[1] + summary.pulls.astype(float)
        )


class Exponential(OneParameter):
    """Waiting times. The prior is the (shape, rate) of a Gamma law on 1 / mean."""

    def kl(self, mean: Array, other: Array) -> Array:
        return kl.exponential(mean, other)

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(self._requirements, parametric=True)

    def _requirements(self, support: Support) -> Iterator[Constraint]:
        positive = (support.low > 0) | ((support.low == 0) & ~support.discrete)
        return _within(self, positive, "in (0, inf), so never 0", support)

    def default_prior(self) -> tuple[float, ...]:
        return 0.0, 0.0

    def posterior(self, summary: Tally, prior: Group) -> Posterior:
        shape, rate = prior[0] + summary.pulls.astype(float), prior[1] + summary.total.value
        return InverseGammaPosterior(jnp.where((summary.pulls > 0) | (rate > 0), shape, 0), rate)


class _Inverses(NamedTuple):
    lower: Callable[[Array, Array], Array]
    upper: Callable[[Array, Array], Array]


def _inverses(model: Any, method: str) -> _Inverses:
    """Closed forms for the `kl` of a built-in model, and bisection for any other."""
    closed_forms: dict[Any, _Inverses] = {
        Bernoulli.kl: _Inverses(kl.bernoulli_lower, kl.bernoulli_upper),
        Poisson.kl: _Inverses(kl.poisson_lower, kl.poisson_upper),
        Exponential.kl: _Inverses(kl.exponential_lower, kl.exponential_upper),
        Gaussian.kl: _Inverses(
            lambda mean, level: -model.kl_upper(-mean, level),
            lambda mean, level: mean + model.std * jnp.sqrt(2 * level),
        ),
    }
    bisection = _Inverses(
        lambda mean, level: farthest_within(model.kl, mean, level, -1),
        lambda mean, level: farthest_within(model.kl, mean, level, 1),
    )
    # A subclass that overrides `method` and calls super() asks about its parent's `kl`.
    inherited = getattr(OneParameter, method)
    asked: Any = next(x for x in type(model).__mro__ if getattr(x, method, None) is inherited)
    return closed_forms.get(asked.kl, bisection)


def _within(model: Model, holds: Array, needed: str, support: Support) -> Iterator[Constraint]:
    name = f"models.{type(model).__name__}"
    yield support.known_to(name)
    yield Constraint(
        holds,
        f"{name} needs rewards {needed}, but the arms' support runs from {{}} to {{}}. Choose a "
        "model that fits them, such as models.Gaussian(std). If the model is a policy's and the "
        "rewards are bounded, you can instead wrap the policy in Rescaled(policy, low, high).",
        (support.low, support.high),
    )
