"""Successive elimination."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..choices import Certain, Choice
from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import NON_NEGATIVE, Parameter, parameter
from .base import Learner, Round, State


class ActiveSet(NamedTuple):
    tally: Tally
    active: Array  # [K]
    last: Array  # the arm chosen last, or -1


class SuccessiveElimination(Learner):
    """Pull the active arms in order, and after each pass drop those that are clearly worse.

    An arm goes when its mean + r is below another active arm's mean - r, where
    r = √(alpha log T / pulls). It assumes rewards in [0, 1] (Even-Dar, Mannor and Mansour, 2006).
    """

    alpha: Parameter = parameter(NON_NEGATIVE, default=2.0)

    def radius(self, tally: Tally, horizon: Array) -> Array:
        radius = jnp.sqrt(self.alpha * jnp.log(horizon.astype(float)) / tally.size)
        return jnp.where(tally.pulls == 0, jnp.inf, radius)

    def remaining(self, tally: Tally, active: Array, horizon: Array) -> Array:
        """Which `active` arms outlast a pass."""
        mean, radius = tally.mean, self.radius(tally, horizon)
        return active & (mean + radius >= jnp.max(mean - radius, where=active, initial=-jnp.inf))

    def start(self, n_arms: int) -> ActiveSet:
        return ActiveSet(Tally.empty(n_arms), jnp.ones(n_arms, bool), jnp.int32(-1))

    def update(self, memory: ActiveSet, arm: Array, reward: Array, stream: Stream) -> ActiveSet:
        return memory._replace(tally=memory.tally.record(arm, reward))

    def choice(self, memory: ActiveSet, now: Round) -> tuple[ActiveSet, Choice]:
        tally, active, last = memory
        n_arms = len(active)
        arms = jnp.arange(n_arms, dtype=jnp.int32)
        following = jnp.min(arms, where=active & (arms > last), initial=n_arms)
        mid_pass = following < n_arms
        active = jnp.where(mid_pass, active, self.remaining(tally, active, now.horizon))
        arm = jnp.where(mid_pass, following, jnp.min(arms, where=active, initial=n_arms))
        return ActiveSet(tally, active, arm), Certain(arm, n_arms)

    def survivors(self, state: State, /) -> Array:
        return self.select(state.memory, state.round)[0].active

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(unit_range=True, schedule=True)
