"""`analyze`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
import pandas as pd

from .. import models
from ..engine.execution.progress import Progress
from ..engine.loop.steppers import require_late_feedback
from ..files.logs import Log, read_log
from ..files.sources import Source, naming
from ..numerics.backend import float64_on_host, on_host
from ..numerics.programs import has_users_code
from ..numerics.streams import Words, key_words
from ..parameters import as_count, widened
from ..policies.base import Policy, State
from ..policies.klucb import KLUCB
from ..policies.thompson import Thompson
from ..policies.wrapper import steps_as_learner
from ..stopping.base import Rule
from ..stopping.trial import OUTCOMES, Trial
from ..stopping.trial_parts import as_played
from . import checks, following, replay, requests, shares
from .intervals import Evidence, evidence_over_time
from .report import Analysis, Setting, quoted, shown, span

MAX_SHOWN = 1000  # batches in the history


def analyze(
    log: Source,
    *,
    arm: str | None = None,
    reward: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    batch: str | None = None,
    control: Any = None,
    policy: Policy | None = None,
    model: models.Model | None = None,
    delta: float = 0.05,
    stop: Rule | None = None,
    horizon: int | float | None = None,
    minimize: bool = False,
    arms: Sequence[Any] | None = None,
    replays: int | float = 10_000,
    key: Any = 0,
    progress: bool | Progress | None = False,
    **options: Any,
) -> Analysis:
    """From an experiment's log: intervals, a winner if there is one, and the next batch's shares.

    The intervals and the winner hold under any allocation, however often you look.

    Args:
        log: A DataFrame, or the path of a table. It is never changed.
        arm: The column that names each row's arm.
        reward: The column of outcomes, if a row is one trial.
        successes: The column of successes, if a row holds counts.
        trials: The column of trials, likewise.
        batch: The column that says in which batch, such as a day, each row was played. The policy
            learns only between batches. With none, the log is one batch.
        control: The arm from which differences are taken. By default it is the first.
        policy: The policy that shared out the trials, and will share out the next. Only if it is
            named is there a p-value. By default the shares are those of `Thompson(model)`.
        model: What is known of the rewards. It is needed unless they are all 0 or 1.
        delta: The chance that an interval ever misses, or that a winner is ever wrong.
        stop: A rule of `stopping`, which is checked after each batch.
        horizon: The planned number of trials, for a policy or a rule that reads it.
        minimize: A smaller outcome x is better. The model, the policy and the rule then see the
            reward 1 - x if all outcomes lie in [0, 1], and otherwise -x.
        arms: All the arms' names in order, with any that the log lacks. By default they are
            those of the log, as they first appear.
        replays: For the p-value. With 0 there is none.
        key: For the replays, and for the policy's own draws from `state`.
        progress: True draws a bar for the replays.
        **options: Those of the table reader, such as `missing`, `drop`, `sheet` and `wide`.

    Examples:
        >>> import pandas as pd
        >>> log = pd.DataFrame({"page": ["A", "B"], "sales": [100, 200], "visits": [1000, 1000]})
        >>> jb.analyze(log, arm="page", successes="sales", trials="visits").winner
        'B'
    """
    if not (isinstance(delta, float | np.floating) and 0 < delta < 1):
        raise ValueError(f"delta must be a number above 0 and below 1, not {delta!r:.80}")
    replays, words = as_count(replays, "replays", 0), key_words(key)
    stated = {"model": model, "policy": policy, "stop": stop}
    requests.require_kinds(**stated)
    columns = {"arm": arm, "reward": reward, "successes": successes, "trials": trials}
    outcomes = read_log(log, arms, batch=batch, **columns, **options)
    first = requests.control_of(outcomes, control, policy)
    pivot = int(((outcomes.reward >= 0) & (outcomes.reward <= 1)).all()) if minimize else None
    rewards = outcomes if pivot is None else outcomes._replace(reward=pivot - outcomes.reward)
    with naming(log):
        requests.require_fit(rewards, outcomes, **stated)
    model = model or models.Bernoulli()
    played = policy or (Thompson(model) if shares.has_posterior(model) else KLUCB(model))
    rule = as_played(played, stop)[1]
    looks_left = requests.looks_left(rule, rewards)
    horizon = None if horizon is None else requests.as_horizon(horizon, rewards)

    with float64_on_host():
        table, history, contenders = _figures(widened(model), rewards, first, delta)
        table["probability_best"], notes = _probability_best(widened(model), rewards, words)
    after = _after(played, rewards, horizon, words, policy is not None)
    table["next_share"] = after.shares
    stopped = rule and _first_stop(rule, rewards, horizon, words)
    drift = checks.drift(outcomes)
    doubts = [*_doubts(outcomes, drift, after.departure), *notes, *after.notes]

    p_value: Any = None, None
    if isinstance(policy, Trial) and (stopped or looks_left):
        why = "has stopped by its own rules" if stopped else "has looks to come"
        doubts.append(f"There is no p-value, as the trial {why}. Its error rate is its design's.")
    elif policy is not None and replays and rewards.size and len(rewards.arms) > 1:
        try:
            job = replay.replay_job(policy, rewards, after.horizon or rewards.size, replays, key)
            p_value = replay.p_value(job, model, rewards, progress)
        except replay.TooLong as limit:
            doubts.append(str(limit))

    names, labels = rewards.arms, rewards.batches
    table.index = pd.Index(names, name="arm")
    return Analysis(
        arms=_as_outcomes(table, pivot),
        winner=names[contenders[0]] if len(contenders) == 1 < len(names) else None,
        contenders=tuple(names[each] for each in contenders),
        p_value=p_value[0],
        p_value_stderr=p_value[1],
        state=after.state,
        policy=played,
        history=_as_outcomes(history, pivot),
        stopped_at=stopped and labels[stopped.batch],
        recommended=stopped and names[stopped.arm],
        follows_policy=after.departure is None if after.is_checked else None,
        drifts=drift is not None,
        notes=tuple(doubts),
        control=names[first],
        delta=delta,
        setting=Setting(
            batches=labels if batch is not None else [],
            are_rates=rewards.are_coins,
            minimize=bool(minimize),
            is_named=policy is not None,
            rule="The trial" if isinstance(policy, Trial) else stop and f"The rule {stop!r}",
            outcome=OUTCOMES[stopped.outcome] if stopped and isinstance(policy, Trial) else None,
            replays=replays,
        ),
    )


def _figures(
    model: models.Model, log: Log, control: int, delta: float
) -> tuple[pd.DataFrame, pd.DataFrame, list[int]]:
    """The arms' table, its history, and the leader with its contenders, best first."""
    lasts, evidence = evidence_over_time(model, log, MAX_SHOWN)
    now, n_arms = evidence[-1], len(log.arms)
    for arm in np.flatnonzero(now.is_refuted(delta)):
        raise ValueError(
            f"the rewards of {quoted(log.arms[arm])} are too large for the model {model!r}; "
            "raise its bound or lower its epsilon"
        )
    pulls = np.array([each.pulls for each in evidence], np.int64)
    low, high = np.stack([each.intervals(delta) for each in evidence], 1)
    means, new = np.array([each.mean for each in evidence]), np.diff(pulls, axis=0, prepend=0)
    figures = {"n": pulls, "mean": means, "low": low, "high": high}
    history = {
        "batch": [log.batches[last] for last in lasts for _ in range(n_arms)],
        "arm": log.arms * len(lasts),
        **{name: values.ravel() for name, values in figures.items()},
        "share": (new / np.maximum(new.sum(axis=1, keepdims=True), 1)).ravel(),
    }
    table = pd.DataFrame({name: values[-1] for name, values in figures.items()})
    table["difference"] = now.mean - now.mean[control]
    table["difference_low"], table["difference_high"] = now.differences(control, delta)
    return table, pd.DataFrame(history), _contenders(now, delta)


