"""`analyze`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import models
from ..engine.execution.progress import Progress
from ..files.logs import read_log
from ..files.sources import Source, naming
from ..numerics.backend import float64_on_host
from ..numerics.streams import key_words
from ..parameters import as_count, widened
from ..policies.base import Policy
from ..policies.klucb import KLUCB
from ..policies.thompson import Thompson
from ..stopping.base import Rule
from ..stopping.trial import OUTCOMES, Trial
from ..stopping.trial_parts import as_played
from . import checks, figures, following, replay, requests, shares
from .after import after_log
from .report import Analysis, Setting

_TOO_LONG = (
    "There is no p-value, because the log would take long to replay. To wait for one, give the "
    f"number of replays, such as {replay.REPLAYS}."
)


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
    replays: int | float | None = None,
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
        replays: For the p-value. By default there are 10,000, or none if those would take long.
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
    count = replays if replays is None else as_count(replays, "replays", 0)
    words = key_words(key)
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
        table, history, contenders = figures.tables(widened(model), rewards, first, delta)
        table["probability_best"], notes = figures.probability_best(widened(model), rewards, words)
    after = after_log(played, rewards, horizon, words, policy is not None)
    table["next_share"] = after.shares
    stopped = rule and following.first_stop(rule, rewards, words, horizon)
    drift = checks.drift(outcomes)
    doubts = [*checks.doubts(outcomes, drift, after.departure), *notes, *after.notes]

    p_value: Any = None, None
    if isinstance(policy, Trial) and (stopped or looks_left):
        why = "has stopped by its own rules" if stopped else "has looks to come"
        doubts.append(f"There is no p-value, as the trial {why}. Its error rate is its design's.")
    elif policy is not None and count != 0 and rewards.size and len(rewards.arms) > 1:
        if job := replay.replay_job(policy, rewards, after.horizon or rewards.size, count, key):
            p_value = replay.p_value(job, model, rewards, progress)
        else:
            doubts.append(_TOO_LONG)

    names, labels = rewards.arms, rewards.batches
    table.index = pd.Index(names, name="arm")
    return Analysis(
        arms=figures.as_outcomes(table, pivot),
        winner=names[contenders[0]] if len(contenders) == 1 < len(names) else None,
        contenders=tuple(names[each] for each in contenders),
        p_value=p_value[0],
        p_value_stderr=p_value[1],
        state=after.state,
        policy=played,
        history=figures.as_outcomes(history, pivot),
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
            rule="The trial" if isinstance(policy, Trial) else f"The rule {stop!r}" * bool(stop),
            outcome=OUTCOMES[stopped.outcome] if stopped and isinstance(policy, Trial) else None,
            replays=count or replay.REPLAYS,
        ),
    )
