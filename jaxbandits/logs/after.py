"""A policy after a log: its state, its next shares, and whether the log was its own."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from ..engine.loop.steppers import require_late_feedback
from ..files.logs import Log
from ..numerics.streams import Words
from ..policies.base import State
from ..policies.wrapper import steps_as_learner
from . import checks, following, replay, shares
from .following import MAX_STATE

_MAX_LAWS = 2 * 10**5  # batches times arms, for which the policy's probabilities are found


class After(NamedTuple):
    state: State | None
    shares: np.ndarray
    horizon: int | None  # if the policy reads it
    is_checked: bool  # against the log's own shares
    departure: checks.Departure | None
    notes: list[str]


def after_log(policy: Any, log: Log, horizon: int | None, key: Words, is_named: bool) -> After:
    n_arms = len(log.arms)

    def start(own: Any) -> State:
        return State.first(key, n_arms, min(horizon or MAX_STATE, MAX_STATE), own.start(n_arms))

    _require_learner(policy, log)
    prepared = policy.prepare(n_arms, rounds := horizon or max(log.size, 10 * n_arms))
    reads = shares.reads_horizon(prepared, like := start(prepared))
    if prepared is not policy:  # it has worked out a plan, perhaps for this horizon alone
        reads |= bool(horizon) or not eqx.tree_equal(prepared, policy.prepare(n_arms, 2 * rounds))
    if reads and horizon is None:
        raise ValueError(f"{policy!r} reads the horizon, so give horizon, the planned trials")
    with following.precisely(prepared, log) as own:
        first = start(own)
        planning = _planning(own, first, log) if is_named and log.size else None
        state, planned = following.follow_policy(own, first, log, planning)
        found, are_drawn = shares.next_shares(own, state)
    if not abs(found.sum() - 1) < 1e-3:
        raise ValueError(f"{policy!r} gives no valid shares for {n_arms} arms after this log")

    notes = [f"The next shares are those of {shares.DRAWS:,} choices of the policy."] * are_drawn
    if is_long := log.size > MAX_STATE:
        notes.append(f"There is no state, as a policy's counts at most {MAX_STATE:,} trials.")
    stretches, departure = log.stretches(following.STRETCHES), None
    if planning:
        planned = np.asarray(planned)[: stretches.max() + 1]
        departure = checks.departure(log, stretches, planned, planning == "draws")
    elif is_named and log.size:
        notes.append("The log is too long to be checked against the stated policy.")
    return After(
        state=None if is_long else following.narrowed(state, like),
        shares=found / found.sum(),
        horizon=horizon if reads else None,
        is_checked=planning is not None,
        departure=departure,
        notes=notes,
    )


def _require_learner(policy: Any, log: Log) -> None:
    if not steps_as_learner(policy):
        raise TypeError(
            f"policy: {type(policy).__name__} cannot follow a log. That needs a Learner that "
            "overrides none of init, step, record and choose"
        )
    if log.batch_sizes.max() > 1:
        require_late_feedback(policy)


def _planning(policy: Any, first: State, log: Log) -> str | None:
    """How `follow_policy` can tell what the policy would have done with each batch."""
    n_arms = len(log.arms)
    if len(log.batches) * n_arms <= _MAX_LAWS and shares.holds_through_batches(policy, first):
        return "law"
    return "draws" if replay.steps_in(policy, log.size, n_arms) <= replay.MAX_STEPS else None