def _contenders(now: Evidence, delta: float) -> list[int]:
    if not now.pulls.any():
        return []
    leader, *others = np.argsort(-now.mean, kind="stable").tolist()
    close = now.contenders(leader, delta)
    return [leader, *(arm for arm in others if close[arm])]


def _as_outcomes(table: pd.DataFrame, pivot: int | None) -> pd.DataFrame:
    """From rewards that are the pivot less each outcome."""
    if pivot is None:
        return table
    turned = {"mean": pivot - table["mean"], "low": pivot - table.high, "high": pivot - table.low}
    if "difference" in table:
        turned["difference"] = 0 - table.difference
        turned["difference_low"] = 0 - table.difference_high
        turned["difference_high"] = 0 - table.difference_low
    return table.assign(**turned)


def _probability_best(model: models.Model, log: Log, key: Words) -> tuple[Any, list[str]]:
    if not shares.has_posterior(model):
        return np.nan, [f"{type(model).__name__} has no posterior, and so no chance of being best."]
    chances, are_drawn = shares.probability_best(model, following.summary_of(model, log), key)
    note = f"The chances of being best are shares of {shares.DRAWS:,} draws from the posteriors."
    return np.asarray(chances), [note] * are_drawn


class _After(NamedTuple):
    """A policy that has followed the log."""

    state: State | None
    shares: np.ndarray
    horizon: int | None  # if it reads that
    is_checked: bool
    departure: checks.Departure | None
    notes: list[str]


