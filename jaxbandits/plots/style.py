"""What all figures share. Nothing here touches pyplot, its backend or its settings."""

import itertools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from ..numerics.estimates import margin
from ..parameters import as_count
from .figures import COLOURS, COLUMN, DASHES, PAGE_WIDTH, PaperAxes, PaperFigure, styled

MARKERS = "os^Dv<P"
HATCHES = ("", "/////", ".....", "xxxx", "\\" * 5, "-----", "++++")
BOUND: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.7}
BAND_ERRORS = 1.96  # standard errors on each side of a 95% band, from thousands of runs
BAND_ALPHA = 0.2
NO_INTERVAL = "One run gives no interval"

Style = dict[str, Any]

# By whole figure, since its panels may share a legend.
_places = weakref.WeakKeyDictionary[Any, dict[Hashable, int]]()
_styles = weakref.WeakKeyDictionary[Any, dict[Hashable, Style]]()
_bounds = weakref.WeakKeyDictionary[Any, dict[str, Style]]()


@styled
def panels(
    columns: int = 1, rows: int = 1, *, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure in the package's style, and its axes, row by row. pyplot is not involved.

    Args:
        columns: The panels side by side.
        rows: The rows of them.
        size: In inches. By default one column of panels suits a column of a paper, 3.3 wide, and
            more suit the page, 6.8 wide. Text is 7 or 8 points at that size.
        **options: Passed on to `Figure.subplots`, such as `sharey=True`.
    """
    columns, rows = as_count(columns, "columns"), as_count(rows, "rows")
    size = size or (COLUMN[0] if columns == 1 else PAGE_WIDTH, rows * COLUMN[1])
    figure, kind = PaperFigure(size), {"axes_class": PaperAxes} | options.pop("subplot_kw", {})
    return figure, list(
        figure.subplots(rows, columns, squeeze=False, subplot_kw=kind, **options).flat
    )


def new_panels(count: int, size: tuple[float, float] | None = None) -> list[Axes]:
    """Axes side by side."""
    return panels(count, size=size)[1]


def new_axes(ax: Axes | None = None, size: tuple[float, float] | None = None) -> Axes:
    """The caller's axes, or else new ones."""
    return new_panels(1, size)[0] if ax is None else ax


def titled(ax: Axes, title: str) -> Any:
    """The figure of these axes, under a title if there is one."""
    if title:
        ax.figure.suptitle(literal(title))
    return ax.figure


def place_of(ax: Axes, series: Hashable, wanted: int = 0) -> int:
    """A series' number in its figure, which it keeps in every panel and shares with no other."""
    places = _places.setdefault(ax.figure.figure, {})
    free = (n for n in itertools.chain([wanted], itertools.count()) if n not in places.values())
    return places.setdefault(series, next(free))


def style_of(ax: Axes, label: Hashable, policy: str | None = None, wanted: int = 0) -> Style:
    """A label's colour and dashes, which it keeps in every panel and shares with no other.

    The variants of a `policy` have its colour, which is that of the `wanted` place if that is free.
    """
    styles = _styles.setdefault(ax.figure.figure, {})
    if label not in styles:
        place = place_of(ax, label if policy is None else policy, wanted)
        first = line_style(place, None if policy in (None, label) else len(styles))
        redashed = (line_style(place, dashes) for dashes in range(len(DASHES)))
        others = map(line_style, range(len(COLOURS) * len(DASHES)))
        choices = itertools.chain([first], redashed, others)
        styles[label] = next((x for x in choices if x not in styles.values()), first)
    return styles[label]


def bound_style(ax: Axes, label: str) -> Style:
    """Black, in dashes that no other bound in the figure has."""
    styles = _bounds.setdefault(ax.figure.figure, {})
    dashes = (BOUND["linestyle"], *DASHES[2:])
    return styles.setdefault(label, BOUND | {"linestyle": dashes[len(styles) % len(dashes)]})


def line_style(index: int, dashes: int | None = None) -> dict[str, Any]:
    """The colour and dashes of the n-th curve. The dashes may be those of another."""
    dashes = sum(divmod(index, len(COLOURS))) if dashes is None else dashes
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[dashes % len(DASHES)]}


def mark_of(style: dict[str, Any], marks: Sequence[str] = MARKERS) -> str:
    """What stands for a style's dashes on points, or with `HATCHES` on bars."""
    return marks[DASHES.index(style["linestyle"])]


def draw_band(ax: Axes, x: Any, mean: Any, error: Any, label: str, style: dict[str, Any]) -> None:
    """A curve with a band of `error` on each side. The label must be ready to show."""
    looks: Any = {"marker": mark_of(style) if len(x) == 1 else "", **style, "label": label}
    ax.plot(x, mean, **looks)
    ax.fill_between(x, mean - error, mean + error, color=style["color"], alpha=BAND_ALPHA, lw=0)


def half_width(ax: Axes, mean: Any, stderr: Any, freedom: Any) -> Any:
    """Of a 95% interval. Where a mean has none it is NaN, which draws nothing, and `ax` says so."""
    error = margin(stderr, freedom)
    lacking = np.any(np.isfinite(mean) & np.isnan(error))
    if lacking and not any(text.get_text() == NO_INTERVAL for text in ax.texts):
        ax.text(
            0.99, 0.01, NO_INTERVAL, transform=ax.transAxes, ha="right", va="bottom", size="small"
        )
    return error


def literal(text: object, math: bool = False) -> str:
    """A label that is shown as it is, even with a leading underscore. `math` allows mathtext."""
    label = str(text) if math else str(text).replace("$", r"\$")
    if math and is_math_text(label):
        try:
            for line in label.splitlines():
                MathTextParser("path").parse(line)
        except ValueError as error:
            fault = str(error).strip().splitlines()[-1]
            raise ValueError(f"cannot read the mathematics in {label:.80}: {fault}") from None
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label
