"""Each arm over time, from a result of `simulate` for one policy on one instance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..arms.base import Arms, require_arms
from ..arms.gaps import exact_means
from ..numerics.estimates import RunningEstimate
from ..simulation.result import Result
from .legends import add_legend
from .style import (
    draw_band,
    half_width,
    literal,
    mark_of,
    new_axes,
    style_of,
)
from .ticks import round_ticks

MAX_ARMS = 28  # then the styles would repeat


def traffic(
    result: Result,
    ax: Axes | None = None,
    *,
    names: Sequence[str] | None = None,
    math: bool = False,
) -> Axes:
    """Each arm's mean share of the rounds so far, with a 95% band. It needs "pulls" observed."""
    pulls = _observed(result, "pulls")
    shares = pulls / pulls.sum(axis=-1, keepdims=True)  # a run that has stopped has fewer than t
    labels, ax = _labels(result, names, math), new_axes(ax)
    for arm, label in enumerate(labels):
        _band(ax, result.t, shares[..., arm], label, style_of(ax, label))
    ax.set(xlabel="Round t", ylabel="Share of the rounds so far", ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return add_legend(ax)


def estimate_bias(
    result: Result,
    arms: Arms,
    ax: Axes | None = None,
    *,
    names: Sequence[str] | None = None,
    math: bool = False,
) -> Axes:
    """Each arm's estimate less its true mean, averaged over runs, with a 95% band.

    It needs "mean" observed, and marks "weighted_mean" with points if that is too. A sample mean is
    averaged over the runs that have pulled the arm. A weighted mean is drawn only while every run
    has one.
    """
    means, labels = _observed(result, "mean"), _labels(result, names, math)
    require_arms(arms)
    if (truth := np.ravel(exact_means(arms))).shape != (len(labels),):
        raise ValueError(f"arms must be the {len(labels)} that were played, not {arms!r:.80}")
    ax = new_axes(ax)
    ax.axhline(0, color="0.3", linewidth=0.8)
    for arm, label in enumerate(labels):
        style = style_of(ax, label)
        _band(ax, result.t, means[..., arm] - truth[arm], f"{label}, sample mean", style)
        if "weighted_mean" in result.observed:
            errors = _observed(result, "weighted_mean")[..., arm] - truth[arm]
            errors[:, np.isnan(errors).any(axis=0)] = np.nan  # the rest would be a biased sample
            points = {"marker": mark_of(style), "markevery": 0.1, "markerfacecolor": "white"}
            _band(ax, result.t, errors, f"{label}, weighted", style | points)
    ax.set(xlabel="Round t", ylabel="Estimate less the true mean")
    return add_legend(ax)


def _observed(result: Result, name: str) -> np.ndarray:
    """[runs, C, K]."""
    if not isinstance(result, Result):
        raise TypeError(f"expected a result of simulate, not {result!r:.60}")
    *batch, runs, saved = result.regret.shape
    shape = (runs, saved, result.pulls.shape[-1])
    if np.prod(batch) > 1:
        raise ValueError(f"expected one policy on one instance, not a grid of {tuple(batch)}")
    if np.shape(result.observed.get(name, ()))[-3:] != shape:
        raise ValueError(f'this figure needs a result of simulate(..., observe=["{name}"])')
    return np.asarray(result.observed[name]).reshape(shape)


def _labels(result: Result, names: Sequence[str] | None, math: bool) -> list[str]:
    n_arms = result.pulls.shape[-1]
    if n_arms > MAX_ARMS:
        raise ValueError(f"that is {n_arms:,} arms; the limit is {MAX_ARMS}")
    if names is not None and (isinstance(names, str) or len(names) != n_arms):
        raise ValueError(f"names must list {n_arms} names, one for each arm, not {names!r:.80}")
    names = [f"Arm {arm}" for arm in range(n_arms)] if names is None else names
    return [literal(name, math) for name in names]


def _band(ax: Axes, t: Any, values: np.ndarray, label: str, style: dict[str, Any]) -> None:
    """The mean of `values` [runs, C] over the runs that have one."""
    present, running = ~np.isnan(values.T), RunningEstimate(len(t), 1)
    if present.any():
        running.add(np.nonzero(present)[0], values.T[present][:, None])
    mean, stderr = (x[:, 0] for x in running.estimate)
    error = half_width(ax, mean, stderr, present.sum(axis=1) - 1)
    draw_band(ax, t, mean, error, label, style)
    round_ticks(ax, t[-1])
