"""The built-in stopping rules."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from .. import models
from ..arms.assumptions import Assumptions
from ..arms.base import Support
from ..models.base import Model, Summary, require_model
from ..models.evidence import pair_threshold
from ..models.priors import checked_prior, prior_constraints, record_for_posterior
from ..models.unknown_variance import UnknownVariance
from ..numerics.selection import first_largest, one_hot, pick
from ..numerics.streams import Stream
from ..parameters import (
    NON_NEGATIVE,
    PROBABILITY,
    Constraint,
    Domain,
    Parameter,
    Spec,
    overrides,
    parameter,
)
from ..policies.base import Round
from ..policies.index import Stats
from .base import Rule


class AtHorizon(Rule):
    """Never stop. Recommend the policy's survivor or committed arm, or else the largest mean."""

    bar_name: ClassVar[str | None] = None

    def statistic(self, stats: Stats) -> Array:
        return jnp.array(-jnp.inf)

    def ranks(self, memory: Any, now: Round, survivors: Array | None) -> Array:
        ranks = super().ranks(memory, now, survivors)
        if survivors is None:
            return ranks
        return jnp.where(survivors, jnp.maximum(ranks, jnp.finfo(ranks.dtype).min), -jnp.inf)


class ZTest(Rule):
    """Stop once the leader is more than `z` standard errors, √(v/N + v'/N'), above every other arm.

    It goes on while a pair has no spread. Checked more than once, it errs more than `z` suggests.
    """

    bar_name: ClassVar[str | None] = "z"
    z: Parameter = parameter(NON_NEGATIVE, default=1.96)

    def statistic(self, stats: Stats) -> Array:
        leader, noise = first_largest(stats.mean), stats.variance / stats.pulls
        error = jnp.sqrt(pick(noise, leader) + noise)
        z = jnp.where(error > 0, (stats.mean.max() - stats.mean) / error, 0)
        return jnp.where(one_hot(leader, len(z)), jnp.inf, z).min()


class ModelledRule(Rule):
    """A rule that reads its model's summary in place of `Stats`."""

    bar_name: ClassVar[str | None] = None
    model: eqx.AbstractVar[Model]

    def _check_structure(self) -> None:
        name = type(self).__name__
        require_model(self.model, name)
        if overrides(self, ModelledRule, "statistic", "merit"):
            raise TypeError(f"{name} reads no Stats, so override evaluate and ranks instead")

    def statistic(self, stats: Stats) -> Array:
        raise NotImplementedError(f"{type(self).__name__} reads its model's summary; see evaluate")

    @property
    def assumptions(self) -> Assumptions:
        return self.model.assumptions._replace(requirements=self._requirements)

    def _requirements(self, support: Support) -> Iterator[Constraint]:
        for need in self.model.assumptions.requirements(support):
            yield need._replace(message=f"the rule {type(self).__name__}: {need.message}")

    def start(self, n_arms: int) -> Summary:
        return self.model.empty(n_arms)

    def unconverged(self, memory: Summary) -> Array:
        return self.model.unconverged(memory)


class ProbabilityBest(ModelledRule):
    """Stop once an arm's posterior probability of being best is above `level`, and recommend it.

    `model` and `prior` are as for `Thompson`. `level` is no error rate; `calibrate` sets one.
    """

    bar_name: ClassVar[str | None] = "level"
    level: Parameter = parameter(PROBABILITY, default=0.95)
    model: Model = eqx.field(default_factory=models.Bernoulli)
    prior: Parameter = eqx.field(default=None, metadata={"spec": Spec(), "group": True})

    def __post_init__(self) -> None:
        self._check_structure()
        self.prior = checked_prior(self.model, self.prior, type(self).__name__)

    def constraints(self) -> Iterator[Constraint]:
        return prior_constraints(self.model, self.prior, type(self).__name__)

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return record_for_posterior(self.model, memory, arm, reward, stream)

    def evaluate(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        chance = self.ranks(memory, now, None).max()
        return memory, jnp.where(self._is_waiting(memory), -jnp.inf, chance)

    def ranks(self, memory: Summary, now: Round, survivors: Array | None) -> Array:
        chances = self.model.posterior(memory, self.prior).probability_best()
        means = jnp.where(memory.pulls > 0, memory.mean, -jnp.inf)
        return jnp.where(self._is_waiting(memory), means, chances)

    def _is_waiting(self, memory: Summary) -> Array | bool:
        """An unknown variance needs more than the one reward of each arm that all rules await."""
        if not isinstance(self.model, UnknownVariance):
            return False
        return self.model.posterior(memory, self.prior).df.min() == 0


class GLR(ModelledRule):
    """Stop once W(leader, b) - β is above `offset` for every other arm b (Chernoff's rule).

    W(a, b) is the least N_a KL_inf(a's data, at most u) + N_b KL_inf(b's data, at least u) over u.

    Attributes:
        delta: The chance of a wrong winner that is allowed.
        model: The laws among which KL_inf searches.
        threshold: β after n rewards. With "proved", the rule errs at most `delta` of the time on
            any arms in the model, under any policy. "heuristic" is log((log n + 1) / delta).
        offset: Added to β. Below 0 it voids the proof.
    """

    bar_name: ClassVar[str | None] = "offset"
    delta: Parameter = parameter(Domain(0, 1, open=True), default=0.05)
    model: Model = eqx.field(default_factory=models.Bernoulli)
    threshold: str = eqx.field(default="proved", static=True)
    offset: Parameter = parameter(default=0.0)

    def _check_structure(self) -> None:
        super()._check_structure()
        if self.threshold not in ("proved", "heuristic"):
            raise ValueError(
                f'GLR: threshold must be "proved" or "heuristic", not {self.threshold!r:.80}'
            )

    def update(self, memory: Summary, arm: Array, reward: Array, stream: Stream) -> Summary:
        return self.model.record(memory, arm, reward)

    def evaluate(self, memory: Summary, now: Round) -> tuple[Summary, Array]:
        memory, evidence = self.model.evidence(memory)
        n, rivals = memory.pulls.sum().astype(float), max(len(evidence) - 1, 1)
        if self.threshold == "heuristic":
            beta = jnp.log1p(jnp.log(n)) - jnp.log(self.delta)
        else:
            beta = pair_threshold(self.model, math.log(rivals) - jnp.log(self.delta), n)
        return memory, evidence.min() - beta

    def ranks(self, memory: Summary, now: Round, survivors: Array | None) -> Array:
        return jnp.where(memory.pulls > 0, memory.mean, -jnp.inf)
