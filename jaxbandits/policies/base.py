"""The two ways to write a policy: `Policy` for anything, `Learner` to record and choose apart."""

import abc
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.base import Arms, Support
from ..numerics.streams import Stream, Words, key_words
from ..parameters import (
    Constraint,
    Parametrised,
    as_count,
    as_floats,
    batch_shape,
    is_traced,
    stands_for,
)
from .coins import Coins, Leap

Memory = Any
"""Whatever pytree of arrays a learner keeps. Its shapes and types never change."""

# What shortcuts stand for: the methods that a policy plays by, from the outermost in.
PLAYING = ("init", "step", "record", "choose")
SELECTING = (*PLAYING, "select")
LEARNING = (*SELECTING, "start", "update")
CHOOSING = (*LEARNING, "next_choice", "after_choice")
RANKING = (*CHOOSING, "scores")


class Round(NamedTuple):
    """What a learner knows as it chooses, besides its memory."""

    t: Array  # rounds played before this one
    horizon: Array
    stream: Stream  # this round's random numbers


class Interval(NamedTuple):
    """Where a policy places each arm's mean. All are [K]."""

    lower: Array
    upper: Array
    index: Array | None = None  # type: ignore[assignment]  # if it is not `upper`
    active: Array | None = None  # if arms can be dropped


class Policy(Parametrised):
    """A rule for choosing arms, as two pure functions written for one run.

    Its other methods are how each feature asks for what it needs. By default they refuse.
    """

    @abc.abstractmethod
    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        """The first state and the first arm."""

    @abc.abstractmethod
    def step(self, state: Any, reward: Array) -> tuple[Any, Array]:
        """The next state and the next arm, given the reward of the last."""

    def probabilities(self, state: Any) -> Array:
        """The chance that `choose(state)` picks each arm: [K]."""
        self._refuse(NotImplementedError, "probabilities need a policy that says how it chooses")

    def propensities(self, state: Any) -> Array:
        """The probabilities by which the next reward is weighed in an estimate of the means."""
        return self.probabilities(state)

    def unconverged(self, state: Any) -> Array:
        """How many numerical solves have failed in this run."""
        return jnp.int32(0)

    def survivors(self, state: Any, /) -> Array | None:
        """A [K] mask of the arms that it still holds possible, or None if it rules none out.

        In `state` the rewards are recorded, and the next arm is not yet chosen.
        """
        return None

    # What it assumes of the arms.

    def requirements(self, support: Support) -> Iterator[Constraint]:
        """What the policy needs of rewards that lie in `support`, whose fields are [*batch]."""
        yield from ()

    def review(self, arms: Arms) -> None:
        """Warn of concrete arms that break an assumption, but on which the policy can still run."""

    def prepared_for(self, n_arms: int, horizon: int) -> Self:
        """The policy with its plan worked out on the host, or a refusal if it can have none."""
        return self

    def finest_gaps(self, means: Any, horizon: int) -> Any:
        """How far below the best each of these [*batch, K] means must be for float32 to tell."""
        return 1e-5 * abs(means)  # about 100 floats, so rounding is 1% of such a gap

    @property
    def assumes_unit_range(self) -> bool:
        """Whether it is made for rewards in [0, 1], so that the commands rescale any others."""
        return False

    @property
    def assumes_only_a_range(self) -> bool:
        """Whether the lower bound for all laws on the rewards' range binds it."""
        return True

    # For the engine.

    @property
    def steps_as_learner(self) -> bool:
        """Whether it plays by `start`, `update` and `select` alone."""
        return False

    @property
    def memory_is_tally(self) -> bool:
        """Whether its memory is the `Tally` of the rewards as they were paid."""
        return False

    @property
    def commits(self) -> bool:
        """Whether a choice can stand for a stretch of rounds. It must not depend on arrays."""
        return False

    @property
    def takes_blocks(self) -> bool:
        """Whether `update_block` records a stretch as `update` would."""
        return False

    def leap_rule(self, coins: Coins, now: Round, last: Leap) -> Leap:
        """The pulls that are certain from now on, whatever they pay."""
        self._refuse(ValueError, 'method="leap" works for policies with a leap rule, such as UCB')

    def require_late_feedback(self) -> None:
        """Refuse, unless it can be played by `record` and `choose` in any order."""
        self._refuse(TypeError, "late feedback needs a Learner, which records and chooses apart")

    def batch_law(self, coins: Coins, horizon: Array) -> tuple[Array, Any]:
        """Each arm's chance until the next refresh, and the round until which it takes turns."""
        wanted = "policies whose probabilities hold between refreshes, such as Thompson"
        self._refuse(ValueError, f'with feedback, method="leap" works for {wanted}')

    @property
    def follows_its_data(self) -> bool:
        """Whether `next_choice` is its law, whichever arms have been played."""
        return False

    def index_interval(self, memory: Memory, now: Round) -> Interval:
        self._refuse(TypeError, "record_indices needs a policy with an index")

    # For the gradients.

    def scored_paths(self) -> set[str]:
        """The parameters that act only through the density of `next_choice`."""
        return set()

    def sightings(self, rounds: Array) -> dict[str, Array]:
        """For a scored parameter that acts in few rounds, how many of `rounds` those are."""
        return {}

    def passes_in_turn(self, n_arms: int, horizon: Array) -> Array | float | None:
        """For how many passes it takes the arms in turn, if it then keeps the largest mean."""
        return None

    def coin_chances(self, coins: Coins, t: Array, horizon: int) -> Array:
        """`probabilities`, where they follow from each arm's wins and losses."""
        wanted = "a policy whose choice is a known function of each arm's wins and losses"
        self._refuse(TypeError, f"exact_regret needs {wanted}", "; use expected_regret")

    @property
    def coin_cost(self) -> int:
        """The work of `coin_chances`, against an index's."""
        return 1

    def fluid_index(self, stats: Any) -> Array:
        """Each arm's index, as a function of `Stats` whose pulls need not be whole."""
        wanted = "an IndexPolicy, or KLUCB or IMED under a one-parameter model"
        self._refuse(TypeError, f"fluid_regret needs {wanted}", "; use expected_regret")

    def seen_mean(self, mean: Array) -> Array:
        """An arm's mean in the units of `fluid_index`."""
        return mean

    def _refuse(self, error: type[Exception], needs: str, advice: str = "") -> NoReturn:
        kind = type(self)
        why = "" if kind.__module__.startswith("jaxbandits.") else _WHY_NOT
        raise error(f"{needs}, and not for {kind.__name__}{why}{advice}")

    def __getattribute__(self, name: str) -> Any:
        # Equinox's bound methods hash their arrays, which jit(policy.step) and scan cannot do.
        if name in _JITTABLE and callable(method := getattr(type(self), name, None)):
            return vars(self).get(name, jax.tree_util.Partial(method, self))
        return super().__getattribute__(name)


