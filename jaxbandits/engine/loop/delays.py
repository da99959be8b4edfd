"""The steppers for late feedback."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ...arms.base import Sampler
from ...numerics.selection import pick
from ...numerics.streams import Stream, Words, word
from ...policies.base import Memory
from ...policies.wrapper import steps_as_learner
from .feedback import MAX_PENDING, Refreshes
from .run import Play, Run, Setting
from .steps import Rounds, key_for, recorded

_NONE = -1  # the end of a list

Memories = tuple[Memory, Memory]  # the policy's, and the stopping rule's if there is one


def require_room(rewards: int) -> None:
    if rewards > MAX_PENDING:
        raise ValueError(
            f"each run would need room for {rewards:,} rewards until their refresh "
            f"({rewards / 2**17:,.0f} MiB), and the limit is {MAX_PENDING:,}; shorten the delay or "
            'the batches, or use method="leap"'
        )


def _read(ring: Array, place: Array) -> Array:
    """A ring's length is a power of two."""
    return lax.dynamic_index_in_dim(ring, word(place & len(ring) - 1), keepdims=False)


def _write(ring: Array, place: Array, value: Any) -> Array:
    return lax.dynamic_update_index_in_dim(ring, value, word(place & len(ring) - 1), 0)


class _Learnt(NamedTuple):
    """All that a recorded reward changes."""

    state: Any
    stopping: Any

    def record(self, setting: Setting, play: Play) -> "_Learnt":
        stopping = self.stopping and setting.stopper.update(self.stopping, *play)
        return _Learnt(recorded(setting.policy, self.state, play), stopping)

    @property
    def memories(self) -> Memories:
        return self.state.memory, self.stopping and self.stopping.memory

    def holding(self, memories: Memories, rewards: Array) -> "_Learnt":
        """With memories of the run's first so many rewards."""
        return _Learnt(
            self.state._replace(memory=memories[0], recorded=rewards),
            self.stopping and self.stopping._replace(memory=memories[1], recorded=rewards),
        )


class Late(Rounds):
    refreshes: Refreshes
    size: int = eqx.field(static=True)  # of a ring of rewards, which no wait reaches

    @abc.abstractmethod
    def _empty(self, setting: Setting, run: Run) -> Any:
        """What is waiting before the first round."""

    @abc.abstractmethod
    def _deliver(
        self, setting: Setting, run: Run, learnt: _Learnt, play: Play, t: Array
    ) -> tuple[_Learnt, Any]:
        """What is learnt by the end of round t + 1, which was `play`, and what still waits."""

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        run = super().begin(setting, key, horizon)
        return run._replace(waiting=self._empty(setting, run))

    def learn(self, setting: Setting, run: Run, state: Any, play: Play, t: Array) -> Run:
        (state, stopping), waiting = self._deliver(
            setting, run, _Learnt(state, run.stopping), play, t
        )
        if not steps_as_learner(setting.policy):
            state = setting.policy.choose(state)
        if stopping is not None:
            stopping = setting.stopper.refresh(stopping, t + 1, self._is_refresh(t + 1))
            stopping = setting.stopper.follow_up(stopping, t, *play)
        return run._replace(state=state, stopping=stopping, waiting=waiting)

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        return run, run._replace(
            stopping=run.stopping and setting.stopper.analysed(run.stopping, stop)
        )

    def _is_refresh(self, t: Array) -> Array:
        return self.refreshes.round(self.refreshes.count(t)) == t

    def _ring(self) -> Play:
        """Each reward waits at its round's place."""
        return Play(jnp.zeros(self.size, jnp.int32), jnp.zeros(self.size))


class _Snapshots(NamedTuple):
    latest: Memories  # of every reward so far
    ring: Memories | None  # as each coming refresh will show them; None with no delay


