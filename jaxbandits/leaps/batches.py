"""Leaps under late feedback: the rounds between two events are one multinomial draw, in 64 bits.

An event is a refresh, the last round that a refresh will record, or the end of a burn-in.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from ..engine.loop.feedback import Refreshes
from ..engine.loop.run import Run, Setting, Stepper
from ..engine.loop.steps import key_for
from ..engine.loop.stopper import Stopper, StoppingState
from ..numerics.counts import binomial, hypergeometric
from ..numerics.selection import one_hot
from ..numerics.streams import Stream, Words, word
from ..numerics.tally import Sum
from ..parameters import parameter
from ..policies.base import Round
from ..policies.counts import BernoulliCounts
from .instant import showing, stream_at
from .rules import batch_probabilities, commitment, commits


class _Batched(NamedTuple):
    horizon: Array
    leaps: Array
    t: Array  # the end of the last leap
    counts: Array  # [2, K]: pulls and wins by then
    recorded: Array  # [size, 2, K]: those that each coming refresh will have recorded
    in_turn: Array  # whether the last leap took the arms in turn
    hidden: Array  # [2, K]: the part of it that no report has shown yet
    committed: Array  # the arm that the policy keeps to, or -1


class Batches(Stepper):
    refreshes: Refreshes
    size: int = eqx.field(static=True)  # more than the refreshes within one delay
    single: bool = eqx.field(static=True)  # float32 holds every count, and is far quicker
    p: Array = parameter(ndim=1)  # of the Bernoulli arms

    @property
    def is_ragged(self) -> bool:
        return True

    def begin(self, setting: Setting, key: Words, horizon: Any) -> Run:
        zeros, recorded = jnp.zeros((2, len(self.p))), jnp.zeros((self.size, 2, len(self.p)))
        start = jnp.int64(horizon), word(0), jnp.int64(0), zeros, recorded
        run = Run(key, _Batched(*start, jnp.array(False), zeros, jnp.int32(-1)), None, Sum.zeros())
        if setting.stopper is None:
            return run
        stopping = setting.stopper.begin(key_for("rule", key), len(self.p), horizon, jnp.int64)
        stopping = stopping._replace(complete=None, survivors=jnp.ones(len(self.p), bool))
        return run._replace(stopping=_having_seen(stopping, zeros))

    def is_short(self, run: Run, t: Array, stop: Array) -> Array:
        short = run.state.t < stop
        return short if run.stopping is None else short & ~run.stopping.stopped

    def _narrowly(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call it in 32 bits where those suffice."""

        def narrowed(x: Any) -> Any:
            is_wide = eqx.is_array(x) and x.dtype.itemsize == 8
            return x.astype(f"{x.dtype.kind}4") if is_wide and self.single else x

        arguments = jax.tree.map(narrowed, arguments)
        with jax.enable_x64(not self.single):
            return function(*arguments)

    def advance(self, setting: Setting, run: Run, t: Array) -> Run:
        (horizon, leaps, t, counts, recorded, *_), refreshes = run.state, self.refreshes
        latest, filling = refreshes.count(t), refreshes.count(t + refreshes.delay) + 1
        pulls, wins = lax.dynamic_index_in_dim(recorded, latest % self.size, keepdims=False)
        seen = BernoulliCounts(pulls.astype(jnp.int64), wins)
        committed, n_arms = run.state.committed, len(self.p)
        if run.stopping and run.stopping.status:
            chances, turns = run.stopping.status.shares, jnp.int64(0)
        elif commits(setting.policy):
            now = Round(t, horizon, Stream(key_for("policy", run.key), leaps))
            committed = commitment(setting.policy, seen, now, committed)
            chances, turns = one_hot(committed, n_arms).astype(float), horizon * (committed < 0)
        else:
            chances, turns = self._narrowly(_law, setting.policy, *seen[:2], horizon)
            chances, turns = chances.astype(float), jnp.asarray(turns).astype(int)

        # The cut is past only once the listed refreshes have run out.
        in_turn, cut = t < turns, refreshes.round(filling) - refreshes.delay
        end = jnp.minimum(refreshes.round(latest + 1), jnp.where(cut > t, cut, horizon))
        end = jnp.minimum(end, jnp.where(in_turn, jnp.minimum(turns, horizon), horizon))
        choice, outcomes = Stream(run.key, leaps).split()
        rounds = jnp.where(in_turn, 0, end - t).astype(float)
        drawn = _shared_out(
            rounds, chances, choice, lambda n, own, rest, s: binomial(n, own / rest, s)
        )
        new = jnp.where(in_turn, _in_turn(t, end, n_arms), drawn)
        hidden = jnp.stack([new, binomial(new, self.p, outcomes.spread(self.p.shape))])
        counts += hidden
        recorded = lax.dynamic_update_index_in_dim(recorded, counts, filling % self.size, 0)
        state = _Batched(horizon, leaps + 1, end, counts, recorded, in_turn, hidden, committed)
        stopping = run.stopping and self._looked(setting, run.stopping, state, latest + 1)
        return run._replace(state=state, stopping=stopping)

    def _looked(
        self, setting: Setting, stopping: StoppingState, state: _Batched, refresh: Array
    ) -> StoppingState:
        """After a leap that may have ended at this refresh, and at the final analysis."""
        recorded = lax.dynamic_index_in_dim(state.recorded, refresh % self.size, keepdims=False)
        stopper, is_last, arm = setting.stopper, state.t == state.horizon, state.committed
        is_refresh = state.t == self.refreshes.round(refresh)
        if stopper.skips_last_refresh:
            is_refresh &= ~is_last

        def look(stopping: StoppingState, each: Any) -> tuple[StoppingState, None]:
            due, counts, is_final = each

            def checked() -> StoppingState:
                inputs = stopper, _having_seen(stopping, counts), state.t, is_final
                if stopping.memory.spread:  # a variance from counts would cancel in float32
                    return Stopper.check(*inputs)
                after = self._narrowly(Stopper.check, *inputs)
                return jax.tree.map(lambda new, old: new.astype(old.dtype), after, stopping)

            return lax.cond(due & ~stopping.stopped, checked, lambda: stopping), None

        due = jnp.stack([is_refresh, is_last & stopper.has_final_analysis])
        looks = due, jnp.stack([recorded, state.counts]), jnp.array([False, True])
        stopping = stopping._replace(survivors=(arm < 0) | one_hot(arm, len(self.p)))
        return lax.scan(look, stopping, looks)[0]

    def show(self, setting: Setting, run: Run, stop: Array, saving: Array) -> tuple[Run, Run]:
        state = run.state

        def only_beyond() -> Array:
            (pulls, wins), (choice, outcomes) = state.hidden, stream_at(run.key, stop).split()
            rounds = (state.t - stop).astype(float)
            drawn = _shared_out(
                rounds, pulls, choice, lambda n, own, rest, s: hypergeometric(rest, own, n, s)
            )
            beyond = jnp.where(state.in_turn, _in_turn(stop, state.t, len(pulls)), drawn)
            return jnp.stack(
                [beyond, hypergeometric(pulls, wins, beyond, outcomes.spread(pulls.shape))]
            )

        # Where the executor rests depends on the clock, so it must leave no mark on the draws.
        hidden = lax.cond(
            saving & (stop < state.t), only_beyond, lambda: state.hidden * (stop < state.t)
        )
        pulls, wins = state.counts - hidden
        seen = BernoulliCounts(jnp.nan_to_num(pulls).astype(jnp.int64), wins)
        return run._replace(state=state._replace(hidden=hidden)), showing(run, seen)


