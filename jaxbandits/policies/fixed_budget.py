"""Policies that spend the horizon in phases, and drop the worst arms after each."""

import abc
from fractions import Fraction
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from ..arms.assumptions import Assumptions
from ..choices import Certain, Choice
from ..numerics.selection import argmax, first_largest, one_hot
from ..numerics.streams import Stream, Words, word
from ..numerics.tally import Tally
from .base import Learner, Round, State


class Phase(NamedTuple):
    tally: Tally  # the rewards by which it is judged
    quota: Array  # it ends when each active arm has this many
    kept: Array  # how many arms then go on


class Tournament(NamedTuple):
    phase: Phase
    active: Array  # [K]
    tie_key: Words  # for ties. It comes with the last reward, so that the next arm is certain.


class Phased(Learner):
    """Pull the active arms in order until the phase ends, then drop the least means.

    Ties are dropped uniformly. The last arm left gets any rounds that remain.
    """

    @abc.abstractmethod
    def next_phase(self, tally: Tally, left: Array, horizon: Array) -> Phase:
        """The phase that begins with `left` arms."""

    @abc.abstractmethod
    def least_horizon(self, n_arms: int) -> int:
        """The fewest rounds with which the first phase pulls each of several arms."""

    def start(self, n_arms: int) -> Tournament:
        over = Phase(Tally.empty(n_arms), jnp.int32(0), jnp.int32(n_arms))
        return Tournament(over, jnp.ones(n_arms, bool), (word(0), word(0)))

    def update(self, memory: Tournament, arm: Array, reward: Array, stream: Stream) -> Tournament:
        phase = memory.phase._replace(tally=memory.phase.tally.record(arm, reward))
        return Tournament(phase, memory.active, stream.bits())

    def choice(self, memory: Tournament, now: Round) -> tuple[Tournament, Choice]:
        most = jnp.iinfo(jnp.int32).max

        def pulls(memory: Tournament) -> Array:
            return jnp.where(memory.active, memory.phase.tally.pulls, most)

        def is_over(memory: Tournament) -> Array:
            return (memory.phase.kept > 0) & (pulls(memory).min() >= memory.phase.quota)

        def move_on(memory: Tournament) -> Tournament:
            (tally, _, kept), active, tie_key = memory

            def drop(place: Array, active: Array) -> Array:
                worst = argmax(jnp.where(active, -tally.mean, -jnp.inf), Stream(tie_key, place))
                return active & ~one_hot(worst, len(active))

            active = lax.fori_loop(kept, active.sum(dtype=jnp.int32), drop, active)
            phase = self.next_phase(tally, kept, now.horizon)
            return Tournament(
                phase._replace(kept=jnp.where(kept > 1, phase.kept, 0)), active, tie_key
            )

        memory = lax.while_loop(is_over, move_on, memory)  # a phase may need no more pulls
        return memory, Certain(first_largest(-pulls(memory)), len(memory.active))

    def survivors(self, state: State, /) -> Array:
        return self.select(state.memory, state.round)[0].active

    def prepare(self, n_arms: int, horizon: int) -> Self:
        if n_arms > 1 and horizon < (least := self.least_horizon(n_arms)):
            raise ValueError(
                f"{type(self).__name__} needs a horizon of at least {least:,} for its phases on "
                f"{n_arms:,} arms, not {horizon:,}"
            )
        return self

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(schedule=True, instant_feedback=True)


class SuccessiveRejects(Phased):
    """With j arms left, bring each to ⌈(T - K) / (c j)⌉ pulls in all, then drop the least mean.

    Here c = 1/2 + Σ 1/i over i from 2 to K (Audibert, Bubeck and Munos, 2010).
    """

    def next_phase(self, tally: Tally, left: Array, horizon: Array) -> Phase:
        n_arms = len(tally.pulls)
        c = Fraction(1, 2) + sum(Fraction(1, i) for i in range(2, max(n_arms, 2) + 1))
        return Phase(tally, -(-_ceil_times(horizon - n_arms, 1 / c) // left), left - 1)

    def least_horizon(self, n_arms: int) -> int:
        return n_arms + 1


class SequentialHalving(Phased):
    """In each of ⌈log2 K⌉ phases, pull each of the j arms left ⌊T / (j ⌈log2 K⌉)⌋ times.

    Then keep the best ⌈j / 2⌉, by that phase's rewards alone (Karnin, Koren and Somekh, 2013).
    """

    def next_phase(self, tally: Tally, left: Array, horizon: Array) -> Phase:
        n_arms = len(tally.pulls)
        quota = horizon // (left * _halvings(max(n_arms, 2)))
        return Phase(Tally.empty(n_arms), quota, (left + 1) // 2)

    def least_horizon(self, n_arms: int) -> int:
        return n_arms * _halvings(n_arms)


def _halvings(n_arms: int) -> int:
    return (n_arms - 1).bit_length()


def _ceil_times(count: Array, share: Fraction) -> Array:
    """⌈count × share⌉ by long multiplication, as float32 would miss it. `share` is at most 1."""
    digits, product = min(int(share * 2**64), 2**64 - 1), word(0)
    for place in range(64):
        product = (product + (digits >> place & 1) * word(count) + 1) >> 1
    return product.astype(jnp.int32)
