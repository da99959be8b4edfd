"""Policies that follow the best mean so far, and explore blindly or not at all."""

import abc

import jax.numpy as jnp
from jax import Array

from ..numerics.tally import Tally
from ..parameters import (
    NON_NEGATIVE,
    PROBABILITY,
    Parameter,
    by_path,
    parameter,
    specs_by_path,
    stands_for,
)
from .base import CHOOSING, Round
from .choices import Choice, Dithered
from .chooser import TallyChooser
from .index import IndexPolicy, Stats, unpulled_first


class Greedy(IndexPolicy):
    """Pull each arm once, then the one with the largest mean."""

    def index(self, stats: Stats) -> Array:
        return stats.mean

    @stands_for("index")
    def fluid_index(self, stats: Stats) -> Array:
        raise TypeError(
            "Greedy's regret comes from bad luck, which fluid_regret leaves out; "
            "use expected_regret"
        )


class Dithering(TallyChooser):
    """With some probability pull any arm uniformly, and otherwise act as `Greedy`."""

    @abc.abstractmethod
    def exploration(self, n_arms: int, now: Round) -> Array:
        """That probability."""

    def next_choice(self, memory: Tally, now: Round) -> tuple[Tally, Choice]:
        epsilon = self.exploration(len(memory.pulls), now)
        return memory, Dithered(unpulled_first(memory.pulls, memory.mean), epsilon)

    @stands_for(*CHOOSING)
    def scored_paths(self) -> set[str]:
        return set(by_path(self))

    def sightings(self, rounds: Array) -> dict[str, Array]:
        rates = (path for path, spec in specs_by_path(self).items() if spec.domain.low == 0)
        return {path: by_path(self)[path] * rounds for path in rates}


class EpsilonGreedy(Dithering):
    """Explore uniformly with probability `epsilon`, and otherwise act as `Greedy`."""

    epsilon: Parameter = parameter(PROBABILITY, default=0.1)

    def exploration(self, n_arms: int, now: Round) -> Array:
        return self.epsilon


class DecayingEpsilonGreedy(Dithering):
    """`EpsilonGreedy` with epsilon = min(1, scale (K log n / n)^(1/3)) in round n."""

    scale: Parameter = parameter(NON_NEGATIVE, default=1.0)

    def exploration(self, n_arms: int, now: Round) -> Array:
        n = now.t.astype(float) + 1
        cube_root = jnp.exp(jnp.log(n_arms * jnp.log(n) / n) / 3)  # cbrt does not vectorise
        return jnp.minimum(1, self.scale * cube_root)
