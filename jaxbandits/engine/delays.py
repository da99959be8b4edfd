"""The ways to advance under late feedback. Rewards wait in a ring, at their round's place."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from ..arms.base import Sampler
from ..numerics.backend import fence
from ..numerics.selection import pick
from ..numerics.streams import Stream, Words, word
from .feedback import Refreshes
from .run import Play, Run, Setting
from .steps import Rounds, key_for, recorded

_NONE = -1  # the end of a list


def _learnt(run: Run, state: Any) -> tuple[Any, Any]:
    """All that a recorded reward changes."""
    return state, run.watch


class Late(Rounds):
    refreshes: Refreshes
    size: int = eqx.field(static=True)  # of the ring: a power of two that no wait reaches

    @abc.abstractmethod
    def _empty(self, key: Words) -> Any:
        """The waiting rewards before the first round."""

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        return super().begin(setting, key, horizon)._replace(waiting=self._empty(key))

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        return run, run._replace(watch=run.watch and setting.referee.analysed(run.watch, stop))

    def _ring(self) -> Play:
        return Play(jnp.zeros(self.size, jnp.int32), jnp.zeros(self.size))

    def _read(self, ring: Array, t: Array) -> Array:
        return lax.dynamic_index_in_dim(ring, word(t & self.size - 1), keepdims=False)

    def _write(self, ring: Array, t: Array, value: Any) -> Array:
        # Without the fence, JAX 0.12 plays a round at half the speed once a ring holds 512.
        return lax.dynamic_update_index_in_dim(ring, value, fence(word(t & self.size - 1)), 0)

    def _record(self, setting: Setting, learnt: Any, ring: Play, t: Array) -> Any:
        """With the reward of round t + 1."""
        (state, watch), play = learnt, Play(*(self._read(part, t) for part in ring))
        watch = watch and setting.referee.hear(watch, *play)
        return recorded(setting.policy, state, play), watch

    def _following(self, setting: Setting, run: Run, learnt: Any, play: Play, t: Array) -> Run:
        (state, watch), count = learnt, self.refreshes.count
        if not setting.policy.steps_as_learner:
            state = setting.policy.choose(state)
        if watch is not None:
            watch = setting.referee.refresh(watch, t + 1, count(t + 1) > count(t))
            watch = setting.referee.follow_up(watch, t, *play)
        return run._replace(state=state, watch=watch)


class FixedDelay(Late):
    """All runs record the same rounds at once, so they stay in step."""

    def _empty(self, key: Words) -> Play:
        return self._ring()

    def learn(self, setting: Setting, run: Run, state: Any, play: Play, t: Array) -> Run:
        refreshes = self.refreshes
        ring = Play(*(self._write(part, t, x) for part, x in zip(run.waiting, play, strict=True)))
        seen, due = (
            jnp.maximum(refreshes.round(refreshes.count(s)) - refreshes.delay, 0)
            for s in (t, t + 1)
        )
        learnt = lax.fori_loop(
            seen, due, lambda s, learnt: self._record(setting, learnt, ring, s), _learnt(run, state)
        )
        return self._following(setting, run._replace(waiting=ring), learnt, play, t)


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

    def _empty(self, key: Words) -> _Lists:
        lists = [jnp.full(self.size, _NONE, jnp.int32)] * 3
        return _Lists(key_for("delays", key), self._ring(), *lists)

    def learn(self, setting: Setting, run: Run, state: Any, play: Play, t: Array) -> Run:
        (key, ring, following, first, last), refreshes = run.waiting, self.refreshes
        stream = Stream.of_arm(key, pick(run.ledger.pulls, play.arm), play.arm)
        drawn = self.laws.draw(jnp.minimum(play.arm, self.n_laws - 1), stream)
        delay = jnp.clip(jnp.ceil(drawn), 0, refreshes.delay.astype(float)).astype(jnp.int32)
        due = refreshes.round(refreshes.count(t + delay) + 1)
        comes = due - t < self.size  # or else it is after the last of the listed refreshes

        ring = Play(*(self._write(part, t, x) for part, x in zip(ring, play, strict=True)))
        # Fenced, the reads are done before the writes. Or else XLA would copy the rings.
        head, tail = fence(self._read(first, due)), fence(self._read(last, due))
        joins = comes & (head != _NONE)
        following = self._write(following, t, jnp.int32(_NONE))
        following = self._write(following, jnp.where(joins, tail, t), jnp.where(joins, t, _NONE))
        first = self._write(first, due, jnp.where(comes & ~joins, t, head))
        last = self._write(last, due, jnp.where(comes, t, tail))

        def record(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            return self._read(following, carry[0]), self._record(setting, carry[1], ring, carry[0])

        start = fence(self._read(first, t + 1)), _learnt(run, state)
        learnt = lax.while_loop(lambda carry: carry[0] != _NONE, record, start)[1]
        first = self._write(first, t + 1, jnp.minimum(start[0], _NONE))  # after the read
        waiting = _Lists(key, ring, following, first, last)
        return self._following(setting, run._replace(waiting=waiting), learnt, play, t)
