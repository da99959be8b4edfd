"""Policies that draw each arm with a probability that is smooth in their parameters."""

import abc

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..choices import Choice, Proportional
from ..numerics.tally import Tally
from ..parameters import POSITIVE, Parameter, parameter
from .base import Round
from .index import Stats, TallyLearner


class Softmax(TallyLearner):
    """Pull each arm once, then draw arms with probabilities ∝ exp(`logits`)."""

    @abc.abstractmethod
    def logits(self, stats: Stats) -> Array:
        """Each arm's log weight. `stats.variance` is not kept."""

    def choice(self, memory: Tally, now: Round) -> tuple[Tally, Choice]:
        logits, unpulled = self.logits(Stats.of(memory, now)), memory.pulls == 0
        weights = jnp.where(unpulled.any(), unpulled.astype(float), jnp.exp(logits - logits.max()))
        return memory, Proportional(weights)


class Boltzmann(Softmax):
    """Pull each arm once, then draw arms with probabilities ∝ exp(mean / temperature)."""

    temperature: Parameter = parameter(POSITIVE)

    def logits(self, stats: Stats) -> Array:
        return (stats.mean - stats.mean.max()) / self.temperature


class SoftElim(Softmax):
    """Pull each arm once, then draw arms ∝ exp(-2 pulls (best mean - mean)² / theta²).

    Boutilier et al. (NeurIPS 2020).
    """

    theta: Parameter = parameter(POSITIVE)

    def logits(self, stats: Stats) -> Array:
        return -2 * stats.pulls * ((stats.mean.max() - stats.mean) / self.theta) ** 2

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(unit_range=True)
