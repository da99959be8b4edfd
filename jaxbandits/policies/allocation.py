"""Allocation rules for experiments: a burn-in, a floor, and tempered probabilities."""

import dataclasses
import numbers
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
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
    stands_for,
)
from .base import CHOOSING, Memory, Round, State
from .choices import Choice
from .chooser import NO_DRAWS
from .coins import Coins
from .wrapper import Wrapper


@jax.tree_util.register_static
class _Untempered(int):
    """A power of 1 that is no parameter, so that no probability is needed to draw an arm."""


class Allocation(Wrapper):
    """Arm t mod K while t < `burn_in`; then arm a with chance floor + (1 - K floor) q_a.

    Here q_a = p_a^power / Σ p^power, and p are the probabilities of `policy`, which records every
    reward. It must be one whose probabilities follow from its data. `burn_in` is at most 2^24.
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

    def _check_structure(self) -> None:
        if not getattr(self.policy, "follows_its_data", True):
            raise TypeError(
                f"Allocation needs a policy whose probabilities follow from its data, and "
                f"{type(self.policy).__name__} follows a plan of its own, or does not say how "
                "it chooses"
            )
        super()._check_structure()

    def constraints(self) -> Any:
        power = jnp.asarray(self.power, float)
        message = f"Allocation: power must be {NON_NEGATIVE}, not {{}}"
        yield Constraint(NON_NEGATIVE.contains(power), message, (power,))
        message = "Allocation: burn_in must be at most 2^24 = 16,777,216, not {}"
        yield Constraint(self.burn_in <= 2**24, message, (self.burn_in,))  # float32 counts that far

    def review(self, arms: Arms) -> None:
        floor = np.asarray(self.floor)
        message = f"Allocation: floor must be at most 1/{arms.n_arms} on these arms, not {{}}"
        Constraint(floor * arms.n_arms <= 1 + 1e-6, message, (floor,)).enforce()
        super().review(arms)

    def next_choice(self, memory: Memory, now: Round) -> tuple[Memory, "_Allocated"]:
        drawn = isinstance(self.power, _Untempered)
        inner = now if drawn else now._replace(stream=NO_DRAWS)
        memory, choice = self.policy.next_choice(memory, inner)
        return memory, _Allocated(self, choice, now.t)

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        memory, choice = self.next_choice(memory, now)
        return memory, choice.sample(now.stream)

    @property
    @stands_for(*CHOOSING)
    def follows_its_data(self) -> bool:
        return True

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

    @stands_for(*CHOOSING)
    def probabilities(self, state: State) -> Array:
        return self.chances_in(state.chosen, self.policy.probabilities(state))

    @stands_for(*CHOOSING)
    def propensities(self, state: State) -> Array:
        """A burn-in counts as a uniform draw."""
        chances = self.mixed(self.policy.propensities(state))
        return jnp.where(self.is_burning_in(state.chosen), 1 / len(chances), chances)

    @stands_for(*CHOOSING)
    def coin_chances(self, coins: Coins, t: Array, horizon: int) -> Array:
        return self.chances_in(t, self.policy.coin_chances(self._translated(coins), t, horizon))

    @stands_for(*CHOOSING)
    def batch_law(self, coins: Coins, horizon: Array) -> tuple[Array, Any]:
        chances, turns = self.policy.batch_law(self._translated(coins), horizon)
        if not isinstance(turns, int):
            raise ValueError('method="leap" cannot allocate round a policy that takes turns')
        return self.mixed(chances), jnp.minimum(self.burn_in, horizon.astype(float)).astype(
            horizon.dtype
        )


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
