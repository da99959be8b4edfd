"""Figures and axes that keep to one style, without a change to matplotlib's settings."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

# Okabe and Ito's colours, which stay distinct to colour-blind readers, less the faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
# As many as the colours, so that series differ in greyscale too.
DASHES = (
    "-",
    (0, (6, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (2.5, 2.5)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (10, 1.5, 2.5, 1.5)),
)
COLUMN = (3.3, 2.4)  # inches
PAGE_WIDTH = 6.8

STYLE: dict[Any, Any] = {
    "figure.figsize": COLUMN,
    "figure.dpi": 150,
    "figure.constrained_layout.use": True,
    "figure.titlesize": "medium",
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "grid.linewidth": 0.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "hatch.linewidth": 0.5,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
    "axes.prop_cycle": cycler(color=COLOURS, linestyle=DASHES),
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # TrueType, as many venues refuse Type 3
    "ps.fonttype": 42,
}
"""The figures' settings. For figures of your own, use `matplotlib.pyplot.style.use(STYLE)`."""


def styled(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def in_style(*args: Any, **kwargs: Any) -> Any:
        with mpl.rc_context(STYLE):
            return function(*args, **kwargs)

    return in_style


class PaperAxes(Axes):
    """These methods read the settings, and may be called long after the axes are made."""

    annotate = styled(Axes.annotate)
    axhline = styled(Axes.axhline)
    axvline = styled(Axes.axvline)
    bar = styled(Axes.bar)
    errorbar = styled(Axes.errorbar)
    legend = styled(Axes.legend)
    plot = styled(Axes.plot)
    set_title = styled(Axes.set_title)
    text = styled(Axes.text)


class PaperFigure(Figure):
    """It takes letters that its font lacks from other installed fonts, or else says so once."""

    legend_height = 0.0  # the inches that it has grown by, for a legend

    colorbar = styled(Figure.colorbar)
    legend = styled(Figure.legend)
    suptitle = styled(Figure.suptitle)

    @styled
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        texts = self.findobj(Text)
        letters = {c for text in texts for c in text.get_text()} - {"\n"}
        absent = _lacking(letters, font_manager.findfont(font_manager.FontProperties()))
        lacking = set(filter(str.isprintable, absent))
        for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
            regular = (font.style, font.weight) == ("normal", 400)
            # The font of last resort has a box for every letter.
            if lacking and regular and "lastresort" not in font.fname.lower():
                before, lacking = lacking, _lacking(lacking, font.fname)
                for text in texts if lacking != before else ():
                    text.set_fontfamily([*text.get_fontfamily(), font.name])
        if lacking:
            warnings.warn(
                f"no font has the letters {''.join(sorted(lacking)):.20}, so the figure shows "
                "boxes; install one, such as Noto Sans, and clear matplotlib's font cache",
                stacklevel=2,
            )
        with warnings.catch_warnings():
            if lacking or not all(map(str.isprintable, absent)):  # matplotlib warns of each one
                warnings.simplefilter("ignore", UserWarning)
            super().savefig(*args, **kwargs)


def _lacking(letters: set[str], file: str) -> set[str]:
    with contextlib.suppress(OSError, RuntimeError):  # a font that was removed, or is damaged
        font = font_manager.get_font(file)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}
    return letters
