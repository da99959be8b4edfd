"""Legends that cover no curve, in a figure as narrow as a column."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from .figures import PaperFigure

MAX_ENTRIES = 24  # more would not fit
_INSIDE = 3
_MAX_COLUMNS = 6


def add_legend(ax: Axes, outside: bool = False) -> Axes:
    """A short legend goes inside the axes, and a long one below them."""
    count, figure = len(ax.get_legend_handles_labels()[0]), ax.figure
    if not 0 < count <= MAX_ENTRIES:
        return ax
    # In a caller's figure, or among panels, there may be no room below.
    if not (isinstance(figure, PaperFigure) and len(figure.axes) == 1):
        ax.legend(frameon=False)
    elif count <= _INSIDE and not outside:
        ax.legend()
    else:
        labels: Any = ax.xaxis.get_tightbbox()
        drop = ScaledTranslation(0, (labels.y0 - ax.bbox.y0) / figure.dpi, figure.dpi_scale_trans)
        # It is centred on the figure, whose whole width it may take.
        below = blended_transform_factory(figure.transFigure, ax.transAxes) + drop
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        _fitted(figure, lambda columns: ax.legend(ncols=columns, **place), count)
    return ax


def share_legend(figure: Figure) -> Legend:
    """Replace the legends of a figure's panels by one below them, with each label once.

    The figure needs a constrained layout, as that of `panels` has.
    """
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, []).append(handle)
    # A label that is a curve in one panel and a point in another shows both.
    handles: Any = [
        (first, *[x[0] for x in rest if isinstance(x, ErrorbarContainer)][:1])
        for first, *rest in entries.values()
    ]
    if not entries:
        raise ValueError("nothing in the figure has a label")
    for old in (*figure.legends, *(ax.get_legend() for ax in figure.axes)):
        if old is not None:
            old.remove()

    def make(columns: int) -> Legend:
        return figure.legend(
            handles, entries, loc="outside lower center", ncols=columns, frameon=False
        )

    return _fitted(figure, make, len(entries))


def _fitted(figure: Figure, make: Callable[[int], Legend], count: int) -> Legend:
    """With as many columns as fit. A figure of ours grows by the legend's height."""
    for columns in range(min(count, _MAX_COLUMNS), 0, -1):
        box = (legend := make(columns)).get_window_extent()
        if box.width <= 0.97 * figure.bbox.width or columns == 1:
            break
        legend.remove()
    if isinstance(figure, PaperFigure):
        height = box.height / figure.dpi
        figure.set_figheight(figure.get_figheight() + height - figure.legend_height)
        figure.legend_height = height
    return legend
