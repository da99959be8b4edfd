"""Learners that say how they choose, and so have probabilities and all that follows from them."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.programs import depends
from ..numerics.streams import Stream, Words
from ..numerics.tally import Tally
from ..parameters import stands_for
from .base import PLAYING, SELECTING, Learner, Memory, Policy, Round, State
from .choices import Choice
from .coins import Coins


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _NoDraws(Stream):
    def bits(self) -> Words:
        raise NotImplementedError(
            "this policy's index draws random numbers, so it has no known probabilities, and no "
            "exact or fluid regret; use simulate or expected_regret"
        )


NO_DRAWS = _NoDraws((np.uint32(0), np.uint32(0)), np.uint32(0))  # type: ignore[arg-type]
"""The stream for a formula that must not be random."""


class Chooser(Learner):
    """A learner whose `select` draws from the law that `next_choice` gives."""

    @abc.abstractmethod
    def next_choice(self, memory: Memory, now: Round) -> tuple[Memory, Choice]:
        """The memory once the choice is weighed, and its law."""

    def after_choice(self, memory: Memory, arm: Array) -> Memory:
        """The memory once `arm` is drawn."""
        return memory

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        memory, choice = self.next_choice(memory, now)
        arm = choice.sample(now.stream)
        return self.after_choice(memory, arm), arm

    @stands_for(*SELECTING)
    def probabilities(self, state: State) -> Array:
        afresh = self.next_choice(state.memory, state.round._replace(stream=NO_DRAWS))[1]
        chances = afresh.probabilities
        if not self.commits:
            return chances
        return jnp.where(state.owed > 0, jax.nn.one_hot(state.arm, len(chances)), chances)

    @property
    @stands_for(*SELECTING, "after_choice")
    def follows_its_data(self) -> bool:
        return not self.commits

    def memory_of(self, coins: Coins) -> Memory | None:
        """The memory after these rewards in any order, if they settle it."""
        return coins.tally if self.memory_is_tally else None

    def _chances_after(self, coins: Coins, t: Array, horizon: Array) -> Array | None:
        if self.follows_its_data and (memory := self.memory_of(coins)) is not None:
            after, choice = self.next_choice(memory, Round(t, horizon, NO_DRAWS))
            if after is memory:
                return choice.probabilities
        return None

    def coin_chances(self, coins: Coins, t: Array, horizon: int) -> Array:
        chances = (
            self._chances_after(coins, t, jnp.int32(horizon)) if self.memory_is_tally else None
        )
        return Policy.coin_chances(self, coins, t, horizon) if chances is None else chances

    def batch_law(self, coins: Coins, horizon: Array) -> tuple[Array, Any]:
        chances = self._chances_after(coins, horizon, horizon)
        if chances is None or depends(lambda t: self._chances_after(coins, t, horizon), horizon):
            return Policy.batch_law(self, coins, horizon)
        return chances, 0


class TallyChooser(Chooser):
    """A chooser whose memory is each arm's pulls and total reward."""

    def keeps_variance(self, n_arms: int) -> bool:
        return False

    def start(self, n_arms: int) -> Tally:
        return Tally.empty(n_arms, self.keeps_variance(n_arms))

    def update(self, memory: Tally, arm: Array, reward: Array, stream: Stream) -> Tally:
        return memory.record(arm, reward)

    @property
    @stands_for(*PLAYING, "start", "update")
    def memory_is_tally(self) -> bool:
        return True
