"""Playing instances with different numbers of arms in one program."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from ..numerics.selection import argmax
from ..parameters import Domain, Parameter, as_given, parameter
from .base import Memory, Round
from .wrapper import Wrapper


class FirstArms(Wrapper):
    """Make the choices of `policy` on the first `count` arms, as if there were no others.

    It is for a policy that `ignores_spare_arms`, and rewards that are never below 0.
    """

    count: Parameter = parameter(Domain(1, whole=True))

    def prepared_for(self, n_arms: int, horizon: int) -> Self:
        return super().prepared_for(as_given(self.count), horizon)

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        count = jnp.asarray(self.count).astype(jnp.int32)
        memory, contest = self.policy.choice_among(memory, now, count)
        scores, ties = contest.entries(now.stream)
        real = jnp.arange(len(scores), dtype=jnp.int32) < count
        above_spares = jnp.maximum(scores, jnp.finfo(scores.dtype).min)
        arm = argmax(jnp.where(real, above_spares, -jnp.inf), ties)
        return self.policy.after_choice(memory, arm), arm
