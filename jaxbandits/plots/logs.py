"""A log's intervals and shares, batch by batch."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .figures import COLOURS
from .legends import share_legend
from .style import BAND_ALPHA, literal, mark_of, new_panels, style_of, titled

_TICKS = 4


def log_history(report: Any) -> Figure:
    """Each arm's interval, and its share of each batch and of the next, from `analyze`.

    Of more than seven arms, it shows the control and those with the best means.
    """
    arms, (intervals, shares) = report.arms, new_panels(2)
    ranks = report.ranked
    ranks.remove(control := arms.index.get_loc(report.control))
    shown = sorted([control, *ranks[: len(COLOURS) - 1]])
    figures = {
        name: report.history[name].to_numpy().reshape(-1, len(arms))
        for name in ("batch", "mean", "low", "high", "share")
    }
    x = np.arange(len(figures["batch"]))
    beyond = x[-1] + max(1, len(x) / 4)
    for place, arm in enumerate(shown):
        mean, low, high, share = (
            figures[name][:, arm] for name in ("mean", "low", "high", "share")
        )
        style, label = style_of(intervals, arm), literal(_cut(arms.index[arm]))
        point = {"color": style["color"], "marker": mark_of(style), "linestyle": ""}
        intervals.plot(x, mean, label=label, markevery=[-1], marker=mark_of(style), **style)
        intervals.fill_between(x, low, high, color=style["color"], alpha=BAND_ALPHA / 2, lw=0)
        # The last intervals stand side by side, as the bands overlap.
        beside = x[-1] + (beyond - x[-1]) * (place + 1) / len(shown)
        intervals.plot([beside] * 2, [low[-1], high[-1]], color=style["color"], linestyle="-")
        intervals.plot(beside, mean[-1], **point)
        shares.plot(x, share, marker=mark_of(style) if len(x) < 20 else "", **style)
        shares.plot(beyond, arms.next_share.iloc[arm], **point)
    labels = figures["batch"][:, 0]
    _label_batches(intervals, labels, x[-1] + (beyond - x[-1]) * (1 + 1 / len(shown)) / 2, "now")
    _label_batches(shares, labels, beyond, "next")
    intervals.set_ylabel(f"Mean, with its {100 * (1 - report.delta):g}% range")
    _frame(intervals, arms.iloc[shown])
    top = max(figures["share"][:, shown].max(), arms.next_share.iloc[shown].max())
    shares.set(ylabel="Share of the batch", ylim=(-0.03 * top, 1.08 * top or 1))
    if len(x) == 1:  # which has no curves
        intervals.set_xlim(0.5 / len(shown), 1 + 0.5 / len(shown))
        shares.set_xlim(-0.5, 1.5)
    for ax in (intervals, shares) if report.setting.are_rates else (shares,):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    some = f"The control and the {len(shown) - 1} best means of {len(arms):,} arms"
    share_legend(figure := titled(intervals, some * (len(shown) < len(arms))))
    return figure


def _frame(ax: Axes, arms: Any) -> None:
    """Around the last intervals, which the first would dwarf."""
    ends = arms[arms.n > 0][["low", "high"]].to_numpy()
    if (ends := ends[np.isfinite(ends)]).size and (room := np.ptp(ends) / 2):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(ends.min() - room, bottom), min(ends.max() + room, top))


def _label_batches(ax: Axes, labels: np.ndarray, place: float, last: str) -> None:
    ticks = np.unique(np.linspace(0, len(labels) - 1, _TICKS).round().astype(int))
    texts = [*(literal(_cut(labels[tick], 19)) for tick in ticks), last]
    slant: Any = {"rotation": 30, "ha": "right"} if max(map(len, texts)) > 5 else {}
    ax.set_xticks([*ticks, place], texts, **slant)
    ax.set_xlabel("Batch")


def _cut(name: Any, most: int = 40) -> str:
    return text if len(text := str(name)) <= most else f"{text[: most - 1]}…"