class FixedDelay(Late):
    """All runs record the same rounds at once, so they stay in step.

    If only rewards change a memory, then a refresh shows it as it would have been `delay` rounds
    earlier under instant feedback. Snapshots of it then replace the rewards, if they are smaller.
    """

    snapshots: int = eqx.field(static=True)  # the length of their ring

    def _empty(self, setting: Setting, run: Run) -> Play | _Snapshots:
        if steps_as_learner(setting.policy):
            learnt = _Learnt(run.state, run.stopping)
            memories = learnt.memories
            numbers = (1 + self.snapshots) * sum(jnp.size(x) for x in jax.tree.leaves(memories))
            if numbers < 2 * min(self.size, MAX_PENDING) and _only_rewards_change(setting, learnt):
                ring = jax.tree.map(lambda x: lax.broadcast(x, (self.snapshots,)), memories)
                return _Snapshots(memories, ring if self.snapshots else None)
        require_room(self.size)
        return self._ring()

    def _deliver(
        self, setting: Setting, run: Run, learnt: _Learnt, play: Play, t: Array
    ) -> tuple[_Learnt, Any]:
        if isinstance(run.waiting, _Snapshots):
            return self._by_snapshots(setting, run.waiting, learnt, play, t)
        refreshes = self.refreshes
        ring = jax.tree.map(lambda part, x: _write(part, t, x), run.waiting, play)
        seen, due = (
            jnp.maximum(refreshes.round(refreshes.count(s)) - refreshes.delay, 0)
            for s in (t, t + 1)
        )

        def record(s: Array, learnt: _Learnt) -> _Learnt:
            return learnt.record(setting, Play(*(_read(part, s) for part in ring)))

        return lax.fori_loop(seen, due, record, learnt), ring

    def _by_snapshots(
        self, setting: Setting, waiting: _Snapshots, learnt: _Learnt, play: Play, t: Array
    ) -> tuple[_Learnt, _Snapshots]:
        (latest, ring), count, delay = waiting, self.refreshes.count, self.refreshes.delay
        latest = learnt.holding(latest, t).record(setting, play).memories

        def store() -> Memories:
            return jax.tree.map(lambda part, x: _write(part, count(t + 1 + delay), x), ring, latest)

        def refresh() -> _Learnt:
            shown = jax.tree.map(lambda part: _read(part, count(t + 1)), ring) if ring else latest
            return learnt.holding(shown, t + 1 - delay)

        if ring:
            ring = lax.cond(self._is_refresh(t + 1 + delay), store, lambda: ring)
        is_due = self._is_refresh(t + 1) & (t >= delay)
        return lax.cond(is_due, refresh, lambda: learnt), _Snapshots(latest, ring)


def _only_rewards_change(setting: Setting, learnt: _Learnt) -> bool:
    """Whether choosing an arm and checking the stopping rule leave the memories as they are."""

    def chosen_and_checked(memories: Memories) -> Memories:
        state, stopping = learnt.holding(memories, learnt.state.recorded)
        stopping = stopping and setting.stopper.check(stopping, state.horizon)
        return setting.policy.select(state.memory, state.round)[0], stopping and stopping.memory

    jaxpr = jax.make_jaxpr(chosen_and_checked)(learnt.memories).jaxpr
    return list(jaxpr.outvars) == list(jaxpr.invars)


class _Lists(NamedTuple):
    """For each coming refresh, a linked list of the rounds that it records, in the order played."""

    key: Words  # of the delays
    ring: Play
    following: Array
    first: Array  # at the refresh's round
    last: Array


class RandomDelay(Late):
    laws: Sampler
    n_laws: int = eqx.field(static=True)

    @property
    def is_ragged(self) -> bool:
        return True

    def _empty(self, setting: Setting, run: Run) -> _Lists:
        lists = [jnp.full(self.size, _NONE, jnp.int32)] * 3
        return _Lists(key_for("delays", run.key), self._ring(), *lists)

    def _deliver(
        self, setting: Setting, run: Run, learnt: _Learnt, play: Play, t: Array
    ) -> tuple[_Learnt, Any]:
        (key, ring, following, first, last), refreshes = run.waiting, self.refreshes
        stream = Stream.of_arm(key, pick(setting.arm_stats_of(run).pulls, play.arm), play.arm)
        drawn = self.laws.sample_arm(jnp.minimum(play.arm, self.n_laws - 1), stream)
        delay = jnp.clip(jnp.ceil(drawn), 0, refreshes.delay.astype(float)).astype(jnp.int32)
        due = refreshes.round(refreshes.count(t + delay) + 1)
        comes = due - t < self.size  # or else it is after the last of the listed refreshes

        ring = jax.tree.map(lambda part, x: _write(part, t, x), ring, play)
        head, tail = _read(first, due), _read(last, due)
        joins = comes & (head != _NONE)
        following = _write(following, t, jnp.int32(_NONE))
        following = _write(following, jnp.where(joins, tail, t), jnp.where(joins, t, _NONE))
        first = _write(first, due, jnp.where(comes & ~joins, t, head))
        last = _write(last, due, jnp.where(comes, t, tail))

        def record(carry: tuple[Array, _Learnt]) -> tuple[Array, _Learnt]:
            s, learnt = carry
            return _read(following, s), learnt.record(setting, Play(*(_read(x, s) for x in ring)))

        start = _read(first, t + 1), learnt
        learnt = lax.while_loop(lambda carry: carry[0] != _NONE, record, start)[1]
        first = _write(first, t + 1, jnp.int32(_NONE))
        return learnt, _Lists(key, ring, following, first, last)
