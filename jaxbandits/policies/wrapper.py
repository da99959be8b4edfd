"""Policies that hold another, and change part of what it does."""

from collections.abc import Iterator
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from ..arms.assumptions import Assumptions
from ..arms.base import Arms, Support
from ..arms.standardised import Standardised
from ..choices import Choice
from ..numerics.streams import Stream
from ..parameters import Constraint, Parameter, ordered, overrides, parameter, replaced
from .base import PLAYING, Learner, Memory, Policy, Round, State, choice_of, plays_by

LEARNING = ("start", "update", "choice", "select", "committed_rounds")


class Wrapper(Learner):
    """Plays as `policy` does, but for the methods that a subclass overrides.

    Override `translate` to change the rewards that it sees, or any method of `Learner`. The
    policy's assumptions stay, and are applied to the translated rewards.
    """

    policy: Any

    def translate(self, reward: Array) -> Array:
        """The reward that `policy` is shown."""
        return reward

    def inner_memory(self, memory: Memory) -> Memory:
        """The memory of `policy`. Override it if `start` keeps more than that."""
        return memory

    def _check_structure(self) -> None:
        name, inner = type(self).__name__, type(self.policy).__name__
        if not isinstance(self.policy, Policy):
            raise TypeError(f"{name}: policy must be a policy such as UCB(), not {self.policy!r}")
        changed = [x for x in ("record", "choose", *LEARNING) if overrides(self, Wrapper, x)]
        if "choice" in changed and (
            self.policy.assumptions.schedule or not has_choice(self.policy)
        ):
            raise TypeError(
                f"{name} needs a policy whose probabilities follow from its data, and {inner} "
                "follows a plan of its own, or does not give its choice"
            )
        if changed and not steps_as_learner(self.policy):
            raise TypeError(
                f"{name} overrides {changed[0]}, but {inner} plays by methods of its own that "
                "would pass it by; override translate, init or step instead"
            )

    @property
    def assumptions(self) -> Assumptions:
        inner = self.policy.assumptions
        if not overrides(self, Wrapper, "translate"):
            return inner

        def requirements(support: Support) -> Iterator[Constraint]:
            ends = translated(self, support.low), translated(self, support.high)
            seen = support._replace(low=jnp.minimum(*ends), high=jnp.maximum(*ends))
            for need in inner.requirements(seen):
                yield need._replace(message=f"After {type(self).__name__}: {need.message}")

        def check(arms: Arms) -> None:
            if units := units_of(self):
                inner.check(Standardised(arms, *units))

        return inner._replace(requirements=requirements, check=check, unit_range=False)

    def prepare(self, n_arms: int, horizon: int) -> Self:
        inner = self.policy.prepare(n_arms, horizon)
        return self if inner is self.policy else replaced(self, policy=inner)

    def start(self, n_arms: int) -> Memory:
        return _learner(self).start(n_arms)

    def update(self, memory: Memory, arm: Array, reward: Array, stream: Stream) -> Memory:
        return _learner(self).update(memory, arm, translated(self, reward), stream)

    def choice(self, memory: Memory, now: Round) -> tuple[Memory, Choice]:
        return choice_of(self.policy, memory, now)

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        if overrides(self, Wrapper, "choice"):
            return super().select(memory, now)
        return _learner(self).select(memory, now)

    def committed_rounds(self, memory: Memory, arm: Array) -> Array | int:
        return _learner(self).committed_rounds(self.inner_memory(memory), arm)

    def unconverged(self, state: Any) -> Array:
        return self.policy.unconverged(_inner_state(self, state))

    def survivors(self, state: Any, /) -> Array | None:
        return self.policy.survivors(_inner_state(self, state))

    # A policy that plays by its own `step` has a state that only it can read.

    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        player: Any = super() if steps_as_learner(self.policy) else self.policy
        return player.init(key, n_arms, horizon)

    def step(self, state: Any, reward: Array) -> tuple[Any, Array]:
        if steps_as_learner(self.policy):
            return super().step(state, reward)
        return self.policy.step(state, translated(self, reward))

    def record(self, state: Any, arm: Array, reward: Array) -> Any:
        if steps_as_learner(self.policy):
            return super().record(state, arm, reward)
        return _learner(self).record(state, arm, translated(self, reward))

    def choose(self, state: Any) -> tuple[Any, Array]:
        player: Any = super() if steps_as_learner(self.policy) else _learner(self)
        return player.choose(state)

    def probabilities(self, state: Any) -> Array:
        if overrides(self, Wrapper, *PLAYING, "start", "choice", "select", "committed_rounds"):
            return super().probabilities(state)
        return self.policy.probabilities(state)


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


def steps_as_learner(policy: Policy) -> bool:
    """Whether `init` and `step` follow from `start`, `update` and `select`, as in `Learner`."""
    if isinstance(policy, Wrapper):
        return not overrides(policy, Wrapper, *PLAYING) and steps_as_learner(policy.policy)
    return isinstance(policy, Learner) and not overrides(policy, Learner, *PLAYING)


def has_choice(policy: Policy) -> bool:
    """Whether `choice_of` knows the law by which it chooses."""
    own = "choice", "select", "probabilities"
    if isinstance(policy, Wrapper) and not overrides(policy, Wrapper, *PLAYING, *own):
        return has_choice(policy.policy)
    return plays_by(policy, "choice") or plays_by(policy, "probabilities")


def translated(wrapper: Wrapper, reward: Any) -> Array:
    return jnp.asarray(wrapper.translate(jnp.asarray(reward, float)), float)


def units_of(wrapper: Wrapper) -> tuple[Any, Any] | None:
    """The reward that its policy sees as 0, and a step of 1, if `translate` is that simple."""
    if isinstance(wrapper, Rescaled) and not overrides(wrapper, Rescaled, "translate"):
        low, high = jnp.broadcast_arrays(wrapper.low, wrapper.high)
        return low, high - low
    return None if overrides(wrapper, Wrapper, "translate") else (0.0, 1.0)


def _learner(wrapper: Wrapper) -> Learner:
    if not isinstance(wrapper.policy, Learner):
        raise TypeError(f"{wrapper.policy!r} does not record and choose apart; see Learner")
    return wrapper.policy


def _inner_state(wrapper: Wrapper, state: Any) -> Any:
    if isinstance(state, State):
        return state._replace(memory=wrapper.inner_memory(state.memory))
    return state
