"""Showing a log to a policy, a model or a stopping rule, batch by batch, as it was first seen."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..engine.loop.stopper import Stopper
from ..files.logs import Log
from ..models import priors, summaries
from ..models.base import Model, Summary
from ..numerics import programs
from ..numerics.backend import float64_on_host, on_host
from ..numerics.streams import Words
from ..numerics.tally import Sum, Tally
from ..parameters import built_in_class, overrides, widened
from ..policies.base import PLAYING, Policy, State
from ..policies.elimination import SuccessiveElimination
from ..policies.explore_first import ExploreThenCommit
from ..policies.index import TallyLearner
from ..policies.modelled import Modelled
from ..policies.wrapper import Wrapper, translated
from ..stopping.base import Rule
from ..stopping.trial import Trial
from ..stopping.trial_parts import TrialRule
from .shares import batch_shares

MAX_RECORDS = 10**8  # rewards that are recorded one at a time
MAX_STATE = 2**31 - 1  # rounds that a policy's state counts
STRETCHES = 32  # of batches, in which the log is compared with the policy
_CHUNK = 2**14
_TALLYING = (TallyLearner, Modelled, ExploreThenCommit, SuccessiveElimination, Trial, Rule)


class _Entry(NamedTuple):
    arm: Any
    reward: Any
    count: Any
    opens: Any  # the size of its batch if it is the first there, and otherwise 0
    closes: Any  # whether it is the last
    batch: Any
    stretch: Any


class Followed(NamedTuple):
    state: State
    planned: Any  # [stretches, K]: the trials that the policy gave each arm, or was expected to


@contextlib.contextmanager
def precisely(owner: Any, log: Log) -> Iterator[Any]:
    """In float64, unless it is a user's, which may not be written for that."""
    is_wide = not programs.has_users_code(owner) or log.size > MAX_STATE
    with float64_on_host() if is_wide else on_host():
        yield widened(owner) if is_wide else owner


def follow_policy(policy: Any, first: State, log: Log, planning: str | None) -> Followed:
    """`planning` says how each batch is shared out: in "law", by "draws", or not at all."""
    seen = _tallied_as(policy, log)
    # Only these may change their memory as they choose, in a way that changes later choices.
    chooses = policy.assumptions.schedule or (seen is None and programs.has_users_code(policy))
    start = Followed(_counting(first, log), np.zeros((STRETCHES, len(log.arms))))
    step = _PolicyStep(policy, seen, planning, bool(chooses))
    return _fold(step, start, _entries(log, seen, policy))


