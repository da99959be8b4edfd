"""What a policy is told of Bernoulli arms where no round is played: in leaps, and exact regret."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..numerics.tally import Spread, Sum, Tally

FULL_STRIDE = 0.95


class Coins(NamedTuple):
    """Each arm's pulls and wins, and the rewards that the policy sees for a loss and a win."""

    pulls: Array
    wins: Array
    loss: Array | float = 0.0
    win: Array | float = 1.0

    @property
    def tally(self) -> Tally:
        step, zeros = self.win - self.loss, jnp.zeros_like(self.wins)
        total = self.pulls.astype(float) * self.loss + self.wins * step
        spread = Spread(zeros + self.loss, *(Sum(self.wins * step**n, zeros) for n in (1, 2)))
        return Tally(self.pulls, Sum(total, zeros), spread)

    @property
    def worst(self) -> Array:
        return jnp.minimum(self.loss, self.win)


class Leap(NamedTuple):
    """For `rounds` rounds, the arms marked in `arms` are certain to be pulled in turn."""

    arms: Array
    rounds: Array
    stride: Array | float = FULL_STRIDE  # how much of its estimate an index policy tries next
    arm: Array | None = None  # given by a rule that always marks just one

    def pulls(self, rounds: Array) -> Array:
        """Each arm's pulls in the first `rounds` rounds."""
        passes, extra = jnp.divmod(rounds, self.arms.sum())
        return jnp.where(self.arms, passes + (jnp.cumsum(self.arms) <= extra), 0)
