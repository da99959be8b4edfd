"""The report's tables."""

from typing import Any

import numpy as np
import pandas as pd

from .. import models
from ..files.logs import Log
from ..numerics.streams import Words
from . import following, shares
from .intervals import Evidence, evidence_over_time
from .report import quoted

MAX_SHOWN = 1000  # batches in the history
_PROPER = models.Bernoulli, models.Bounded  # whose priors are laws


def tables(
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


def as_outcomes(table: pd.DataFrame, pivot: int | None) -> pd.DataFrame:
    """From rewards that are the pivot less each outcome."""
    if pivot is None:
        return table
    turned = {"mean": pivot - table["mean"], "low": pivot - table.high, "high": pivot - table.low}
    if "difference" in table:
        turned["difference"] = 0 - table.difference
        turned["difference_low"] = 0 - table.difference_high
        turned["difference_high"] = 0 - table.difference_low
    return table.assign(**turned)


def probability_best(model: models.Model, log: Log, key: Words) -> tuple[Any, list[str]]:
    """With any note on them."""
    if not shares.has_posterior(model):
        return np.nan, [f"{type(model).__name__} has no posterior, and so no chance of being best."]
    found, are_drawn = shares.probability_best(model, following.summary_of(model, log), key)
    note = f"The chances of being best are shares of {shares.DRAWS:,} draws from the posteriors."
    chances, seen = np.array(found), np.bincount(log.arm, minlength=len(log.arms)) > 0
    if isinstance(model, _PROPER) or seen.all() or not seen.any() or chances[seen].any():
        return chances, [note] * are_drawn
    # Under an improper prior an arm with no data is played first, but that is no belief.
    others = log._replace(arms=[*np.flatnonzero(seen)], arm=(seen.cumsum() - 1)[log.arm])
    chances[~seen], chances[seen] = np.nan, probability_best(model, others, key)[0]
    return chances, ["The chances of being best are among the arms that have data."]
