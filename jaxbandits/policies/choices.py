"""The laws by which an arm is chosen. Each can be drawn from, and gives its probabilities."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.selection import argmax, argmax_and_scores, flip, one_hot, pick, weighted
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


class Contest(Choice):
    """The largest of a number for each arm, uniformly among exact ties."""

    @abc.abstractmethod
    def entries(self, stream: Stream) -> tuple[Array, Stream]:
        """Those numbers, and the stream that breaks their ties."""

    def sample(self, stream: Stream) -> Array:
        return argmax(*self.entries(stream))


@dataclasses.dataclass
class Largest(Contest):
    """The largest score."""

    scores: Array

    def entries(self, stream: Stream) -> tuple[Array, Stream]:
        return self.scores, stream

    @property
    def probabilities(self) -> Array:
        tied = (self.scores == self.scores.max()).astype(float)
        return tied / tied.sum()


@dataclasses.dataclass
class Dithered(Contest):
    """Any arm uniformly with probability `epsilon`, and otherwise the largest score."""

    scores: Array
    epsilon: Array

    def entries(self, stream: Stream) -> tuple[Array, Stream]:
        coin, ties = stream.split()
        return jnp.where(flip(self.epsilon, coin), 0, self.scores), ties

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
class LargestDraw(Contest):
    """The largest of a draw from each arm's posterior."""

    posterior: Any
    among: int

    @property
    def n_arms(self) -> int:
        return self.among

    def entries(self, stream: Stream) -> tuple[Array, Stream]:
        luck, ties = stream.split()
        return self.posterior.draw(luck), ties

    def draw(self, stream: Stream) -> tuple[Array, Array]:
        return argmax_and_scores(*self.entries(stream))

    @property
    def probabilities(self) -> Array:
        return self.posterior.probability_best()

    def log_density(self, outcome: Array) -> Array:
        return self.posterior.log_density(outcome).sum()
