"""The two ways to write a policy: `Policy` for anything, `Learner` to record and choose apart."""

import abc
import dataclasses
import math
from typing import Any, NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.assumptions import Assumptions
from ..arms.base import Support
from ..choices import Choice
from ..numerics.streams import Stream, Words, key_words
from ..parameters import (
    Parametrised,
    as_count,
    as_floats,
    batch_shape,
    built_in_class,
    defining_class,
    is_traced,
    overridden,
    overrides,
)

Memory = Any
"""Whatever pytree of arrays a learner keeps. Its shapes and types never change."""

PLAYING = ("init", "step", "record", "choose")  # which a learner derives from its own methods
_NO_CHOICE = "probabilities need a policy that gives its choice"


class Round(NamedTuple):
    """What a learner knows as it chooses, besides its memory."""

    t: Array  # rounds played before this one
    horizon: Array
    stream: Stream  # this round's random numbers


def for_formulas(now: Round) -> Round:
    """With the half of its stream that a formula may draw from. The other half picks the arm."""
    return now._replace(stream=now.stream.split()[1])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _NoDraws(Stream):
    def bits(self) -> Words:
        raise NotImplementedError(
            "this policy's index or choice draws random numbers, so it has no known probabilities, "
            "and no exact or fluid regret; use simulate or expected_regret"
        )


NO_DRAWS = _NoDraws((np.uint32(0), np.uint32(0)), np.uint32(0))  # type: ignore[arg-type]
"""The stream for a formula that must not be random."""


class Policy(Parametrised):
    """A rule for choosing arms, as two pure functions written for one run."""

    @abc.abstractmethod
    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        """The first state and the first arm."""

    @abc.abstractmethod
    def step(self, state: Any, reward: Array) -> tuple[Any, Array]:
        """The next state and the next arm, given the reward of the last."""

    @property
    def assumptions(self) -> Assumptions:
        """What it takes for granted of the arms and of their feedback."""
        return Assumptions()

    def prepare(self, n_arms: int, horizon: int) -> Self:
        """The policy with any table or plan worked out, once and on the host. It may refuse."""
        return self

    def probabilities(self, state: Any) -> Array:
        """The chance that `choose(state)` picks each arm: [K]."""
        refuse(self, NotImplementedError, _NO_CHOICE)

    def unconverged(self, state: Any) -> Array:
        """How many numerical solves have failed in this run."""
        return jnp.int32(0)

    def survivors(self, state: Any, /) -> Array | None:
        """A [K] mask of the arms that it still holds possible, or None if it rules none out.

        In `state` the rewards are recorded, and the next arm is not yet chosen.
        """
        return None

    def __getattribute__(self, name: str) -> Any:
        # Equinox's bound methods hash their arrays, which jit(policy.step) and scan cannot do.
        if name in _JITTABLE and callable(method := getattr(type(self), name, None)):
            return vars(self).get(name, jax.tree_util.Partial(method, self))
        return super().__getattribute__(name)


_JITTABLE = frozenset((*PLAYING, "probabilities"))


def refuse(policy: Policy, error: type[Exception], needs: str, advice: str = "") -> NoReturn:
    """Say what a feature needs, and which of a built-in parent's methods the policy overrides."""
    kind, parent = type(policy), built_in_class(policy)
    changed = ", ".join(overridden(policy, parent)) if parent not in (Policy, Learner) else ""
    why = f", as it overrides a method of {parent.__name__} ({changed})" if changed else ""
    raise error(f"{needs}. {kind.__name__} is not such a policy{why}{advice}")


@jax.tree_util.register_static
class _ArmCount(int):
    """It stays a Python number under a trace."""