class _PolicyStep(eqx.Module):
    policy: Any
    seen: Any
    planning: str | None
    chooses: bool

    def __call__(self, followed: Followed, entry: _Entry) -> Followed:
        if self.chooses or self.planning:
            followed = lax.cond(
                entry.opens > 0, lambda x: self._planned(x, entry), lambda x: x, followed
            )

        def record(state: State) -> State:
            return self.policy.record(state, entry.arm, entry.reward)

        state = _repeated(record, followed.state, entry, self.seen)
        recorded = followed.state.recorded + entry.count.astype(state.recorded.dtype)
        state = state._replace(recorded=recorded, chosen=jnp.maximum(state.chosen, recorded))
        return followed._replace(state=state)

    def _planned(self, followed: Followed, entry: _Entry) -> Followed:
        state, planned = followed
        counts = jnp.zeros(planned.shape[1])
        if self.planning == "law":
            counts = entry.opens * batch_shares(self.policy, state, entry.opens)

        def choose(_: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            state, arm = self.policy.choose(carry[0])
            return state, carry[1].at[arm].add(self.planning == "draws")

        if self.planning == "draws" or self.chooses:
            # With no new reward, two passes over the arms settle a built-in policy's memory.
            is_settled = self.planning != "draws" and self.seen is not None
            rounds = jnp.minimum(entry.opens, 2 * len(counts)) if is_settled else entry.opens
            state, counts = lax.fori_loop(0, rounds, choose, (state, counts))
        return Followed(state, planned.at[entry.stretch].add(counts))


class Stop(NamedTuple):
    batch: Any  # after which it came, or -1
    arm: Any  # that is recommended
    outcome: Any  # a trial's, as a position in its `OUTCOMES`


def first_stop(rule: Rule, log: Log, key: Words, horizon: int | None) -> Stop | None:
    with precisely(rule, log) as own:
        return _first_stop(own, log, key, horizon)


def _first_stop(rule: Rule, log: Log, key: Words, horizon: int | None) -> Stop | None:
    stopper, seen = Stopper(rule, np.True_, False), _tallied_as(rule, log)
    rounds = jnp.int64 if log.size > MAX_STATE else jnp.int32
    counted = min(horizon or np.inf, jnp.iinfo(rounds).max)
    start = _counting(stopper.begin(key, len(log.arms), counted, rounds), log)
    may_read = horizon is None and programs.has_users_code(rule) and not isinstance(rule, TrialRule)
    if may_read and programs.depends(lambda x: _statistic(stopper, start, x), start.horizon):
        raise ValueError(f"{type(rule).__name__} reads the horizon, so give horizon")
    carry = start, Stop(*np.array([-1, -1, 0], np.int32))
    stop = _fold(_RuleStep(stopper, seen), carry, _entries(log, seen, rule))[1]
    return None if stop.batch < 0 else Stop(*map(int, stop))


def _statistic(stopper: Stopper, stopping: Any, horizon: Array) -> Array:
    now = stopping._replace(horizon=horizon).round(stopping.recorded)
    return stopper.rule.evaluate(stopping.memory, now)[1]


class _RuleStep(eqx.Module):
    stopper: Stopper
    seen: Any

    def __call__(self, carry: Any, entry: _Entry) -> Any:
        before, stop = carry

        def record(stopping: Any) -> Any:
            return self.stopper.update(stopping, entry.arm, entry.reward)

        t = before.recorded + entry.count.astype(before.recorded.dtype)
        stopping = _repeated(record, before, entry, self.seen)._replace(recorded=t)

        def check() -> Any:
            after = self.stopper.check(stopping, t)
            gaps = jnp.zeros(len(after.memory.pulls))
            found = self.stopper.verdict(after, t, gaps, None, after.stopped)
            batch = jnp.where(after.stopped, entry.batch, -1)
            return after, Stop(batch, found.recommended, found.outcome_code)

        return lax.cond(entry.closes & (stop.batch < 0), check, lambda: (stopping, stop))


def summary_of(model: Model, log: Log) -> Summary:
    """The model's summary of the whole log."""
    if not summaries.keeps_tally(model):
        return _fold(_ModelStep(model), model.empty(len(log.arms)), _entries(log, None, model))
    (pulls,), (total,) = log.sums(log.stretches(1))
    return Tally(pulls, Sum(total, np.zeros_like(total)))


class _ModelStep(eqx.Module):
    model: Model

    def __call__(self, summary: Summary, entry: _Entry) -> Summary:
        return _repeated(lambda x: self.model.record(x, entry.arm, entry.reward), summary, entry)


def _tallied_as(owner: Policy | Rule, log: Log) -> np.ndarray | None:
    """What it sees for a loss and for a win, if it only adds those up, and the log has no other."""
    seen = jnp.array(0.0), jnp.array(1.0)
    while isinstance(owner, Wrapper) and not overrides(owner, Wrapper, *PLAYING, "start", "update"):
        seen, owner = (translated(owner, seen[0]), translated(owner, seen[1])), owner.policy
    if not (log.are_coins and isinstance(owner, _TALLYING)):
        return None
    if overrides(owner, built_in_class(owner), "start", "update"):
        return None
    if (model := getattr(owner, "model", None)) is not None:
        tosses = priors.tosses_rewards(model) and hasattr(owner, "prior")
        if not summaries.keeps_tally(model) or (tosses and np.any(np.asarray(seen) % 1)):
            return None
    return np.asarray(seen)


def _entries(log: Log, seen: np.ndarray | None, owner: Any) -> Log:
    if seen is not None:
        return log.merged()
    if log.size > MAX_RECORDS:
        raise ValueError(
            f"{owner!r:.80} records each of the log's {log.size:,} trials in turn, and the limit "
            f"is {MAX_RECORDS:,}; one that needs only counts, such as Thompson(), has no such limit"
        )
    return log


def _repeated(record: Callable[[Any], Any], state: Any, entry: _Entry, seen: Any = None) -> Any:
    """`record`, as often as the entry says. With `seen`, the state's tally takes them at once."""
    if seen is None:
        return lax.fori_loop(0, entry.count, lambda _, state: record(state), state)
    reward = jnp.where(entry.reward == 1, seen[1], seen[0] + entry.reward * (seen[1] - seen[0]))

    def at_once(old: Any, new: Any) -> Any:
        return old.record_repeats(entry.arm, reward, entry.count) if isinstance(old, Tally) else new

    return jax.tree.map(at_once, state, record(state), is_leaf=lambda x: isinstance(x, Tally))


def _counting(state: Any, log: Log) -> Any:
    """With counts that are wide enough for the log."""
    if log.size <= MAX_STATE:
        return state

    def wide(node: Any) -> Any:
        return node._replace(pulls=node.pulls.astype(int)) if isinstance(node, Tally) else node

    if isinstance(state, State):
        state = state._replace(chosen=state.chosen.astype(int), recorded=state.recorded.astype(int))
    return jax.tree.map(wide, state, is_leaf=lambda x: isinstance(x, Tally))


def _fold(step: Any, carry: Any, log: Log) -> Any:
    """In chunks of one size, so that tomorrow's longer log needs no new program."""
    opens = np.where(np.diff(log.batch, prepend=-1), log.batch_sizes[log.batch], 0)
    closes, places = (
        np.diff(log.batch, append=-1) != 0,
        (log.batch, log.stretches(STRETCHES)[log.batch]),
    )
    arm, batch, stretch = (each.astype(np.int32) for each in (log.arm, *places))
    entries = _Entry(arm, log.reward, log.count, opens, closes, batch, stretch)
    own = programs.has_users_code(step)  # which `programs.jit` would trace for each chunk
    run = eqx.filter_jit(functools.partial(_chunk)) if own else _shared_chunk
    for start in range(0, len(arm), _CHUNK):
        part = _Entry(*(np.resize(each[start : start + _CHUNK], _CHUNK) for each in entries))
        carry = run(step, carry, part, np.int32(min(_CHUNK, len(arm) - start)))
    return carry


def _chunk(step: Any, carry: Any, entries: _Entry, count: Any) -> Any:
    def one(place: Array, carry: Any) -> Any:
        return step(carry, _Entry(*(each[place] for each in entries)))

    return lax.fori_loop(jnp.int32(0), count, one, carry)


_shared_chunk = eqx.filter_jit(_chunk)


def narrowed(state: State, like: State) -> State:
    """In the caller's precision. A sum keeps the digits that it loses in its residue."""

    def narrow(wide: Any, kind: Any) -> Any:
        if not isinstance(wide, Sum):
            return jnp.asarray(np.asarray(wide).astype(kind.dtype))
        whole = np.asarray(wide.value, float) + np.asarray(wide.residue, float)
        value = whole.astype(kind.value.dtype)
        return Sum(jnp.asarray(value), jnp.asarray((whole - value).astype(value.dtype)))

    return jax.tree.map(narrow, state, like, is_leaf=lambda x: isinstance(x, Sum))
