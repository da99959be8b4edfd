"""What every model provides."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..arms.base import Arms
from ..arms.quadrature import Atoms
from ..numerics.empirical_best import EmpiricalBest
from ..numerics.selection import pick
from ..parameters import NON_NEGATIVE, Domain, Group, Parametrised, overrides
from .posteriors import Posterior

Summary = Any
"""A pytree of fixed size that stands for each arm's rewards. It has `pulls`, `size` and `mean`."""


class Solution(NamedTuple):
    """A solved programme.

    Attributes:
        value: KL_inf, or the largest mean.
        converged: Whether the solver reached rounding error. If not, `value` is its last bound,
            and the multipliers and the law are NaN.
        multipliers: [*batch, d], in the rewards' own units: λ for `Bounded`, and (λ1, λ2) for
            `MomentBound`.
        law: The optimal law κ, as `values` and `weights`: the samples, and then one more atom.
    """

    value: Array
    converged: Array
    multipliers: Any = None
    law: Any = None


class Model(Parametrised):
    """A class of reward laws. It owns the summary of each arm's data, KL_inf and its inverse.

    The methods serve the built-in policies, each for one run. `klinf` and `upper` return the
    summary as well, so that a solver can keep its last solution and count its failures there.
    """

    # The multipliers that the anytime bound mixes over. For any exponential family, Chernoff's
    # bound and a union over the counts justify 2.
    anytime_dimension: ClassVar[int] = 2

    @abc.abstractmethod
    def empty(self, n_arms: int) -> Summary:
        """The summary before any reward."""

    @abc.abstractmethod
    def record(self, summary: Summary, arm: Array, reward: Array) -> Summary:
        """The summary after one more reward."""

    @abc.abstractmethod
    def klinf(self, summary: Summary, target: Array) -> tuple[Summary, Array]:
        """Each arm's least KL to a law in the model whose mean is at least `target`."""

    @abc.abstractmethod
    def upper(self, summary: Summary, level: Array) -> tuple[Summary, Array]:
        """Each arm's largest target whose KL_inf is at most the arm's `level`."""

    def lower(self, summary: Summary, level: Array) -> Array:
        """Each arm's smallest mean within its `level`."""
        raise NotImplementedError(f"{type(self).__name__} gives no lower(summary, level)")

    def evidence(self, summary: Summary, leader: Array | None = None) -> tuple[Summary, Array]:
        """How strongly the data put the leader a above each arm b: [K].

            W(a, b) = inf over u of N_a KL_inf⁻(a's data, u) + N_b KL_inf(b's data, u)

        KL_inf⁻ asks for a mean of at most u. The leader is a pulled arm with the largest mean:
        the first, unless `leader` names another. W is infinite there, and 0 at an arm that ties
        with it or is unpulled.
        """
        from .evidence import costs  # it knows the subclasses, which import this module

        best = EmpiricalBest.of(summary.mean, summary.pulls > 0)
        best = best if leader is None else best._replace(leader=leader)
        pulls = pick(summary.size, best.leader)
        ratios = summary.size / pulls
        summary, found = costs(self, summary, best, ratios)
        return summary, jnp.where(best.leads, jnp.inf, pulls * found.total(ratios))

    @abc.abstractmethod
    def atoms(self, arms: Arms) -> Atoms:
        """Weighted rewards that the model cannot tell from each arm's true law."""

    @abc.abstractmethod
    def klinf_of(self, law: Atoms, target: Array) -> Solution:
        """KL_inf of one weighted sample, with no summary between."""

    @abc.abstractmethod
    def upper_of(self, law: Atoms, level: Array) -> Solution:
        """The largest mean in the model within `level` of one weighted sample."""

    @abc.abstractmethod
    def lower_of(self, law: Atoms, level: Array) -> Solution:
        """The smallest such mean. Only its `value` and `converged` are set."""

    def anytime_threshold(self, log_odds: Array, count: Array) -> Array:
        """count × KL_inf(data, true mean) ever reaches this with probability ≤ exp(-log_odds)."""
        return log_odds + self.anytime_dimension * jnp.log1p(count) + 1

    @abc.abstractmethod
    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        """The exploration threshold under which KL-UCB is proved optimal."""

    @property
    def assumptions(self) -> Assumptions:
        """What the model takes for granted of the rewards."""
        return Assumptions(parametric=True)

    def unconverged(self, summary: Summary) -> Array:
        """How many solves have failed."""
        return jnp.int32(0)

    def posterior(self, summary: Summary, prior: Group) -> Posterior:
        """The law of each arm's mean."""
        raise NotImplementedError(f"{type(self).__name__} gives no posterior(summary, prior)")

    def default_prior(self) -> tuple[float, ...]:
        """The numbers that `posterior` gets when `Thompson` is given no prior."""
        if not overrides(self, Model, "posterior"):
            raise ValueError(f"Thompson has no posterior under models.{type(self).__name__}")
        return ()

    def prior_domains(self) -> tuple[Domain, ...]:
        """The range in which each number of the prior may be tuned."""
        return (NON_NEGATIVE,) * len(self.default_prior())


def require_model(model: Any, owner: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{owner}: model must be a model such as models.Bernoulli(), not {model!r}")