class State(NamedTuple):
    """A learner's state between rounds."""

    key: Words
    horizon: Array
    chosen: Array  # how many arms have been chosen, here or in a log that was recorded
    recorded: Array  # how many rewards have been recorded
    arm: Array  # the last choice
    owed: Array  # how many more times that choice must be repeated
    memory: Memory
    n_arms: int

    @staticmethod
    def first(key: Words, n_arms: int, horizon: Any, memory: Memory) -> "State":
        zero, memory = jnp.int32(0), jax.tree.map(jnp.asarray, memory)
        horizon = jnp.asarray(horizon, jnp.int32)
        return State(key, horizon, zero, zero, zero, zero, memory, _ArmCount(n_arms))

    @property
    def round(self) -> Round:
        """The round whose arm is chosen next."""
        return Round(self.chosen, self.horizon, Stream(self.key, self.chosen).split()[0])


def with_counts_like(before: Memory, after: Memory) -> Memory:
    """In 64-bit mode, `jnp.argmax` and its kin would widen a memory that began as int32."""

    def kept(old: Any, new: Any) -> Any:
        are_counts = all(jnp.issubdtype(jnp.result_type(x), jnp.integer) for x in (old, new))
        return jnp.asarray(new).astype(jnp.result_type(old)) if are_counts else new

    return jax.tree.map(kept, before, after) if jax.enable_x64.value else after


class Learner(Policy):
    """A policy that keeps recording a reward and choosing an arm apart.

    A subclass writes `start`, `update` and `choice`, on a memory of its own design. In return it
    has `record` and `choose`, which a caller may interleave freely, as delayed feedback needs.
    One that cannot state the law of its choice writes `select` instead.
    """

    @abc.abstractmethod
    def start(self, n_arms: int) -> Memory:
        """The memory before any reward."""

    @abc.abstractmethod
    def update(self, memory: Memory, arm: Array, reward: Array, stream: Stream) -> Memory:
        """The memory after `arm` has paid `reward`."""

    def choice(self, memory: Memory, now: Round) -> tuple[Memory, Choice]:
        """The memory once this round's choice is weighed, and the law of the arm."""
        raise NotImplementedError(f"{type(self).__name__} gives no choice(memory, now)")

    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The memory after this round's choice, and the arm chosen."""
        memory, choice = _own_choice(self, memory, for_formulas(now))
        return memory, choice.sample(now.stream)

    def committed_rounds(self, memory: Memory, arm: Array) -> Array | int:
        """For how many rounds the arm just selected is played. It is an array unless always 1."""
        return 1

    def __check_init__(self) -> None:
        if not overrides(self, Learner, "choice", "select"):
            raise TypeError(f"{type(self).__name__} must give choice(memory, now), or else select")

    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        if batch_shape(self):
            raise ValueError(f"init plays one run, so vmap it over this grid of policies: {self!r}")
        prepared = self if is_traced(horizon) else self.prepare(n_arms, horizon)
        return self.choose(State.first(key_words(key), n_arms, horizon, prepared.start(n_arms)))

    def step(self, state: State, reward: Array) -> tuple[Any, Array]:
        return self.choose(self.record(state, state.arm, reward))

    def record(self, state: State, arm: Array, reward: Array) -> State:
        """The state after learning that `arm` paid `reward`. Concrete ones are checked."""
        self._check_record(state.n_arms, arm, reward)
        arm, reward = jnp.asarray(arm, jnp.int32), jnp.asarray(reward, float)
        stream = Stream(state.key, state.recorded).split()[1]
        memory = with_counts_like(state.memory, self.update(state.memory, arm, reward, stream))
        recorded = state.recorded + 1
        chosen = jnp.maximum(state.chosen, recorded)
        return state._replace(memory=memory, chosen=chosen, recorded=recorded)

    def _check_record(self, n_arms: int, arm: Any, reward: Any) -> None:
        owner = f"{type(self).__name__}.record"
        if jnp.ndim(arm) or jnp.size(reward) != 1:
            shapes = f"shapes {jnp.shape(arm)} and {jnp.shape(reward)}"
            raise ValueError(f"{owner} takes one arm and one reward, not {shapes}")
        if not is_traced(arm) and as_count(1 * np.asarray(arm), f"{owner}: arm", 0) >= n_arms:
            raise ValueError(f"{owner}: arm must be from 0 to {n_arms - 1}, not {arm}")
        if is_traced(reward):
            return
        with jax.ensure_compile_time_eval():
            value = np.asarray(as_floats(reward, f"{owner}: reward")).reshape(())
            if not math.isfinite(value):
                raise ValueError(f"{owner}: reward must be finite, not {reward}")
            for need in self.assumptions.requirements(Support(value, value, np.True_)):
                need._replace(message=f"{owner} was given {value:.7g}: {need.message}").enforce()

    def choose(self, state: State) -> tuple[State, Array]:
        """The state after choosing the next round's arm, and that arm."""
        commits = _commits(self, state)

        def afresh() -> State:
            memory, arm = self.select(state.memory, state.round)
            arm = jnp.asarray(arm).astype(jnp.int32)
            owed = jnp.asarray(self.committed_rounds(memory, arm)) - 1 if commits else state.owed
            memory = with_counts_like(state.memory, memory)
            return state._replace(memory=memory, arm=arm, owed=owed)

        def again() -> State:
            return state._replace(owed=state.owed - 1)

        after = lax.cond(state.owed > 0, again, afresh) if commits else afresh()
        return after._replace(chosen=state.chosen + 1), after.arm

    def probabilities(self, state: State) -> Array:
        if not plays_by(self, "choice"):
            return super().probabilities(state)
        now = state.round._replace(stream=NO_DRAWS)
        chances = choice_of(self, state.memory, now)[1].probabilities
        if not _commits(self, state):
            return chances
        return jnp.where(state.owed > 0, jax.nn.one_hot(state.arm, len(chances)), chances)


