"""What all figures share. Nothing here touches pyplot, its backend or its settings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..numerics.estimates import margin
from .fonts import LetteredFigure

# Okabe and Ito's colours, which stay distinct to colour-blind readers, less the faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
_DASHES = ("-", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
BAND_ERRORS = 1.96  # standard errors on each side of a 95% band, from thousands of runs
BAND_ALPHA = 0.2
NO_INTERVAL = "One run gives no interval"


def new_panels(count: int, size: tuple[float, float]) -> list[Axes]:
    """Axes side by side, on a figure of this size in inches."""
    figure = LetteredFigure(figsize=size, layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for ax in panels:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.92")
        ax.set_axisbelow(True)
    return panels


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (6.0, 4.0)) -> Axes:
    """The caller's axes, or else new ones."""
    return new_panels(1, size)[0] if ax is None else ax


def titled(ax: Axes, title: str) -> Any:
    """The figure of these axes, under a title if there is one."""
    if title:
        ax.figure.suptitle(literal(title), fontsize="medium")
    return ax.figure


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the n-th curve."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def half_width(ax: Axes, mean: Any, stderr: Any, freedom: Any) -> Any:
    """Of a 95% interval. Where a mean has none it is NaN, which draws nothing, and `ax` says so."""
    error = margin(stderr, freedom)
    lacking = np.any(np.isfinite(mean) & np.isnan(error))
    if lacking and not any(text.get_text() == NO_INTERVAL for text in ax.texts):
        ax.text(
            0.99, 0.01, NO_INTERVAL, transform=ax.transAxes, ha="right", va="bottom", size="small"
        )
    return error


def literal(text: object) -> str:
    """A label that is shown as it is: never as mathtext, nor hidden for a leading underscore."""
    label = str(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label
