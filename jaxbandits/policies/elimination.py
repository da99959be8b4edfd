"""Successive elimination."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import NON_NEGATIVE, Parameter, parameter, stands_for
from .base import CHOOSING, Interval, Round, State
from .choices import Certain, Choice
from .chooser import Chooser
from .coins import Coins, Leap


class Contest(NamedTuple):
    tally: Tally
    active: Array  # [K]
    last: Array  # the arm chosen last, or -1


class SuccessiveElimination(Chooser):
    """Pull the active arms in order, and after each pass drop those that are clearly worse.

    An arm goes when its mean + r is below another active arm's mean - r, where
    r = √(alpha log T / pulls). It assumes rewards in [0, 1] (Even-Dar, Mannor and Mansour, 2006).
    """

    alpha: Parameter = parameter(NON_NEGATIVE, default=2.0)

    def radius(self, tally: Tally, horizon: Array) -> Array:
        radius = jnp.sqrt(self.alpha * jnp.log(horizon.astype(float)) / tally.size)
        return jnp.where(tally.pulls == 0, jnp.inf, radius)

    def survivors(self, tally: Any, active: Any = None, horizon: Any = None) -> Array:
        """Which `active` arms outlast a pass. Given a state alone, it is `Policy.survivors`."""
        if isinstance(state := tally, State):
            return self.select(state.memory, state.round)[0].active
        mean, radius = tally.mean, self.radius(tally, horizon)
        return active & (mean + radius >= jnp.max(mean - radius, where=active, initial=-jnp.inf))

    def start(self, n_arms: int) -> Contest:
        return Contest(Tally.empty(n_arms), jnp.ones(n_arms, bool), jnp.int32(-1))

    def update(self, memory: Contest, arm: Array, reward: Array, stream: Stream) -> Contest:
        return memory._replace(tally=memory.tally.record(arm, reward))

    def next_choice(self, memory: Contest, now: Round) -> tuple[Contest, Choice]:
        tally, active, last = memory
        n_arms = len(active)
        arms = jnp.arange(n_arms, dtype=jnp.int32)
        following = jnp.min(arms, where=active & (arms > last), initial=n_arms)
        mid_pass = following < n_arms
        active = jnp.where(mid_pass, active, self.survivors(tally, active, now.horizon))
        arm = jnp.where(mid_pass, following, jnp.min(arms, where=active, initial=n_arms))
        return Contest(tally, active, arm), Certain(arm, n_arms)

    @property
    def assumes_unit_range(self) -> bool:
        return True

    @property
    def follows_its_data(self) -> bool:
        return False

    def index_interval(self, memory: Contest, now: Round) -> Interval:
        mean, radius = memory.tally.mean, self.radius(memory.tally, now.horizon)
        return Interval(mean - radius, mean + radius, active=self.select(memory, now)[0].active)

    @stands_for(*CHOOSING, "radius", "survivors")
    def leap_rule(self, coins: Coins, now: Round, last: Leap) -> Leap:
        """A pass widens the spread of the active arms' wins by 1 at most."""
        tally, wins = coins.tally, coins.wins
        active = self.survivors(tally, last.arms, now.horizon)
        spread = wins.max(where=active, initial=0) - wins.min(where=active, initial=jnp.inf)
        width = jnp.max(2 * self.radius(tally, now.horizon) * tally.size, where=active, initial=0)
        allowed = jnp.where(width > 0, width / jnp.abs(coins.win - coins.loss), 0)
        passes = jnp.where(now.t == 0, 1, jnp.clip(allowed - spread, 1, now.horizon))
        rounds = passes.astype(jnp.int64) * active.sum()
        return Leap(active, jnp.where(active.sum() == 1, now.horizon, rounds))
