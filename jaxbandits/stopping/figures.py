"""How long, how sure: the figures by which a design is judged."""

import math
from typing import Any

import numpy as np

from ..numerics.estimates import Estimate

QUANTILE = 0.9


def figures(stopped: Any, correct: Any, stopped_at: Any) -> dict[str, Estimate]:
    """Over the runs of fixed instances. Each argument is [..., instances, runs].

    A run that reaches the horizon counts with the rounds that it played.
    """
    return {
        "stopped": mean_of(stopped),
        "correct": mean_of(correct),
        "rounds_mean": mean_of(stopped_at),
        "rounds_p90": _quantile(stopped_at.reshape(*stopped_at.shape[:-2], -1)),
    }


def mean_of(values: np.ndarray) -> Estimate:
    return Estimate.over_runs(values, axis=-1).summed(-1, 1 / values.shape[-2])


def _quantile(values: np.ndarray) -> Estimate:
    """Its error is half the span of the ranks within a binomial's standard deviation."""
    count = values.shape[-1]
    spread = math.sqrt(QUANTILE * (1 - QUANTILE) / count)
    levels = [QUANTILE - spread, QUANTILE, min(QUANTILE + spread, 1)]
    low, middle, high = np.quantile(values, levels, axis=-1, method="inverted_cdf")
    return Estimate(middle, (high - low) / (2 if count > 1 else np.nan))


def columns(found: dict[str, Estimate]) -> dict[str, Any]:
    """Each figure, and then its standard error, under the names of a table's columns."""
    return {
        name + suffix: value
        for name, estimate in found.items()
        for suffix, value in zip(("", "_stderr"), estimate, strict=True)
    }
