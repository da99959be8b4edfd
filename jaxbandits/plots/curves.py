"""Regret against time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .style import BAND_ALPHA, half_width, line_style, literal, new_axes, new_panels, titled

MAX_CURVES = 100


def regret_curves(
    results: Any, *, ax: Axes | None = None, lower_bound: float | None = None, log: bool = False
) -> Axes:
    """Mean regret against the round, with a 95% band from Student's t.

    Args:
        results: A result of `simulate`, or a mapping from labels to results. A result with a batch
            gives a curve for each cell.
        ax: The axes to draw on. By default they are new, and their figure is `ax.figure`.
        lower_bound: A constant c, as from `jaxbandits.lower_bound`, to draw c log t.
        log: Make both axes logarithmic.
    """
    curves = _curves(results if isinstance(results, Mapping) else {"": results})
    if lower_bound is not None and np.size(lower_bound) != 1:
        raise ValueError(f"lower_bound must be one number, not {np.size(lower_bound)} of them")
    ax = new_axes(ax)
    _draw(ax, curves, lower_bound, log)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax


def comparison_figure(results: Mapping[str, Any], lower_bound: float | None, title: str) -> Figure:
    """The curves on linear axes, beside the same on logarithmic ones, which part the best."""
    curves, panels = _curves(results), new_panels(2, (8.0, 3.4))
    for ax, log in zip(panels, (False, True), strict=True):
        _draw(ax, curves, lower_bound, log)
    panels[1].set_ylabel("")
    figure = titled(panels[0], title)
    # Outside the layout, so that long labels widen the image and leave the panels as they are.
    legend = figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="center left",
        bbox_to_anchor=(1, 0.52),
        frameon=False,
    )
    legend.set_title("Bands: 95% intervals", prop={"size": "small"})
    legend.set_alignment("left")
    return figure


Curve = tuple[str, np.ndarray, np.ndarray, np.ndarray, int]


def _curves(results: Mapping[Any, Any]) -> list[Curve]:
    curves: list[Curve] = []
    for label, result in results.items():
        if not hasattr(result, "stderr"):
            raise TypeError(
                f"results must be a result of simulate or a dict of them, not {result!r:.60}"
            )
        t, mean, stderr = map(np.asarray, (result.t, result.mean, result.stderr))
        freedom = result.freedom if hasattr(result, "freedom") else result.regret.shape[-2] - 1
        cells = math.prod(mean.shape[:-1])
        if len(curves) + cells > MAX_CURVES:
            raise ValueError(f"that is {len(curves) + cells:,} curves; the limit is {MAX_CURVES}")
        for cell in np.ndindex(mean.shape[:-1]):
            name = f"{label} {list(cell)}".strip() if cells > 1 else str(label)
            curves.append((name, t, mean[cell], stderr[cell], freedom))
    if not curves:
        raise ValueError("results is empty")
    return curves


def _draw(ax: Axes, curves: list[Curve], constant: float | None, log: bool) -> None:
    positive = np.concatenate([mean[mean > 0] for _, _, mean, *_ in curves])
    log_regret = log and len(positive) > 0
    for index, (label, t, mean, stderr, freedom) in enumerate(curves):
        style, band = line_style(index), half_width(ax, mean, stderr, freedom)
        shown = np.where(mean > 0, mean, np.nan) if log_regret else mean
        ax.plot(t, shown, label=literal(label), marker="o" if len(t) == 1 else "", **style)
        ax.fill_between(t, mean - band, shown + band, color=style["color"], alpha=BAND_ALPHA, lw=0)
    horizon = max(int(t[-1]) for _, t, *_ in curves)
    if constant is not None:
        t, constant = np.geomspace(1, horizon, 200)[1:], float(np.squeeze(constant))
        label = f"Asymptotic lower bound,\n{constant:.5g} log t"
        ax.plot(t, constant * np.log(t), "k--", linewidth=1, label=label)
    ax.set(xlabel="Round t", ylabel="Mean regret")
    if log:
        ax.set_xscale("log")
    else:
        ax.set_xlim(0, horizon * 1.02)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
        if horizon < 10**6:
            ax.xaxis.set_major_formatter(FuncFormatter(lambda t, _: f"{t:,.0f}"))
    if log_regret:
        ax.set_yscale("log")
        least_final = min(mean[-1] for _, _, mean, *_ in curves)
        ax.set_ylim(bottom=0.8 * max(positive.min(), least_final / 1000))
    else:
        ax.set_ylim(bottom=0)
