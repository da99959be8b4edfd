"""How long, how sure: the figures by which a design is judged."""

import math
from typing import Any

import numpy as np

from ..numerics.estimates import Estimate

QUANTILE = 0.9


def figures(
    stopped: Any, correct: Any, stopped_at: Any, sampled: bool = False
) -> dict[str, Estimate]:
    """Over all runs. Each array is [..., instances, runs].

    The errors are for fixed instances, unless those are `sampled` from a prior. A run that reaches
    the horizon counts with the rounds that it played.
    """
    return {
        "stopped": mean_of(stopped, sampled),
        "correct": mean_of(correct, sampled),
        "rounds_mean": mean_of(stopped_at, sampled),
        "rounds_p90": quantile_of(stopped_at, QUANTILE, sampled),
    }


def mean_of(values: np.ndarray, sampled: bool = False) -> Estimate:
    each = Estimate.over_runs(values, axis=-1)
    if sampled:  # the spread between instances includes the noise of their runs
        return Estimate.over_runs(each.mean, axis=-1)
    # As a weighted sum, a share of 1 could round to less, and pass for runs that did not stop.
    return each.summed(-1, 1 / values.shape[-2])._replace(mean=each.mean.mean(-1))


def quantile_of(values: np.ndarray, q: float, sampled: bool = False) -> Estimate:
    """Its error is half the span of the ranks within a standard error of the share below it."""
    ordered = np.sort(values.reshape(*values.shape[:-2], -1))
    count = ordered.shape[-1]

    def at(level: Any) -> np.ndarray:
        ranks = np.ceil(np.broadcast_to(level, ordered.shape[:-1]) * count).clip(1, count) - 1
        return np.take_along_axis(ordered, ranks.astype(int)[..., None], -1)[..., 0][()]

    middle = at(q)
    down = up = math.sqrt(q * (1 - q) / count)
    if sampled:  # an instance's runs are alike, so the share is no binomial's (Woodruff, 1952)
        edge = middle[..., None, None]
        down, up = (mean_of(below, sampled).stderr for below in (values < edge, values <= edge))
    return Estimate(middle, (at(q + up) - at(q - down)) / (2 if count > 1 else np.nan))


def columns(found: dict[str, Estimate]) -> dict[str, Any]:
    """Each figure, and then its standard error, under the names of a table's columns."""
    return {
        name + suffix: value
        for name, estimate in found.items()
        for suffix, value in zip(("", "_stderr"), estimate, strict=True)
    }