_JITTABLE = frozenset((*PLAYING, "probabilities"))
_WHY_NOT = " (a subclass loses this if it overrides a method that its parent plays by)"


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

    A subclass writes `start`, `update` and `select`, on a memory of its own design. In return it
    has `record` and `choose`, which a caller may interleave freely, as delayed feedback needs.
    """

    @abc.abstractmethod
    def start(self, n_arms: int) -> Memory:
        """The memory before any reward."""

    @abc.abstractmethod
    def update(self, memory: Memory, arm: Array, reward: Array, stream: Stream) -> Memory:
        """The memory after `arm` has paid `reward`."""

    @abc.abstractmethod
    def select(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The memory after this round's choice, and the arm chosen."""

    def stretch(self, memory: Memory, arm: Array) -> Array:
        """For how many rounds the arm just selected is played, if the learner `commits`."""
        raise NotImplementedError

    def update_block(self, memory: Memory, arm: Array, rewards: Array, count: Array) -> Memory:
        """The memory after the first `count` of `rewards`, if the learner `takes_blocks`."""
        raise NotImplementedError

    @property
    @stands_for(*PLAYING)
    def steps_as_learner(self) -> bool:
        return True

    @stands_for("step")
    def require_late_feedback(self) -> None:
        pass

    def init(self, key: Array, n_arms: int, horizon: int) -> tuple[Any, Array]:
        if batch_shape(self):
            raise ValueError(f"init plays one run, so vmap it over this grid of policies: {self!r}")
        prepared = self if is_traced(horizon) else self.prepared_for(n_arms, horizon)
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
            for need in self.requirements(Support(value, value, np.True_)):
                need._replace(message=f"{owner} was given {value:.7g}: {need.message}").enforce()

    def choose(self, state: State) -> tuple[State, Array]:
        """The state after choosing the next round's arm, and that arm."""

        def afresh() -> State:
            memory, arm = self.select(state.memory, state.round)
            arm = jnp.asarray(arm).astype(jnp.int32)
            owed = self.stretch(memory, arm) - 1 if self.commits else state.owed
            memory = with_counts_like(state.memory, memory)
            return state._replace(memory=memory, arm=arm, owed=owed)

        def again() -> State:
            return state._replace(owed=state.owed - 1)

        after = lax.cond(state.owed > 0, again, afresh) if self.commits else afresh()
        return after._replace(chosen=state.chosen + 1), after.arm
