"""The stepper that takes each stretch of certain pulls in one draw, in 64 bits."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..engine.loop.run import Run, Setting, Stepper
from ..numerics.counts import binomial, hypergeometric, one_trial
from ..numerics.selection import only_at, pick
from ..numerics.shortcuts import in_any_lane
from ..numerics.streams import Stream, Words, threefry, word
from ..numerics.tally import Sum
from ..parameters import parameter
from ..policies.base import Round
from ..policies.counts import BernoulliCounts
from .rules import FULL_STRIDE, Leap, next_leap


class _Leapt(NamedTuple):
    """The state of a run that may have leapt past the round asked for."""

    horizon: Array
    leaps: Array
    pulls: Array  # after the last leap
    wins: Array
    last: Leap
    hidden_pulls: Array  # the part of the last leap that no report has shown yet
    hidden_wins: Array


class Leaps(Stepper):
    p: Array = parameter(ndim=1)  # of the Bernoulli arms

    @property
    def is_ragged(self) -> bool:
        return True

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        pulls, zeros = jnp.zeros(len(self.p), jnp.int64), jnp.zeros(len(self.p))
        last = Leap(pulls == 0, jnp.int64(0), jnp.float64(FULL_STRIDE))
        state = _Leapt(jnp.int64(horizon), word(0), pulls, zeros, last, zeros, zeros)
        return Run(key, state, None, Sum.zeros())

    def is_short(self, run: Run, t: Array, stop: Array) -> Array:
        return run.state.pulls.sum() < stop

    def advance(self, setting: Setting, run: Run, t: Array) -> Run:
        horizon, leaps, pulls, wins, last, *_ = run.state
        (choice, outcomes), t = Stream(run.key, leaps).split(), pulls.sum()
        leap = next_leap(
            setting.policy, BernoulliCounts(pulls, wins), Round(t, horizon, choice), last
        )
        rounds = jnp.minimum(leap.rounds, horizon - t)
        if leap.arm is None:
            new = leap.pulls(rounds)
            won = binomial(new.astype(float), self.p, outcomes.spread(self.p.shape))
        else:
            new = only_at(leap.arm, rounds, pulls)
            won = only_at(leap.arm, _wins(rounds, pick(self.p, leap.arm), outcomes), wins)
        last = Leap(leap.arms, rounds, jnp.float64(leap.stride))
        state = _Leapt(horizon, leaps + 1, pulls + new, wins + won, last, new.astype(float), won)
        return run._replace(state=state)

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        state, last = run.state, run.state.last
        beyond = last.pulls(last.rounds) - last.pulls(last.rounds - (state.pulls.sum() - stop))

        def hide_only_beyond() -> _Leapt:
            stream, pulls = stream_at(run.key, stop).spread(beyond.shape), beyond.astype(float)
            wins = hypergeometric(state.hidden_pulls, state.hidden_wins, pulls, stream)
            return state._replace(hidden_pulls=pulls, hidden_wins=wins)

        # Where the executor rests depends on the clock, so it must leave no mark on the draws.
        state = lax.cond(saving, hide_only_beyond, lambda: state)
        seen = BernoulliCounts(state.pulls - beyond, state.wins - state.hidden_wins)
        return run._replace(state=state), showing(run, seen)


def _wins(rounds: Array, p: Array, outcomes: Stream) -> Array:
    """Both samplers make the same draw for one round, so runs in step need pay for only one."""
    return lax.cond(
        in_any_lane(rounds > 1),
        lambda: binomial(rounds.astype(float), p, outcomes),
        lambda: one_trial(p, outcomes),
    )


def stream_at(key: Words, stop: Array) -> Stream:
    """For what a leap has hidden at a stop. No leap's counter has 2**24 - 1 in its cell."""
    return Stream(threefry(key, (word(stop >> 32), word(2**24 - 1))), word(stop))


def showing(run: Run, seen: BernoulliCounts) -> Run:
    collected = Sum(seen.wins.sum(), jnp.zeros(()))
    return Run(run.key, None, seen.tally, collected, stopping=run.stopping)