def _after(policy: Any, log: Log, horizon: int | None, key: Words, is_named: bool) -> _After:
    if not steps_as_learner(policy):
        raise TypeError(
            f"{type(policy).__name__} cannot follow a log: that needs a Learner, which records "
            "rewards apart from choosing arms, and that overrides none of init, step, record and choose"
        )
    if log.batch_sizes.max() > 1:
        require_late_feedback(policy)
    n_arms, stretches = len(log.arms), log.stretches(following.STRETCHES)
    prepared = policy.prepare(n_arms, rounds := horizon or max(log.size, 10 * n_arms))

    def start(own: Any) -> State:
        counted = min(horizon or following.MAX_STATE, following.MAX_STATE)
        return State.first(key, n_arms, counted, own.start(n_arms))

    like = start(prepared)
    reads = shares.reads_horizon(prepared, like)
    if prepared is not policy:  # it has worked out a plan, perhaps for this horizon alone
        reads |= bool(horizon) or not eqx.tree_equal(prepared, policy.prepare(n_arms, 2 * rounds))
    if reads and horizon is None:
        raise ValueError(f"{policy!r} reads the horizon, so give horizon, the planned trials")
    with _precision(prepared, log) as widen:
        first, planning = start(own := widen(prepared)), None
        if is_named and log.size:
            if len(log.batches) * n_arms <= replay.MAX_LEAPS and shares.holds_through_batches(
                own, first
            ):
                planning = "law"
            elif log.size * n_arms <= replay.MAX_STEPS:
                planning = "draws"
        state, planned = following.follow_policy(own, first, log, planning)
        found, are_drawn = shares.next_shares(own, state)
    if not abs(found.sum() - 1) < 1e-3:
        raise ValueError(f"{policy!r} gives no valid shares for {n_arms} arms after this log")
    notes = [f"The next shares are those of {shares.DRAWS:,} choices of the policy."] * are_drawn
    if is_long := log.size > following.MAX_STATE:
        notes.append(f"There is no state, as it counts at most {following.MAX_STATE:,} trials.")
    planned = np.asarray(planned)[: stretches.max() + 1]
    return _After(
        state=None if is_long else following.narrowed(state, like),
        shares=found,
        horizon=horizon if reads else None,
        is_checked=planning is not None,
        departure=planning and checks.departure(log, stretches, planned, planning == "draws"),
        notes=notes,
    )


def _first_stop(rule: Rule, log: Log, horizon: int | None, key: Words) -> following.Stop | None:
    with _precision(rule, log) as widen:
        return following.first_stop(widen(rule), log, key, horizon)


@contextlib.contextmanager
def _precision(owner: Any, log: Log) -> Iterator[Any]:
    """Float64, unless a user's class, which may not be written for it, can do without."""
    is_wide = not has_users_code(owner) or log.size > following.MAX_STATE
    with float64_on_host() if is_wide else on_host():
        yield widened if is_wide else lambda owner: owner


def _doubts(
    log: Log, drift: checks.Drift | None, departure: checks.Departure | None
) -> Iterator[str]:
    if checks.are_running_totals(log):
        yield (
            "No count ever falls from one batch to the next. If these are running totals, every "
            "figure here is wrong: give each batch's own counts."
        )
    if drift is not None:
        arm, (low, *early), (high, *late) = drift
        means = shown([low, high], log.are_coins, high - low)
        yield (
            f"The means drift between batches. That of {quoted(log.arms[arm])} is {means[0]} in "
            f"{span(log.batches, *early)}, and {means[1]} in {span(log.batches, *late)}. Every "
            "figure here assumes steady means, and drift favours an arm that was played at a good time."
        )
    if departure is not None:
        arm, first, last, *pair = departure
        given, planned = shown(pair, True, abs(pair[0] - pair[1]))
        where = f" in {span(log.batches, first, last)}" * (len(log.batches) > 1)
        yield (
            f"The log does not look like the stated policy: {quoted(log.arms[arm])} had {given} of "
            f"the trials{where}, where that policy gives it {planned}. The p-value assumes the "
            "policy and its batches, so do not rely on it. The ranges and the winner do not."
        )
