"""How long runs take to stop, and at what cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..stopping.figures import mean_of
from .legends import add_legend, share_legend
from .style import (
    half_width,
    literal,
    mark_of,
    new_axes,
    new_panels,
    style_of,
    titled,
)
from .ticks import round_ticks

_POINTS = 400  # of a curve


def share_stopped(results: Any, ax: Axes | None = None, *, math: bool = False) -> Axes:
    """The share of runs that have stopped by each round. It ends below 1 if some never do.

    `results` is a result of `simulate(..., stop=rule)`, or a mapping from labels to such results.
    """
    return add_legend(_draw_shares(_labelled(results), new_axes(ax), math))


def duration_and_regret(results: Any, ax: Axes | None = None, *, math: bool = False) -> Axes:
    """Mean regret against the mean rounds played, with 95% intervals, for the same `results`.

    A point is hollow if some of its runs reached the horizon without stopping.
    """
    return add_legend(_draw_costs(_labelled(results), new_axes(ax), math))


def design_figure(results: Mapping[str, Any], title: str) -> Figure:
    shares, costs = new_panels(2)
    _draw_shares(results, shares)
    _draw_costs(results, costs)
    share_legend(figure := titled(shares, title))
    return figure


def _labelled(results: Any) -> Mapping[str, Any]:
    labelled = results if isinstance(results, Mapping) else {"": results}
    if not labelled:
        raise ValueError("results is empty")
    for result in labelled.values():
        if getattr(result, "stopped", None) is None:
            raise TypeError(f"expected a result of simulate(..., stop=rule), not {result!r:.60}")
        if np.prod(batch := result.stopped.shape[:-1]) > 1:
            raise ValueError(f"expected one policy on one instance, not a grid of {batch}")
    return labelled


def _draw_shares(results: Mapping[str, Any], ax: Axes, math: bool = False) -> Axes:
    last = int(max(result.stopped_at.max() for result in results.values()))
    for label, result in results.items():
        times = np.sort(result.stopped_at[result.stopped])
        some = times[np.linspace(0, len(times) - 1, min(len(times), _POINTS)).astype(int)]
        t = np.union1d(some, [0, min(last, result.t[-1])])
        shares = np.searchsorted(times, t, side="right") / result.stopped.size
        ax.step(t, shares, where="post", label=literal(label, math), **style_of(ax, label))
    ax.set(xlabel="Round t", ylabel="Share of runs stopped", xlim=(0, 1.02 * last), ylim=(0, 1.02))
    round_ticks(ax, last)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _draw_costs(results: Mapping[str, Any], ax: Axes, math: bool = False) -> Axes:
    for label, result in results.items():
        played = result.stopped_at.reshape(-1, result.stopped_at.shape[-1])
        regret = result.mean[..., -1].item(), result.stderr[..., -1].item()
        (x, across), (y, up) = (
            (mean, half_width(ax, mean, stderr, played.size - len(played)))
            for mean, stderr in (mean_of(played), regret)
        )
        style = style_of(ax, label)
        colour, shown = style["color"], literal(label, math)
        face = colour if result.stopped.all() else "white"
        ax.errorbar(x, y, up, across, mark_of(style), color=colour, mfc=face, label=shown)
    cut = not all(result.stopped.all() for result in results.values())
    note = "\n(hollow: some runs reached the horizon)" * cut
    ax.set(xlabel=f"Mean rounds played{note}", ylabel="Mean regret")
    ax.update_datalim([(0, 0)])
    ax.set(xlim=(0, None), ylim=(0, None))
    round_ticks(ax, ax.get_xlim()[1])
    return ax
