"""The laws by which an arm is chosen, which a learner's `choice` returns."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .numerics.selection import argmax, flip, one_hot, pick, weighted
from .numerics.streams import Stream

__all__ = ["Argmax", "Choice", "Weighted"]


class Choice(abc.ABC):
    """A law over the arms, which can be drawn from and gives its probabilities."""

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
class Argmax(Choice):
    """The arm with the largest score, uniformly among exact ties."""

    scores: Array

    def __post_init__(self) -> None:
        self.scores = _one_for_each_arm(self.scores, "Argmax: scores")

    def sample(self, stream: Stream) -> Array:
        return argmax(self.scores, stream)

    @property
    def probabilities(self) -> Array:
        tied = (self.scores == self.scores.max()).astype(float)
        return tied / tied.sum()


@dataclasses.dataclass
class EpsilonGreedyChoice(Choice):
    """Any arm uniformly with probability `epsilon`, and otherwise the largest score."""

    scores: Array
    epsilon: Array

    def sample(self, stream: Stream) -> Array:
        coin, ties = stream.split()
        return argmax(jnp.where(flip(self.epsilon, coin), 0, self.scores), ties)

    @property
    def probabilities(self) -> Array:
        greedy = Argmax(self.scores).probabilities
        return self.epsilon / len(greedy) + (1 - self.epsilon) * greedy


@dataclasses.dataclass
class Proportional(Choice):
    """In proportion to weights, of which the largest is 1."""

    weights: Array

    def sample(self, stream: Stream) -> Array:
        return weighted(self.weights, stream)

    @property
    def probabilities(self) -> Array:
        return self.weights / self.weights.sum()


@dataclasses.dataclass
class Weighted(Proportional):
    """Each arm in proportion to its weight. Weights are finite, at least 0, and not all 0."""

    def __post_init__(self) -> None:
        self.weights = _one_for_each_arm(self.weights, "Weighted: weights").astype(float)

    def sample(self, stream: Stream) -> Array:
        top = self.weights.max()
        valid = (self.weights.min() >= 0) & (top > 0) & (top < jnp.inf)
        scaled = jnp.where(self.weights == top, 1, self.weights / top)
        # The second half of the stream may have gone into the weights.
        return weighted(jnp.where(valid, scaled, jnp.nan), stream.split()[0])


@dataclasses.dataclass
class LargestDraw(Choice):
    """The largest of a draw from each arm's posterior."""

    posterior: Any
    among: int

    @property
    def n_arms(self) -> int:
        return self.among

    def sample(self, stream: Stream) -> Array:
        return self.draw(stream)[0]

    def draw(self, stream: Stream) -> tuple[Array, Array]:
        own, ties = stream.split()
        draws = self.posterior.draw(own)
        return argmax(draws, ties), draws

    @property
    def probabilities(self) -> Array:
        return self.posterior.probability_best()

    def log_density(self, outcome: Array) -> Array:
        return self.posterior.log_density(outcome).sum()


def _one_for_each_arm(values: Any, name: str) -> Array:
    if (values := jnp.asarray(values)).ndim != 1:
        raise ValueError(f"{name} must have one number for each arm, not shape {values.shape}")
    return values
