"""Policies that hold another, and change part of what it does."""

from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from ..arms.base import Arms, Support
from ..arms.standardised import Standardised
from ..numerics.estimates import numpy_for
from ..numerics.streams import Stream
from ..parameters import Constraint, Parameter, ordered, parameter, replaced, stands_for
from .base import LEARNING, PLAYING, SELECTING, Interval, Learner, Memory, Policy, Round, State
from .choices import Choice
from .coins import Coins, Leap
from .index import Stats


class Wrapper(Learner):
    """Plays as `policy` does, but for the methods that a subclass overrides.

    Override `translate` to change the rewards that it sees, or any method of `Learner`. The
    policy's checks of the arms stay, and so does each other power that still holds.
    """

    policy: Any

    def translate(self, reward: Array) -> Array:
        """The reward that `policy` is shown."""
        return reward

    def inner_memory(self, memory: Memory) -> Memory:
        """The memory of `policy`. Override it if `start` keeps more than that."""
        return memory

    def _check_structure(self) -> None:
        name = type(self).__name__
        if not isinstance(self.policy, Policy):
            raise TypeError(f"{name}: policy must be a policy such as UCB(), not {self.policy!r}")
        changed = [each for each in LEARNING[2:] if self._overrides(each)]
        if changed and not self.policy.steps_as_learner:
            raise TypeError(
                f"{name} overrides {changed[0]}, but {type(self.policy).__name__} plays by methods "
                "of its own that would pass it by; override translate, init or step instead"
            )

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Wrapper, method)

    @property
    def _learner(self) -> Any:
        if not isinstance(self.policy, Learner):
            raise TypeError(f"{self.policy!r} does not record and choose apart; see Learner")
        return self.policy

    @property
    def _units(self) -> tuple[Any, Any] | None:
        """The rewards that `policy` sees as 0, and a step of 1, if `translate` is that simple."""
        return None if self._overrides("translate") else (0.0, 1.0)

    # Playing.

    def start(self, n_arms: int) -> Memory:
        return self._learner.start(n_arms)

    def update(self, memory: Memory, arm: Array, reward: Array, stream: Stream) -> Memory:
        return self._learner.update(memory, arm, self._seen(reward), stream)

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        return self._learner.select(memory, now)

    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        if self.policy.steps_as_learner:
            return super().init(key, n_arms, horizon)
        return self.policy.init(key, n_arms, horizon)

    def step(self, state: Any, reward: Array) -> tuple[Any, Array]:
        if self.policy.steps_as_learner:
            return super().step(state, reward)
        return self.policy.step(state, self._seen(reward))

    def record(self, state: Any, arm: Array, reward: Array) -> Any:
        if self.policy.steps_as_learner:
            return super().record(state, arm, reward)
        return self._learner.record(state, arm, self._seen(reward))

    def choose(self, state: Any) -> tuple[Any, Array]:
        return (
            super().choose(state) if self.policy.steps_as_learner else self._learner.choose(state)
        )

    def _seen(self, reward: Any) -> Array:
        return jnp.asarray(self.translate(jnp.asarray(reward, float)), float)

    def _inner_state(self, state: Any) -> Any:
        if isinstance(state, State):
            return state._replace(memory=self.inner_memory(state.memory))
        return state

    def unconverged(self, state: Any) -> Array:
        return self.policy.unconverged(self._inner_state(state))

    def survivors(self, state: Any, /) -> Array | None:
        return self.policy.survivors(self._inner_state(state))

    # The policy's checks.

    def requirements(self, support: Support) -> Iterator[Constraint]:
        if not self._overrides("translate"):
            yield from self.policy.requirements(support)
            return
        ends = self._seen(support.low), self._seen(support.high)
        seen = support._replace(low=jnp.minimum(*ends), high=jnp.maximum(*ends))
        for need in self.policy.requirements(seen):
            yield need._replace(message=f"After {type(self).__name__}: {need.message}")

    def review(self, arms: Arms) -> None:
        if not self._overrides("translate"):
            self.policy.review(arms)
        elif self._units:
            self.policy.review(Standardised(arms, *self._units))

    def prepared_for(self, n_arms: int, horizon: int) -> Self:
        inner = self.policy.prepared_for(n_arms, horizon)
        return self if inner is self.policy else replaced(self, policy=inner)

    def finest_gaps(self, means: Any, horizon: int) -> Any:
        own, xp = super().finest_gaps(means, horizon), numpy_for((self, means))
        if self._units is None:
            return own
        zero, step = (xp.asarray(x, float)[..., None] for x in self._units)
        inner = step * self.policy.finest_gaps((means - zero) / xp.where(step, step, 1), horizon)
        return xp.where(step > 1e-5 * abs(zero), xp.maximum(own, inner), xp.inf)

    @property
    @stands_for("translate")
    def assumes_unit_range(self) -> bool:
        return self.policy.assumes_unit_range

    @property
    def assumes_only_a_range(self) -> bool:
        return self.policy.assumes_only_a_range

    # The policy's other powers.

    @property
    @stands_for(*PLAYING)
    def steps_as_learner(self) -> bool:
        return self.policy.steps_as_learner

    @property
    @stands_for(*PLAYING, "start", "update", "translate")
    def memory_is_tally(self) -> bool:
        return self.policy.memory_is_tally

    @property
    def commits(self) -> bool:
        return self.policy.commits

    def stretch(self, memory: Memory, arm: Array) -> Array:
        return self.policy.stretch(self.inner_memory(memory), arm)

    @property
    @stands_for(*PLAYING, "start", "update")
    def takes_blocks(self) -> bool:
        return self.policy.takes_blocks

    def update_block(self, memory: Memory, arm: Array, rewards: Array, count: Array) -> Memory:
        return self.policy.update_block(memory, arm, jax.vmap(self._seen)(rewards), count)

    @stands_for(*SELECTING, "start", "stretch")
    def probabilities(self, state: Any) -> Array:
        return self.policy.probabilities(state)

    @stands_for(*SELECTING, "start", "stretch", "probabilities")
    def propensities(self, state: Any) -> Array:
        return self.policy.propensities(state)

    @stands_for("step")
    def require_late_feedback(self) -> None:
        self.policy.require_late_feedback()

    @property
    @stands_for(*SELECTING, "start", "commits")
    def follows_its_data(self) -> bool:
        return self.policy.follows_its_data

    @stands_for(*LEARNING, "commits")
    def batch_law(self, coins: Coins, horizon: Array) -> tuple[Array, Any]:
        return self.policy.batch_law(self._translated(coins), horizon)

    def next_choice(self, memory: Memory, now: Round) -> tuple[Memory, Choice]:
        return self.policy.next_choice(memory, now)

    def _translated(self, coins: Coins) -> Coins:
        return coins._replace(loss=self._seen(coins.loss), win=self._seen(coins.win))

    @stands_for(*LEARNING, "stretch", "commits")
    def leap_rule(self, coins: Coins, now: Round, last: Leap) -> Leap:
        return self.policy.leap_rule(self._translated(coins), now, last)

    @stands_for(*LEARNING, "commits")
    def coin_chances(self, coins: Coins, t: Array, horizon: int) -> Array:
        return self.policy.coin_chances(self._translated(coins), t, horizon)

    @property
    def coin_cost(self) -> int:
        return self.policy.coin_cost

    @stands_for(*LEARNING, "commits")
    def passes_in_turn(self, n_arms: int, horizon: Array) -> Array | float | None:
        return self.policy.passes_in_turn(n_arms, horizon) if self._units else None

    def index_interval(self, memory: Memory, now: Round) -> Interval:
        if self._units is None:
            return super().index_interval(memory, now)
        found = self.policy.index_interval(self.inner_memory(memory), now)
        zero, step = self._units
        return found._replace(lower=zero + step * found.lower, upper=zero + step * found.upper)

    @stands_for(*LEARNING)
    def fluid_index(self, stats: Stats) -> Array:
        if self._units is None:
            return super().fluid_index(stats)
        mean, variance = self._seen(stats.mean), stats.variance / self._units[1] ** 2
        return self.policy.fluid_index(stats._replace(mean=mean, variance=variance))

    def seen_mean(self, mean: Array) -> Array:
        return self.policy.seen_mean(self._seen(mean))

    @stands_for(*LEARNING, "commits")
    def scored_paths(self) -> set[str]:
        return {f"policy.{path}" for path in self.policy.scored_paths()}

    def sightings(self, rounds: Array) -> dict[str, Array]:
        return {f"policy.{path}": seen for path, seen in self.policy.sightings(rounds).items()}


class Rescaled(Wrapper):
    """Show `policy` each reward as (reward - low) / (high - low).

    Regret and reward stay in the arms' own units. Nothing is clipped.
    """

    low: Parameter = parameter(assumption=True)
    high: Parameter = parameter(assumption=True)

    def constraints(self) -> Iterator[Constraint]:
        yield ordered(self.low, self.high, "Rescaled")

    def translate(self, reward: Array) -> Array:
        reward, low, high = jnp.broadcast_arrays(reward, self.low, self.high)
        return jnp.where(reward == high, 1, (reward - low) / (high - low))  # 1 despite rounding

    @property
    @stands_for("translate")
    def _units(self) -> tuple[Array, Array]:
        low, high = jnp.broadcast_arrays(self.low, self.high)
        return low, high - low