def _commits(policy: Learner, state: State) -> bool:
    return not isinstance(policy.committed_rounds(state.memory, state.arm), int)


def plays_by(policy: Policy, method: str) -> bool:
    """Whether a learner gives this method, and no later subclass has changed how it picks arms."""
    if not isinstance(policy, Learner) or (owner := defining_class(policy, method)) is Learner:
        return False
    kind = owner if issubclass(owner, Learner) else Learner  # or else the owner is a mixin
    return not overrides(policy, kind, *PLAYING, "select")


def choice_of(policy: Any, memory: Memory, now: Round) -> tuple[Memory, Choice]:
    """A learner's `choice`, or the one that its own `select` and `probabilities` describe."""
    if plays_by(policy, "choice"):
        return _own_choice(policy, memory, now)
    if not plays_by(policy, "probabilities"):
        refuse(policy, NotImplementedError, _NO_CHOICE)
    return memory, _Described(policy, memory, now)


def _own_choice(policy: Learner, memory: Memory, now: Round) -> tuple[Memory, Choice]:
    found = policy.choice(memory, now)
    if not (isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], Choice)):
        raise TypeError(
            f"{type(policy).__name__}.choice must return the memory and a choice, as in "
            "`return memory, jb.choices.Weighted(weights)`"
        )
    return found


@dataclasses.dataclass
class _Described(Choice):
    policy: Learner
    memory: Memory
    now: Round

    def __post_init__(self) -> None:
        now = self.now._replace(stream=Stream(NO_DRAWS.key, self.now.t))
        before, after = map(jax.tree.leaves, (self.memory, self.policy.select(self.memory, now)[0]))
        if any(old is not new for old, new in zip(before, after, strict=True)):
            raise TypeError(
                f"{type(self.policy).__name__}.select changes its memory, so no other arm can be "
                "played in place of its own; give choice(memory, now) instead"
            )

    def sample(self, stream: Stream) -> Array:
        return jnp.asarray(self.policy.select(self.memory, self.now._replace(stream=stream))[1])

    @property
    def probabilities(self) -> Array:
        first, t = State.first(NO_DRAWS.key, 0, self.now.horizon, self.memory), self.now.t
        return self.policy.probabilities(first._replace(chosen=t, recorded=t))
