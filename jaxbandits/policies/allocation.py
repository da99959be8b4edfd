"""Allocation rules for experiments: a burn-in, a floor, and tempered probabilities."""

import dataclasses
import numbers
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.assumptions import Assumptions
from ..arms.base import Arms
from ..choices import Choice
from ..numerics.selection import one_hot, weighted
from ..numerics.streams import Stream
from ..parameters import (
    NON_NEGATIVE,
    PROBABILITY,
    Constraint,
    Domain,
    Parameter,
    Spec,
    as_floats,
    parameter,
    plays_as,
)
from .base import NO_DRAWS, Memory, Policy, Round, choice_of
from .unwrapping import unwrapped
from .wrapper import Wrapper


@jax.tree_util.register_static
class _Untempered(int):
    """A power of 1 that is no parameter, so that no probability is needed to draw an arm."""


class Allocation(Wrapper):
    """Arm t mod K while t < `burn_in`; then arm a with chance floor + (1 - K floor) q_a.

    Here q_a = p_a^power / Σ p^power, and p are the probabilities of `policy`, which records every
    reward. It must give its `choice`, and follow no plan. `burn_in` is at most 2^24.
    """

    burn_in: Parameter = parameter(Domain(0, whole=True), default=0, assumption=True)
    floor: Parameter = parameter(PROBABILITY, default=0.0, assumption=True)
    power: Parameter = eqx.field(default=1, metadata={"spec": Spec(NON_NEGATIVE, floats=False)})
    _cell: int | None = eqx.field(default=None, init=False, repr=False, static=True)  # for replays

    def __post_init__(self) -> None:
        if isinstance(self.power, numbers.Real) and self.power == 1:
            self.power = _Untempered(1)
            return
        with jax.ensure_compile_time_eval():
            self.power = as_floats(self.power, "Allocation: power")

    def constraints(self) -> Any:
        power = jnp.asarray(self.power, float)
        message = f"Allocation: power must be {NON_NEGATIVE}, not {{}}"
        yield Constraint(NON_NEGATIVE.contains(power), message, (power,))
        message = "Allocation: burn_in must be at most 2^24 = 16,777,216, not {}"
        yield Constraint(self.burn_in <= 2**24, message, (self.burn_in,))  # float32 counts that far

    @property
    def assumptions(self) -> Assumptions:
        inner = super().assumptions

        def check(arms: Arms) -> None:
            floor = np.asarray(self.floor)
            message = f"Allocation: floor must be at most 1/{arms.n_arms} on these arms, not {{}}"
            Constraint(floor * arms.n_arms <= 1 + 1e-6, message, (floor,)).enforce()
            inner.check(arms)

        return inner._replace(check=check)

    def choice(self, memory: Memory, now: Round) -> tuple[Memory, Choice]:
        drawn = isinstance(self.power, _Untempered)
        inner = now if drawn else now._replace(stream=NO_DRAWS)
        memory, choice = choice_of(self.policy, memory, inner)
        return memory, _Allocated(self, choice, now.t)

    @property
    def cell(self) -> int:
        """Of the round's stream: one that neither the policy nor an allocation in it draws from."""
        inner = jax.tree.leaves(self.policy, is_leaf=lambda node: isinstance(node, Allocation))
        free = min((x.cell - 1 for x in inner if isinstance(x, Allocation)), default=2**24 - 5)
        return self._cell or free

    def mixed(self, chances: Array) -> Array:
        """The probabilities after the burn-in, from those of `policy`."""
        if not isinstance(self.power, _Untempered):
            chances = (chances / chances.max()) ** self.power
        rest = 1 - len(chances) * self.floor
        return self.floor + jnp.where(rest < -1e-6, jnp.nan, rest.clip(0)) * chances / chances.sum()

    def is_burning_in(self, t: Array) -> Array:
        return t.astype(float) < self.burn_in

    def chances_in(self, t: Array, chances: Array) -> Array:
        turn = one_hot(t % len(chances), len(chances)).astype(float)
        return jnp.where(self.is_burning_in(t), turn, self.mixed(chances))


def propensities(policy: Policy, state: Any) -> Array:
    """The probabilities that weigh the next reward in an estimate. A burn-in counts as uniform."""
    if not plays_as(rule := unwrapped(policy).policy, [Allocation]):
        return policy.probabilities(state)
    chances = rule.mixed(propensities(rule.policy, state))
    return jnp.where(rule.is_burning_in(state.chosen), 1 / len(chances), chances)


@dataclasses.dataclass
class _Allocated(Choice):
    rule: Allocation
    inner: Choice
    t: Array

    @property
    def n_arms(self) -> int:
        return self.inner.n_arms

    def sample(self, stream: Stream) -> Array:
        floor, n_arms = self.rule.floor, self.n_arms
        if isinstance(self.rule.power, _Untempered):
            place = Stream(stream.key, stream.position, self.rule.cell).uniform() / floor
            arm = jnp.where(place < n_arms, place.astype(jnp.int32), self.inner.sample(stream))
            arm = jnp.where(n_arms * floor > 1 + 1e-6, -1, arm)
        else:
            chances = self.rule.mixed(self.inner.probabilities)
            arm = weighted(jnp.where(chances == chances.max(), 1, chances / chances.max()), stream)
        return jnp.where(self.rule.is_burning_in(self.t), self.t % n_arms, arm)

    @property
    def probabilities(self) -> Array:
        return self.rule.chances_in(self.t, self.inner.probabilities)
