"""Drawing a bound over a plot, and one run's indices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..simulation.recording import Recording
from .legends import add_legend
from .style import BAND_ALPHA, BOUND, literal, new_axes, style_of
from .ticks import round_ticks


def overlay_bound(
    ax: Axes,
    bound: Callable[[np.ndarray], Any],
    at: Any = None,
    *,
    label: str | None = None,
    math: bool = False,
    **style: Any,
) -> Axes:
    """Draw a bound as a dashed line, as in `overlay_bound(ax, lambda t: ucb1_upper(arms, t))`.

    Args:
        ax: The axes to draw on.
        bound: A function from an array of x values to one value for each.
        at: The x values. The default is those of the curves already drawn.
        label: Its name in the legend.
        math: Allow mathematics in the label.
        **style: Passed on to `Axes.plot`.
    """
    x = _drawn_x(ax) if at is None else np.ravel(at)
    values = np.asarray(bound(x))
    if values.shape not in (x.shape, ()):
        raise ValueError(
            f"bound must give one value for each of the {len(x)} points, not shape {values.shape}; "
            "choose one instance or one arm"
        )
    (line,) = ax.plot(x, np.broadcast_to(values, x.shape), **BOUND)
    line.set(**style)
    if label is not None:
        line.set_label(literal(label, math))
        add_legend(ax)
    return ax


def _drawn_x(ax: Axes) -> np.ndarray:
    curves = [line.get_xdata() for line in ax.lines if line.get_transform() is ax.transData]
    if not curves:
        raise ValueError("the axes have no curve yet, so give the bound's x values in `at`")
    return np.unique(np.concatenate([np.asarray(x, float) for x in curves]))


def indices(
    recording: Recording,
    *,
    arm_names: Sequence[object] | None = None,
    ax: Axes | None = None,
    math: bool = False,
) -> Axes:
    """Plot each arm's index (thick), sample mean (thin) and interval (shaded) through one run.

    An eliminated arm's curves end at a cross. The y axis leaves out the first twentieth of the
    rounds, whose intervals are too wide to show.

    Args:
        recording: What `record_indices` returned.
        arm_names: The arms' names in the legend.
        ax: The axes to draw on. The default is a new figure, which is `ax.figure`.
        math: Allow mathematics in the names.
    """
    t, n_arms = recording.t, recording.index.shape[1]
    names = [f"arm {arm}" for arm in range(n_arms)] if arm_names is None else list(arm_names)
    if len(names) != n_arms:
        raise ValueError(f"arm_names must name the {n_arms} arms, not {len(names)}")
    ax = new_axes(ax)
    shown = recording.active & (recording.pulls > 0)
    index, mean, lower, upper = (
        np.where(shown, values, np.nan)
        for values in (recording.index, recording.mean, recording.lower, recording.upper)
    )
    has_interval = np.isfinite(upper).any()
    for arm, name in enumerate(names):
        style = style_of(ax, str(name))
        ax.plot(t, index[:, arm], label=literal(name, math), **style)
        if has_interval:  # otherwise the index is not on the scale of the means
            ax.plot(t, mean[:, arm], linewidth=0.4, **style)
            band = {"color": style["color"], "alpha": BAND_ALPHA, "linewidth": 0}
            ax.fill_between(t, lower[:, arm], upper[:, arm], **band)
        if not recording.active[-1, arm]:
            last = recording.active[:, arm].sum() - 1
            ax.plot(t[last], index[last, arm], "x", color=style["color"], markersize=7)
    settled = np.stack([index, lower])[:, len(t) // 20 :]
    settled = settled[np.isfinite(settled)]
    if settled.size and (margin := np.ptp(settled) / 10):
        ax.set_ylim(settled.min() - margin, settled.max() + margin)
    ax.set(xlabel="Round t", ylabel="Index, mean and interval" if has_interval else "Index")
    round_ticks(ax, t[-1])
    return add_legend(ax)
