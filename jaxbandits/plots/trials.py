"""The figures of a trial's operating characteristics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .figures import COLOURS, PAGE_WIDTH
from .legends import share_legend
from .stopping import share_stopped
from .style import HATCHES, literal, panels

_ENDINGS = {
    "superiority": "Superiority",
    "equivalence": "Equivalence",
    "futility": "Futility",
    "horizon": "No stop",
}


def endings(table: pd.DataFrame) -> Figure:
    """For each scenario of `characteristics`, why its trials ended."""
    figure, ax = _stacked(table, {x: label for x, label in _ENDINGS.items() if table[x].any()})
    ax.set(xlabel="Share of trials", xlim=(0, 1), title="Why the last arms left")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def patients(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    figure, ax = _stacked(table, {f"patients[{name}]": name for name in names})
    ax.set(xlabel="Mean number of patients", title="Who gets which arm")
    return figure


def sizes(results: Mapping[str, Any]) -> Figure:
    figure, (ax,) = panels(size=(PAGE_WIDTH, 2.4))
    share_stopped(results, ax)
    ax.set(xlabel="Patients randomised", ylabel="Share of trials stopped", title="When they stop")
    share_legend(figure)
    return figure


def _stacked(table: pd.DataFrame, labels: Mapping[str, str]) -> tuple[Figure, Axes]:
    """A bar for each scenario, made of these columns."""
    figure, (ax,) = panels(size=(PAGE_WIDTH, 0.8 + 0.3 * len(table)))
    rows, left = np.arange(len(table)), np.zeros(len(table))
    for n, (column, label) in enumerate(labels.items()):
        turn, colour = divmod(n, len(COLOURS))
        looks: Any = {"color": COLOURS[colour], "hatch": HATCHES[turn], "edgecolor": "white"}
        ax.barh(rows, table[column], left=left, label=literal(label), **looks)
        left += table[column].to_numpy()
    ax.set_yticks(rows, map(literal, table.index))
    ax.invert_yaxis()
    ax.grid(False, axis="y")
    share_legend(figure)
    return figure, ax
