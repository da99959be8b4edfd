"""The laws by which an arm is chosen. Each can be drawn from, and gives its probabilities."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.selection import argmax, flip, one_hot, pick, weighted
from ..numerics.streams import Stream


class Choice(abc.ABC):
    @abc.abstractmethod
    def sample(self, stream: Stream) -> Array:
        """An arm."""

    @property
    @abc.abstractmethod
    def probabilities(self) -> Array:
        """Each arm's chance: [K]."""

    @property
    def n_arms(self) -> int:
        return len(jax.eval_shape(lambda: self.probabilities))

    def draw(self, stream: Stream) -> tuple[Array, Array]:
        """The arm that `sample` gives, and the random outcome that sets it."""
        arm = self.sample(stream)
        return arm, arm

    def log_density(self, outcome: Array) -> Array:
        """Of such an outcome, up to terms that are free of the policy's parameters."""
        return jnp.log(pick(self.probabilities, outcome))


@dataclasses.dataclass
class Certain(Choice):
    arm: Array
    among: int

    def sample(self, stream: Stream) -> Array:
        return self.arm

    @property
    def probabilities(self) -> Array:
        return one_hot(self.arm, self.among).astype(float)


@dataclasses.dataclass
class Largest(Choice):
    """The largest score, uniformly among exact ties."""

    scores: Array

    def sample(self, stream: Stream) -> Array:
        return argmax(self.scores, stream)

    @property
    def probabilities(self) -> Array:
        tied = (self.scores == self.scores.max()).astype(float)
        return tied / tied.sum()


@dataclasses.dataclass
class Dithered(Choice):
    """Any arm uniformly with probability `epsilon`, and otherwise the largest score."""

    scores: Array
    epsilon: Array

    def sample(self, stream: Stream) -> Array:
        coin, ties = stream.split()
        return argmax(jnp.where(flip(self.epsilon, coin), 0, self.scores), ties)

    @property
    def probabilities(self) -> Array:
        greedy = Largest(self.scores).probabilities
        return self.epsilon / len(greedy) + (1 - self.epsilon) * greedy


@dataclasses.dataclass
class Weighted(Choice):
    """In proportion to weights, of which the largest is 1."""

    weights: Array

    def sample(self, stream: Stream) -> Array:
        return weighted(self.weights, stream)

    @property
    def probabilities(self) -> Array:
        return self.weights / self.weights.sum()


@dataclasses.dataclass
class LargestDraw(Choice):
    """The largest of a draw from each arm's posterior."""

    posterior: Any
    among: int

    @property
    def n_arms(self) -> int:
        return self.among

    def sample(self, stream: Stream) -> Array:
        luck, ties = stream.split()
        return argmax(self.posterior.draw(luck), ties)

    def draw(self, stream: Stream) -> tuple[Array, Array]:
        luck, ties = stream.split()
        draws = self.posterior.draw(luck)
        return argmax(draws, ties), draws

    @property
    def probabilities(self) -> Array:
        return self.posterior.probability_best()

    def log_density(self, outcome: Array) -> Array:
        return self.posterior.log_density(outcome).sum()
