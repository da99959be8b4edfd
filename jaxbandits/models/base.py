"""What every model provides."""

import abc
import functools
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, NoReturn

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from ..arms.base import Arms, Support
from ..arms.quadrature import Atoms
from ..numerics.selection import pick
from ..numerics.standing import Costs, Standing
from ..numerics.streams import Stream
from ..parameters import (
    NON_NEGATIVE,
    Constraint,
    Domain,
    Group,
    Parametrised,
    batch_shape,
    split_cells,
)
from .posteriors import DrawnPosterior, Posterior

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

    def record_block(self, summary: Summary, arm: Array, rewards: Array, count: Array) -> Summary:
        """The summary after the first `count` of `rewards`."""

        def add(index: Array, summary: Summary) -> Summary:
            return self.record(summary, arm, lax.dynamic_index_in_dim(rewards, index, 0, False))

        return lax.fori_loop(jnp.int32(0), jnp.asarray(count, jnp.int32), add, summary)

    @property
    def summary_is_tally(self) -> bool:
        """Whether the summary is each arm's pulls and total, as a `Tally`."""
        return False

    @abc.abstractmethod
    def klinf(self, summary: Summary, target: Array) -> tuple[Summary, Array]:
        """Each arm's least KL to a law in the model whose mean is at least `target`."""

    @abc.abstractmethod
    def upper(self, summary: Summary, level: Array) -> tuple[Summary, Array]:
        """Each arm's largest target whose KL_inf is at most the arm's `level`."""

    def upper_rank(self, summary: Summary, threshold: Array) -> tuple[Summary, Array]:
        """`upper` at the level threshold / pulls, on any scale that keeps its order."""
        return self.upper(summary, threshold / summary.size)

    def upper_saturates(self, means: Any, reach: Any) -> Any:
        """For which of these [*batch, K] means float32 rounds `upper_rank` up to the best arm's.

        `reach` is e to the largest threshold, which by default is the horizon.
        """
        return False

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
        standing = Standing.of(summary.mean, summary.pulls > 0)
        standing = standing if leader is None else standing._replace(leader=leader)
        pulls = pick(summary.size, standing.leader)
        ratios = summary.size / pulls
        summary, costs = self.costs(summary, standing, ratios)
        return summary, jnp.where(standing.leads, jnp.inf, pulls * costs.total(ratios))

    def costs(self, summary: Summary, standing: Standing, ratios: Array) -> tuple[Summary, Costs]:
        """The two divergences in each W, if N_b / N_a were `ratios`."""
        self._cannot_compare()

    def costs_of(self, laws: Atoms, standing: Standing, ratios: Array) -> tuple[Costs, Array]:
        """`costs` for a weighted sample of each arm, and whether every solve converged."""
        self._cannot_compare()

    def _cannot_compare(self) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} cannot weigh one arm against another. That needs a subclass of "
            "models.OneParameter, Bounded or MomentBound that keeps its parent's KL_inf. For GLR "
            "and TopTwo, it is enough to give evidence(summary, leader=None)."
        )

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

    def pair_threshold(self, log_odds: Array, count: Array) -> Array:
        """The same for the sum over two arms, which have at most `count` rewards between them."""
        return log_odds + 2 * self.anytime_threshold(jnp.zeros(()), count / 2)

    @abc.abstractmethod
    def proved_threshold(self, log_t: Array, log_log_t: Array, pulls: Array) -> Array:
        """The exploration threshold under which KL-UCB is proved optimal."""

    @property
    def assumes_unit_range(self) -> bool:
        """Whether it assumes that rewards lie in [0, 1]. The parameters must be concrete."""
        return False

    @property
    def assumes_only_a_range(self) -> bool:
        """Whether its bounds hold for every law on some interval."""
        return False

    def requirements(self, support: Support) -> Iterator[Constraint]:
        """What the model needs of rewards that lie in `support`, whose fields are [*batch]."""
        yield from ()

    def review(self, arms: Arms) -> None:
        """Warn of concrete arms that break an assumption, but on which a policy can still run."""

    def unconverged(self, summary: Summary) -> Array:
        """How many solves have failed."""
        return jnp.int32(0)

    def default_prior(self) -> tuple[float, ...]:
        """The numbers that `posterior` gets when `Thompson` is given no prior."""
        if not self._has_posterior:
            raise ValueError(f"Thompson has no posterior under models.{type(self).__name__}")
        return ()

    def prior_domains(self) -> tuple[Domain, ...]:
        """The range in which each number of the prior may be tuned."""
        return (NON_NEGATIVE,) * len(self.default_prior())

    def prior_constraints(self, prior: Group) -> Iterator[Constraint]:
        yield from ()

    def record_for_posterior(
        self, summary: Summary, arm: Array, reward: Array, stream: Stream
    ) -> Summary:
        return self.record(summary, arm, reward)

    def posterior(self, summary: Summary, prior: Group) -> Posterior:
        """The law of each arm's mean. A model may give `posterior_draws` instead."""
        return DrawnPosterior(functools.partial(self.posterior_draws, summary, prior))

    def posterior_draws(self, summary: Summary, prior: Group, stream: Stream) -> Array:
        """A draw from the nearest `posterior` that is not itself made of these draws."""
        for owner in type(self).__mro__:
            if (posterior := getattr(owner, "posterior", Model.posterior)) is not Model.posterior:
                return posterior(self, summary, prior).draw(stream)
        raise NotImplementedError(f"{type(self).__name__} gives no posterior(summary, prior)")

    @property
    def _has_posterior(self) -> bool:
        kind = type(self)
        return (kind.posterior, kind.posterior_draws) != (Model.posterior, Model.posterior_draws)

    @property
    def posterior_has_density(self) -> bool:
        """Whether the posterior gives `log_density`."""

        def one_posterior() -> Posterior:
            model = eqx.combine(*split_cells(self, batch_shape(self), 0))
            return model.posterior(model.empty(1), Group(map(jnp.asarray, model.default_prior())))

        kind = type(eqx.filter_eval_shape(one_posterior)) if self._has_posterior else Posterior
        return kind.log_density is not Posterior.log_density

    def _within(self, holds: Array, needed: str, support: Support) -> Iterator[Constraint]:
        yield support.known_to(f"models.{type(self).__name__}")
        yield Constraint(
            holds,
            f"models.{type(self).__name__} needs rewards {needed}, but the arms' support runs "
            "from {} to {}. Choose a model that fits them, such as models.Gaussian(std), or wrap "
            "the policy in Rescaled(policy, low, high) if the rewards are bounded.",
            (support.low, support.high),
        )


def require_model(model: Any, owner: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{owner}: model must be a model such as models.Bernoulli(), not {model!r}")
