"""Policies that draw each arm with a probability that is smooth in their parameters."""

import abc

import jax.numpy as jnp
from jax import Array

from ..numerics.tally import Tally
from ..parameters import POSITIVE, Parameter, by_path, parameter, stands_for
from .base import CHOOSING, Round
from .choices import Choice, Weighted
from .chooser import TallyChooser
from .index import Stats


class Softmax(TallyChooser):
    """Pull each arm once, then draw arms with probabilities ∝ exp(`logits`)."""

    @abc.abstractmethod
    def logits(self, stats: Stats) -> Array:
        """Each arm's log weight. `stats.variance` is not kept."""

    def next_choice(self, memory: Tally, now: Round) -> tuple[Tally, Choice]:
        logits, unpulled = self.logits(Stats.of(memory, now)), memory.pulls == 0
        weights = jnp.where(unpulled.any(), unpulled.astype(float), jnp.exp(logits - logits.max()))
        return memory, Weighted(weights)

    @stands_for(*CHOOSING)
    def scored_paths(self) -> set[str]:
        return set(by_path(self))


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
    def assumes_unit_range(self) -> bool:
        return True
