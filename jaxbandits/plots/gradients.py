"""Figures of sensitivities and of tuning."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..gradients.sensitivities import Row
from ..gradients.tuning import Tuned
from .figures import COLUMN, PAGE_WIDTH
from .legends import share_legend
from .style import (
    BAND_ERRORS,
    MARKERS,
    half_width,
    line_style,
    literal,
    mark_of,
    new_panels,
    panels,
    titled,
)
from .ticks import round_ticks, scale_x

_BARS = 12
_LABEL_WIDTH = 24


def sensitivities(
    found: Mapping[str, Sequence[Row]], freedoms: Mapping[str, Sequence[int]], title: str = ""
) -> Any:
    """A panel for each policy, with bars for its first parameters and their 95% intervals."""
    bars = min(max(map(len, found.values())), _BARS)
    columns, lines = min(len(found), 2), math.ceil(len(found) / 2)
    size = (COLUMN[0] if columns == 1 else PAGE_WIDTH, lines * (0.9 + 0.22 * bars))
    axes = panels(columns, lines, size=size)[1]
    for spare in axes[len(found) :]:
        spare.remove()
    for index, (ax, (name, rows)) in enumerate(zip(axes, found.items(), strict=False)):
        shown = rows[:_BARS]
        slopes = np.array([row.gradient for row in shown])
        errors = half_width(ax, slopes, [row.stderr for row in shown], freedoms[name][:_BARS])
        colour = line_style(index)["color"]
        ax.barh(range(len(shown)), np.nan_to_num(slopes), xerr=errors, color=colour, height=0.6)
        ax.set_yticks(range(len(shown)), [_label(row) for row in shown])
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.invert_yaxis()
        scale_x(ax, log=False)
        part = f"\nfirst {_BARS} of {len(rows):,} parameters" if len(rows) > _BARS else ""
        ax.set(title=literal(textwrap.fill(name, _LABEL_WIDTH)) + part, xlabel="Gradient of regret")
    return titled(axes[0], title)


def _label(row: Row) -> str:
    name = row.parameter[: _LABEL_WIDTH - 1] + "…" * (len(row.parameter) >= _LABEL_WIDTH)
    return literal(f"{name} ({'no gradient' if math.isnan(row.gradient) else row.estimator})")


def descents(tuned: Mapping[str, Tuned], title: str = "") -> Any:
    """The regret and each tuned parameter at each step, and the final regret from fresh runs."""
    regret, values = new_panels(2)
    least, most = math.inf, -math.inf
    for index, (name, result) in enumerate(tuned.items()):
        style, steps = line_style(index), len(result.history.regret)
        regret.plot(result.history.regret, label=literal(name), **style)
        error = BAND_ERRORS * result.stderr
        regret.errorbar(steps, result.regret, error, fmt=mark_of(style), color=style["color"])
        for number, (parameter, path) in enumerate(result.history.parameters.items()):
            points: Any = {"marker": MARKERS[number % len(MARKERS)], "markevery": 0.15}
            label = literal(f"{name}: {parameter.replace('policy.', '')}")
            first, *_ = values.plot(np.reshape(path, (steps, -1)), **style, **points)
            first.set_label(label)
            least, most = min(least, float(path.min())), max(most, float(path.max()))
    regret.set(
        xlabel="Step", ylabel="Regret", title="Regret in each step, and on fresh runs (point)"
    )
    values.set(
        xlabel="Step", title="Parameters", yscale="log" if 0 < 10 * least < most else "linear"
    )
    for ax in (regret, values):
        round_ticks(ax, steps)
    share_legend(figure := titled(regret, title))
    return figure
