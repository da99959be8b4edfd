"""Policies that take the arms in turn, for ever or for a while."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..arms.assumptions import Assumptions
from ..choices import Argmax, Certain, Choice
from ..numerics.selection import one_hot
from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import (
    POSITIVE,
    Constraint,
    Domain,
    Parameter,
    as_count,
    as_floats,
    is_traced,
    parameter,
    replaced,
)
from .base import Learner, Round, State
from .index import TallyLearner


class RoundRobin(TallyLearner):
    """Pull arm t mod K."""

    def choice(self, memory: Tally, now: Round) -> tuple[Tally, Choice]:
        return memory, Certain(now.t % len(memory.pulls), len(memory.pulls))


def default_passes(n_arms: Any, horizon: Any) -> Any:
    xp = np if isinstance(horizon, np.ndarray | np.generic) else jnp
    return xp.maximum(1, xp.ceil(xp.cbrt((horizon / n_arms) ** 2 * xp.log(horizon))))


class Commitment(NamedTuple):
    tally: Tally
    explored: Array  # whether each arm has had its rewards
    arm: Array  # -1 while exploring
    passes: Array  # as they were prepared, or else 0


class ExploreThenCommit(Learner):
    """Pull each arm `pulls_per_arm` times in turn, then the one with the largest mean for good.

    The default, ⌈(T/K)^(2/3) (log T)^(1/3)⌉, suits the worst gap.
    """

    pulls_per_arm: Parameter = parameter(Domain(1, whole=True), default=None)
    # What a float32 program loses of that count, if anything.
    _lost: Array | None = eqx.field(default=None, init=False, repr=False)

    def _check_structure(self) -> None:
        if isinstance(count := self.pulls_per_arm, np.ndarray) and np.all(abs(count) < 2**53):
            lost = count - count.astype(np.float32)
            object.__setattr__(self, "_lost", jnp.asarray(lost.astype(np.int32)))

    @classmethod
    def from_gap(cls, gap: ArrayLike, horizon: int, std: ArrayLike = 1.0) -> "ExploreThenCommit":
        """The length that suits a known gap: max(1, ⌈(4/Δ²) log(TΔ²/4)⌉), with Δ = gap / std."""
        xp = jnp if is_traced((gap, std)) else np
        gap, std = xp.asarray(gap, float), xp.asarray(std, float)
        for name, value in (("gap", gap), ("std", std)):
            message = f"ExploreThenCommit.from_gap: {name} must be {POSITIVE}, not {{}}"
            Constraint(POSITIVE.contains(value), message, (value,)).enforce()
        scale = xp.where((gap > 0) & (std > 0), 2 * std / gap, xp.nan) ** 2
        return cls(xp.maximum(1, xp.ceil(scale * xp.log(as_count(horizon, "horizon") / scale))))

    def prepare(self, n_arms: int, horizon: int) -> Self:
        """Float32 would round the default length to one pass more or less at some horizons."""
        if self.pulls_per_arm is not None:
            return self
        with jax.ensure_compile_time_eval():
            passes = as_floats(default_passes(n_arms, np.float64(horizon)), "pulls_per_arm")
        return replaced(self, pulls_per_arm=passes)

    def passes(self, n_arms: int, horizon: Array) -> Array:
        """How many times each arm is explored."""
        if self.pulls_per_arm is not None:
            return self.pulls_per_arm
        return default_passes(n_arms, horizon.astype(float))

    def whole_passes(self, n_arms: int, horizon: Array) -> Array:
        """`passes` as an integer like `horizon`. One beyond its range becomes the largest."""
        passes = jnp.asarray(self.passes(n_arms, horizon), float)
        whole = jnp.ceil(passes).astype(horizon.dtype)
        if self._lost is None:
            return whole
        rounded = passes.astype(jnp.float32)
        exact = rounded.astype(horizon.dtype) + self._lost.astype(horizon.dtype)
        # It no longer fits if the parameter has been replaced, as by `tune`.
        return jnp.where((self._lost != 0) & (exact.astype(jnp.float32) == rounded), exact, whole)

    def start(self, n_arms: int) -> Commitment:
        passes = jnp.asarray(0 if self.pulls_per_arm is None else self.pulls_per_arm, float)
        return Commitment(Tally.empty(n_arms), jnp.array(False), jnp.int32(-1), passes)

    def update(self, memory: Commitment, arm: Array, reward: Array, stream: Stream) -> Commitment:
        return memory._replace(tally=memory.tally.record(arm, reward))

    def choice(self, memory: Commitment, now: Round) -> tuple[Commitment, Choice]:
        tally, n_arms = memory.tally, len(memory.tally.pulls)
        passes = self.whole_passes(n_arms, now.horizon)
        if self.pulls_per_arm is None:  # in a loop of the caller's, only `init` was prepared
            passes = jnp.where(memory.passes > 0, memory.passes.astype(passes.dtype), passes)
        explored = jnp.all(tally.pulls >= passes)
        planned = one_hot(jnp.where(explored, memory.arm, now.t % n_arms), n_arms)
        scores = jnp.where(explored & (memory.arm < 0), tally.mean, planned.astype(float))
        return memory._replace(explored=explored), Argmax(scores)

    def select(self, memory: Commitment, now: Round) -> tuple[Commitment, Array]:
        memory, arm = super().select(memory, now)
        return memory._replace(arm=jnp.where(memory.explored, arm, -1)), arm

    def survivors(self, state: State, /) -> Array:
        tally, arm = state.memory.tally, state.memory.arm
        return (arm < 0) | one_hot(arm, len(tally.pulls))

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(schedule=True)