def _law(policy: Any, pulls: Array, wins: Array, horizon: Array) -> tuple[Any, Any]:
    return batch_probabilities(policy, BernoulliCounts(pulls, wins), horizon)


def _having_seen(stopping: StoppingState, counts: Array) -> StoppingState:
    tally = BernoulliCounts(counts[0].astype(jnp.int64), counts[1]).tally
    return stopping._replace(memory=tally._replace(spread=stopping.memory.spread and tally.spread))


def _in_turn(start: Array, end: Array, n_arms: int) -> Array:
    """Each arm's pulls from round start + 1 to round `end`, if round t + 1 plays arm t mod K."""
    later = n_arms - 1 - jnp.arange(n_arms)
    return ((end + later) // n_arms - (start + later) // n_arms).astype(float)


def _shared_out(rounds: Array, weights: Array, stream: Stream, draw: Any) -> Array:
    """Each arm in turn gets `draw(rounds left, its weight, that with later arms', stream)`."""
    rests = lax.cumsum(weights, reverse=True)
    cells = stream.spread(weights.shape).cell

    def share(left: Array, arm: Any) -> tuple[Array, Array]:
        weight, rest, cell = arm
        own = Stream(stream.key, stream.position, cell, stream.span)
        taken = draw(left, weight, jnp.where(rest == 0, 1, jnp.maximum(rest, weight)), own)
        return left - taken, taken

    return lax.scan(share, rounds, (weights, rests, cells))[1]
