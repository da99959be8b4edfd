"""Ticks on an x axis whose labels never collide, however wide it is and whatever its range."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.textpath import text_to_path

_GAP = 0.6  # between labels, in ems
_STEPS = (1, 2, 2.5, 5, 10)
_WIDE = 300  # a logarithmic axis with this ratio of its ends needs only powers of ten


def round_ticks(ax: Axes, horizon: float) -> None:
    """Whole numbers, on a linear x axis."""
    ax.xaxis.set_major_locator(_Linear(4, integer=True, steps=_STEPS))
    if horizon < 10**6:
        ax.xaxis.set_major_formatter(ticker.FuncFormatter(lambda t, _: f"{t:,.0f}"))


def scale_x(ax: Axes, log: bool) -> None:
    ax.set_xscale("log" if log else "linear")
    ax.xaxis.set_major_locator(_Logarithmic() if log else _Linear("auto", steps=_STEPS))
    if log:
        ax.xaxis.set_major_formatter(_LogLabels())
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


class _Linear(ticker.MaxNLocator):
    def __call__(self) -> Any:
        return _first_that_fits(self.axis, _thinned(_in_view(self.axis, super().__call__())))


class _Logarithmic(ticker.LogLocator):
    def __call__(self) -> Any:
        return _first_that_fits(self.axis, self._choices(self.axis))

    def _choices(self, axis: Any) -> Iterator[np.ndarray]:
        low, high = sorted(axis.get_view_interval())
        if high < _WIDE * low:
            powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.log10(high) + 1)
            for multiples in ((1, 2, 5), (1, 3), (1,)):
                if len(ticks := _in_view(axis, np.outer(powers, multiples).ravel())) > 2:
                    yield ticks
        ticks = _in_view(axis, super().__call__())
        if high < 10 * low or len(ticks) < 2:
            ticks = _in_view(axis, ticker.MaxNLocator(5, steps=_STEPS).tick_values(low, high))
        yield from _thinned(ticks)


class _LogLabels(ticker.Formatter):
    """Powers of ten as such, and other values in plain digits where those are short."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.12g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        parts = [f"{x:.11e}".split("e") for x in values]
        if all(float(digits) == 1 for digits, _ in parts):
            return [rf"$\mathdefault{{10^{{{int(power)}}}}}$" for _, power in parts]
        if all(1e-4 <= x < 1e6 for x in values):
            return [f"{x:,.12g}" for x in values]
        return [rf"$\mathdefault{{{float(x):.12g}{{\times}}10^{{{int(n)}}}}}$" for x, n in parts]


def _in_view(axis: Any, ticks: Any) -> np.ndarray:
    share = axis.axes.get_xaxis_transform() - axis.axes.transAxes
    with np.errstate(invalid="ignore", divide="ignore"):
        places = share.transform(np.column_stack([ticks, np.zeros(len(ticks))]))[:, 0]
    return np.asarray(ticks)[abs(places - 0.5) <= 0.5 + 1e-9]


def _thinned(ticks: np.ndarray) -> Iterator[np.ndarray]:
    return (ticks[::stride] for stride in range(1, len(ticks) + 1))


def _first_that_fits(axis: Any, choices: Iterator[np.ndarray]) -> np.ndarray:
    font = axis.get_major_ticks(1)[0].label1.get_fontproperties()
    width = text_to_path.get_text_width_height_descent

    def fits(ticks: np.ndarray) -> bool:
        labels = axis.get_major_formatter().format_ticks(ticks)
        halves = [(width(x, font, is_math_text(x))[0] + _GAP * font.get_size()) / 2 for x in labels]
        pixels = axis.axes.get_xaxis_transform().transform([(x, 0) for x in ticks])[:, 0]
        room = abs(np.diff(pixels)) * 72 / axis.figure.dpi
        return bool(np.all(room >= [a + b for a, b in itertools.pairwise(halves)]))

    return next(filter(fits, choices), np.array([]))
