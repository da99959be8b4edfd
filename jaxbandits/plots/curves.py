"""Regret against time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .legends import add_legend, share_legend
from .style import (
    bound_style,
    draw_band,
    half_width,
    literal,
    new_axes,
    new_panels,
    place_of,
    style_of,
    titled,
)
from .ticks import round_ticks, scale_x

MAX_CURVES = 100
BOUND_LABEL = "Asymptotic lower bound"


def regret_curves(
    results: Any,
    *,
    ax: Axes | None = None,
    lower_bound: float | None = None,
    log: bool = False,
    log_x: bool | None = None,
    log_y: bool | None = None,
    order: Sequence[str] = (),
    math: bool = False,
) -> Axes:
    """Mean regret against the round, with a 95% band from Student's t.

    Args:
        results: A result of `simulate`, or a mapping from labels to results. A result with a batch
            gives a curve for each cell.
        ax: The axes to draw on. By default they are new, and their figure is `ax.figure`.
        lower_bound: A constant c, as from `jaxbandits.lower_bound`, to draw c log t.
        log: The default of both `log_x` and `log_y`.
        log_x: Make the rounds logarithmic.
        log_y: Make the regret logarithmic.
        order: Labels in the order of their colours, so that each keeps its own in a figure that
            lacks some. Within one figure a label always keeps its colour.
        math: Allow mathematics in the labels.
    """
    curves = _curves(results if isinstance(results, Mapping) else {"": results})
    if isinstance(order, str):
        raise TypeError(f"order must be a list of labels, not {order!r:.80}")
    constant, ax = None if lower_bound is None else as_constant(lower_bound), new_axes(ax)
    for label in order:
        place_of(ax, str(label))
    log_x, log_y = (log if x is None else x for x in (log_x, log_y))
    _draw(ax, curves, constant, log_x, log_y, math)
    return add_legend(ax)


def as_constant(lower_bound: Any) -> float:
    if np.size(lower_bound) != 1:
        raise ValueError(f"lower_bound must be one number, not {np.size(lower_bound)} of them")
    return float(np.squeeze(lower_bound))


def comparison_figure(
    results: Mapping[str, Any],
    lower_bound: float | None,
    title: str,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Figure:
    """The curves on linear axes, beside the same on logarithmic ones, which part the best.

    `ranges` of the final regret, which cover the sampling error of a table, stand as bars.
    """
    curves, panels = _curves(results), new_panels(2)
    for ax, log in zip(panels, (False, True), strict=True):
        _draw(ax, curves, lower_bound, log, log, False)
    panels[0].set_ylabel("Mean regret, with 95% bands")
    panels[1].set_ylabel("")
    if ranges:
        _draw_ranges(panels[0], curves, ranges)
    share_legend(figure := titled(panels[0], title))
    return figure


def _draw_ranges(
    ax: Axes, curves: "list[Curve]", ranges: Mapping[str, tuple[float, float]]
) -> None:
    horizon, ticks = curves[0][1][-1], ax.get_xticks()
    step = horizon * min(0.025, 0.25 / len(curves))
    for place, (label, _, mean, *_) in enumerate(curves, 1):
        x, colour = horizon + place * step, style_of(ax, label)["color"]
        ax.plot([x, x], ranges[label], color=colour, linestyle="-")
        ax.plot(x, mean[-1], color=colour, marker="o", markersize=2)
    ax.set_xticks(ticks[(ticks >= 0) & (ticks <= horizon)])
    ax.set_xlim(0, horizon + (len(curves) + 1) * step)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    ax.set_xlabel("Round t\n(bars: 95% ranges, with the table's sampling error)")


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
        cells = mean[..., 0].size
        if len(curves) + cells > MAX_CURVES:
            raise ValueError(f"that is {len(curves) + cells:,} curves; the limit is {MAX_CURVES}")
        for cell in np.ndindex(mean.shape[:-1]):
            name = f"{label} {list(cell)}".strip() if cells > 1 else str(label)
            curves.append((name, t, mean[cell], stderr[cell], freedom))
    if not curves:
        raise ValueError("results is empty")
    return curves


def _draw(
    ax: Axes, curves: list[Curve], constant: float | None, log_x: bool, log_y: bool, math: bool
) -> None:
    log_y = log_y and any((mean > 0).any() for _, _, mean, *_ in curves)
    for label, t, mean, stderr, freedom in curves:
        style, band = style_of(ax, label or len(ax.lines)), half_width(ax, mean, stderr, freedom)
        shown = np.where(mean > 0, mean, np.nan) if log_y else mean
        draw_band(ax, t, shown, band, literal(label, math), style)
    horizon = max(int(t[-1]) for _, t, *_ in curves)
    if constant is not None:
        t = np.geomspace(1, horizon, 200)[1:]
        label = f"{BOUND_LABEL}, {constant:.3g} log t"
        ax.plot(t, constant * np.log(t), label=label, **bound_style(ax, label))
    ax.set(xlabel="Round t", ylabel="Mean regret")
    scale_axes(ax, horizon, [mean for _, _, mean, *_ in curves], log_x, log_y)


def scale_axes(ax: Axes, horizon: int, means: list[np.ndarray], log_x: bool, log_y: bool) -> None:
    """For these curves of regret against the round."""
    if log_x:
        scale_x(ax, log=True)
    else:
        ax.set_xlim(0, horizon * 1.02)
        round_ticks(ax, horizon)
    positive = [mean[mean > 0] for mean in means if (mean > 0).any()]
    if log_y and positive:
        ax.set_yscale("log")
        least, least_final = min(x.min() for x in positive), min(x[-1] for x in positive)
        floor = 0.8 * max(least, least_final / 1000)
    else:
        floor = 0
    ax.autoscale(axis="y")  # over all the panels that share it, and any curves drawn before
    ax.set_ylim(bottom=floor)
