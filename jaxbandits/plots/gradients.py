"""Figures of sensitivities and of tuning."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..gradients.sensitivities import Row
from ..gradients.tuning import Tuned
from .style import BAND_ERRORS, half_width, line_style, literal, new_panels, titled

_BARS = 12
_LABEL_WIDTH = 40


def sensitivities(
    found: Mapping[str, Sequence[Row]], freedoms: Mapping[str, Sequence[int]], title: str = ""
) -> Any:
    """A panel for each policy, with bars for its first parameters and their 95% intervals."""
    bars = min(max(map(len, found.values())), _BARS)
    panels = new_panels(len(found), (5.0 * len(found), 1.6 + 0.35 * bars))
    for index, (ax, (name, rows)) in enumerate(zip(panels, found.items(), strict=True)):
        shown = rows[:_BARS]
        slopes = np.array([row.gradient for row in shown])
        errors = half_width(ax, slopes, [row.stderr for row in shown], freedoms[name][:_BARS])
        colour = line_style(index)["color"]
        ax.barh(range(len(shown)), np.nan_to_num(slopes), xerr=errors, color=colour, height=0.6)
        ax.set_yticks(range(len(shown)), [_label(row) for row in shown])
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.invert_yaxis()
        part = f"\nfirst {_BARS} of {len(rows):,} parameters" if len(rows) > _BARS else ""
        ax.set(title=literal(textwrap.fill(name, _LABEL_WIDTH)) + part, xlabel="Gradient of regret")
    return titled(panels[0], title)


def _label(row: Row) -> str:
    name = row.parameter[: _LABEL_WIDTH - 1] + "…" * (len(row.parameter) >= _LABEL_WIDTH)
    return literal(f"{name} ({'no gradient' if math.isnan(row.gradient) else row.estimator})")


def descents(tuned: Mapping[str, Tuned], title: str = "") -> Any:
    """The regret and each tuned parameter at each step, and the final regret from fresh runs."""
    regret, values = new_panels(2, (10.0, 4.0))
    least, most = math.inf, -math.inf
    for index, (name, result) in enumerate(tuned.items()):
        colour, steps = line_style(index)["color"], len(result.history.regret)
        regret.plot(result.history.regret, color=colour, label=literal(name))
        regret.errorbar(steps, result.regret, BAND_ERRORS * result.stderr, fmt="o", color=colour)
        paths = result.history.parameters.items()
        for dashes, (parameter, path) in zip(itertools.cycle(("-", "--", ":")), paths):
            label = literal(f"{name}: {parameter.replace('policy.', '')}")
            values.plot(np.reshape(path, (steps, -1)), dashes, color=colour, label=label)
            least, most = min(least, float(path.min())), max(most, float(path.max()))
    regret.set(xlabel="Step", ylabel="Regret", title="Regret in each step, and on fresh runs (dot)")
    values.set(
        xlabel="Step", title="Parameters", yscale="log" if 0 < 10 * least < most else "linear"
    )
    regret.legend(frameon=False)
    values.legend(frameon=False)
    return titled(regret, title)
