"""Figures of the results that `summarize` takes: a sweep's, or those of `simulate`.

Each draws every cell that it is given, apart from those that `average` merges. Bands and bars are
Student's 95% intervals, from the standard errors that `summarize` gives.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ..analysis.cells import Cells, text_of
from ..analysis.optimum import Optimum
from ..analysis.results import Results
from ..models.one_parameter import OneParameter
from ..sweeps.dataset import cell_table
from .curves import BOUND_LABEL, scale_axes
from .legends import add_legend
from .series import Series
from .style import BOUND, HATCHES, draw_band, literal, mark_of, new_axes
from .ticks import round_ticks, scale_x

_READABLE_SERIES = 12
_MAX_TICKS = 8
_MAX_MARKED = 25  # points on a curve
_LOWER_BOUND = BOUND | {"label": BOUND_LABEL}
_OPTIMUM = BOUND | {"label": "Optimum", "linestyle": "-", "marker": ".", "markersize": 3}


def regret_over_time(
    results: Results,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    lower_bound: float | OneParameter | None = None,
    optimum: bool = False,
    log: bool = False,
    log_x: bool | None = None,
    log_y: bool = False,
    math: bool = False,
) -> Axes:
    """Mean regret against the round.

    Args:
        results: What `sweep` or `load` returned, or a selection from it. Or a result of `simulate`,
            or a dict of them by label, with the axes that `summarize` gives them.
        ax: The axes to draw on. By default they are new, and their figure is `ax.figure`.
        average: The axes to merge, as `over` in `summarize`.
        lower_bound: A constant c, to draw c log t. Or a one-parameter model, such as
            `models.Bernoulli()`, to find c from the means of the instances drawn.
        optimum: Draw `optimal_regret`, with each round as the horizon, if it is within reach. It
            needs a sweep over a Beta prior, and `instance` in `average`.
        log: The default of `log_x`.
        log_x: Make the x axis logarithmic.
        log_y: Make the y axis logarithmic.
        math: Allow mathematics in the labels.
    """
    found, means = Series(results, (), average, math, "regret"), []
    t, regret = found.results["t"].values, found.of(found.results["regret"])
    constants, least = found.constants(lower_bound), Optimum(found) if optimum else None
    ax = new_axes(ax)
    for label, rows, style in found.each(ax):
        [mean], [error] = found.intervals(ax, regret, rows)
        draw_band(ax, t, np.where(mean > 0, mean, np.nan) if log_y else mean, error, label, style)
        means.append(mean)
    if constants is not None:
        rounds = np.geomspace(max(t[0], 2), max(t[-1], 2), 200)
        bounds = [(rounds, constants[rows.index].mean() * np.log(rounds)) for rows in found.rows]
        _draw_bounds(ax, bounds, found)
    if least:
        _draw_bounds(ax, [_optimum_over_time(least, x, t[0]) for x in found.rows], found, _OPTIMUM)
    ax.set(xlabel="Round t", ylabel=found.captioned("Regret"))
    scale_axes(ax, t[-1], means, log if log_x is None else log_x, log_y)
    return add_legend(ax)


def regret_against(
    results: Results,
    axis: str,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    lower_bound: float | OneParameter | None = None,
    optimum: bool = False,
    log: bool | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
    math: bool = False,
) -> Axes:
    """Mean final regret against an axis, by default on a log scale if its values suit one.

    The other arguments are those of `regret_over_time`.
    """
    found, log_x = Series(results, (axis,), average, math), log if log_x is None else log_x
    values, is_scale = _values(found.drawn[axis]), _is_scale(found.drawn[axis])
    if log_x and is_scale and values[0] <= 0:
        raise ValueError(f"{axis} has the value {values[0]}, which a logarithmic axis would hide")
    position = {value: value if is_scale else index for index, value in enumerate(values)}
    constants, final = found.constants(lower_bound), found.of(found.results["final_regret"])
    best = Optimum(found) if optimum else None
    ax, bounds, optima = new_axes(ax), [], []
    for label, rows, style in found.each(ax):
        x, groups = np.unique(rows[axis].map(position).to_numpy(float), return_inverse=True)
        mean, error = found.intervals(ax, final, rows, groups)
        if is_scale:
            marker = mark_of(style) if len(x) <= _MAX_MARKED else ""
            draw_band(ax, x, mean, error, label, style | {"marker": marker})
        else:
            ax.errorbar(x, mean, error, fmt=mark_of(style), color=style["color"], label=label)
        if constants is not None:
            least = constants[rows.index] * np.log(rows["horizon"].to_numpy(float))
            bounds.append((x, np.bincount(groups, least) / np.bincount(groups)))
        if best:
            optima.append(
                (x, np.array([best.mean(rows.index[groups == n]) for n in range(len(x))]))
            )
    _draw_bounds(ax, bounds, found)
    _draw_bounds(ax, optima, found, _OPTIMUM)
    if not is_scale:
        _name_ticks(ax.xaxis, values, found)
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif log_x or (log_x is None and values[0] > 0 and values[-1] > 4 * np.median(values)):
        scale_x(ax, log=True)
    elif axis == "horizon":
        round_ticks(ax, values[-1])
    elif ax.get_xscale() == "linear":
        scale_x(ax, log=False)
    ax.set(xlabel=literal(axis, math), ylabel=found.captioned("Final regret"))
    ax.set_yscale("log" if log_y else "linear")
    return add_legend(ax)


def heat_map(
    results: Results,
    x: str,
    y: str,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    math: bool = False,
) -> Axes:
    """Mean final regret over two axes. Any other axis must be selected or averaged first."""
    found = Series(results, (x, y), average, math)
    if found.apart:
        raise ValueError(f"a heat map has two axes; select or average {', '.join(found.apart)}")
    table, ax = found.drawn, new_axes(ax)
    means = found.of(found.results["final_regret"].mean("run", dtype=float))[table.index]
    columns, rows = _values(table[x]), _values(table[y])
    grouped = pd.Series(means, table.index).groupby([table[y], table[x]])
    image = grouped.mean().where(grouped.count() == grouped.size()).unstack()
    image = image.reindex(index=rows, columns=columns).to_numpy(float)
    drawn = ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(drawn, ax=ax, label=found.captioned("Final regret"))
    _name_ticks(ax.xaxis, columns, found)
    _name_ticks(ax.yaxis, rows, found)
    ax.set(xlabel=literal(x, math), ylabel=literal(y, math), title=found.label(table))
    ax.grid(visible=False)
    return ax


def final_regret(
    results: Results,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    log_x: bool = False,
    log_y: bool = True,
    math: bool = False,
) -> Axes:
    """The share of runs whose final regret is at least each value. A log scale shows rare runs.

    The runs of averaged cells are pooled. The arguments are those of `regret_over_time`.
    """
    found = Series(results, (), average, math)
    values, ax = found.of(found.results["final_regret"]), new_axes(ax)
    for label, rows, style in found.each(ax):
        pooled = values[rows.index].ravel()
        levels, counts = np.unique(pooled[~np.isnan(pooled)], return_counts=True)
        share = np.cumsum(counts[::-1])[::-1] / max(int(counts.sum()), 1)
        ax.step(levels, share, where="pre", label=label, **style)
    ax.set(xlabel=found.captioned("Final regret", "pooled"), ylabel="Share of runs with as much")
    scale_x(ax, log_x)
    ax.set_yscale("log" if log_y else "linear")
    return add_legend(ax)


def pulls_by_arm(
    results: Results,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    ranked: bool = False,
    log: bool = True,
    log_y: bool | None = None,
    math: bool = False,
) -> Axes:
    """The mean pulls of each arm at the horizon.

    With `ranked`, each instance's arms are first put in order, best first, which is what an average
    over instances from a prior needs. `log` is the default of `log_y`. The other arguments are
    those of `regret_over_time`.
    """
    found, log_y = Series(results, (), average, math, "pulls"), log if log_y is None else log_y
    results = found.results
    pulls, gaps, ax = found.of(results["pulls"]), found.gaps, new_axes(ax)
    named = "arm_name" in results and results["arm_name"].ndim == 1
    names = results["arm_name" if named else "arm"].values
    if ranked:  # the arms that an instance lacks come last
        pulls = np.take_along_axis(pulls, gaps.argsort(kind="stable")[:, None], axis=-1)
        gaps, names = np.sort(gaps), np.arange(len(names)) + 1
    present, width = ~np.isnan(gaps).all(axis=0), 0.8 / len(found.rows)
    for index, (label, rows, style) in enumerate(found.each(ax)):
        mean, error = (values[0, present] for values in found.intervals(ax, pulls, rows))
        left = np.arange(len(mean)) - 0.4 + (index + 0.5) * width
        looks: Any = {"color": style["color"], "hatch": mark_of(style, HATCHES)}
        ax.bar(left, mean, width, yerr=error, label=label, error_kw={"lw": 0.7}, **looks)
    _name_ticks(ax.xaxis, list(names[present]), found, 12)
    ax.set(xlabel="Arm's rank, best first" if ranked else "Arm", ylabel=found.captioned("Pulls"))
    if log_y:
        ax.set_yscale("log")
        ax.set_ylim(bottom=0.5)  # so that a single pull shows
    ax.grid(visible=False, axis="x")
    return add_legend(ax, outside=True)


def overview(results: xr.Dataset, math: bool = False) -> Axes:
    """The most detailed figure of the regret that has few enough curves to read."""
    table = cell_table(results)
    sizes = table.drop(columns="policy").nunique().sort_values(ascending=False, kind="stable")
    axes = [str(name) for name in sizes.index[sizes > 1]]
    pooled = [name for name in axes if name == "instance"]

    def curves(*merged: str) -> int:
        return len(table.drop(columns=list(merged)).drop_duplicates())

    leaps = results.attrs["method"] == "leap"
    sampled = bool(pooled) and Cells(results, pooled).sampled  # then one instance says little
    for average in [pooled] if sampled else ([], pooled):
        if curves(*average) <= _READABLE_SERIES:
            return regret_over_time(results, average=average, log_x=leaps, math=math)
    for axis in axes:
        everywhere = (table[axis].notna() & (table[axis] != "")).all()
        if axis not in pooled and everywhere and curves(axis, *pooled) <= _READABLE_SERIES:
            return regret_against(results, axis, average=pooled, math=math)
    average = [name for name in axes if name != "horizon"]
    longest = results.sel(horizon=table["horizon"].max()) if "horizon" in axes else results
    shared = [name for name in average if name in results.dims]
    few = results.sizes["variant"] <= 2 * _READABLE_SERIES
    return regret_over_time(longest, average=shared if few else average, log_x=leaps, math=math)


def _optimum_over_time(optimum: Optimum, rows: pd.DataFrame, first: int) -> tuple[Any, Any]:
    """Each round is a recursion. At these, all together cost a third more than the horizon's."""
    horizon = rows["horizon"].min()
    rounds = np.unique(np.maximum(horizon * 0.7 ** np.arange(21), first).round()).astype(int)
    return rounds, np.array([optimum.mean(rows.index, each) for each in rounds])


def _draw_bounds(ax: Axes, bounds: list[Any], found: Series, kind: Any = _LOWER_BOUND) -> None:
    """Given each series' bound, draw each once: in black, and if they differ in its dashes."""
    distinct: dict[bytes, Any] = {}
    for (x, y), (_, _, style) in zip(bounds, found.each(ax), strict=False):
        distinct.setdefault(np.array([x, y], np.float32).tobytes(), (x, y, style))
    for index, (x, y, style) in enumerate(distinct.values()):
        looks = kind | ({"linestyle": style["linestyle"]} if len(distinct) > 1 else {})
        looks |= {"label": ""} if index else {}
        ax.plot(x, y, **{"marker": "_" if len(x) == 1 else ""} | looks)


def _is_scale(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.name != "instance"


def _values(column: pd.Series) -> list[Any]:
    return sorted(column.unique()) if _is_scale(column) else list(column.unique())


def _name_ticks(axis: Any, values: Sequence[Any], found: Series, most: int = _MAX_TICKS) -> None:
    # Every name is needed, where numbers can be told from their neighbours.
    most = 3 * most if isinstance(values[0], str) else most
    ticks = range(0, len(values), -(-len(values) // most))
    labels = list(map(found.shown, _distinct_texts([values[n] for n in ticks])))
    across, box = axis.axis_name == "x", axis.axes.bbox
    # The points that each label has, allowing for a layout that has yet to shrink the axes.
    room = 0.85 * (box.width if across else box.height) * 72 / axis.figure.dpi / len(labels)
    size = axis.get_major_ticks(1)[0].label1.get_fontsize()
    height = 1.2 * max(label.count("\n") + 1 for label in labels)  # in ems, as is the width
    width = 0.7 * max(map(len, labels))
    looks: dict[str, Any] = {}
    if across and width * size > room:
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        looks = slanted if 1.5 * height * size < room else {"rotation": 90}
    if (looks or not across) and height * size > room:
        looks["fontsize"] = room / height
    axis.set_ticks(ticks, labels, **looks)


def _distinct_texts(values: Sequence[Any]) -> list[str]:
    """Numbers get three digits, or as many more as tell them apart."""
    for digits in range(3, 18):
        texts = [f"{x:.{digits}g}" if isinstance(x, float) else text_of(x) for x in values]
        if len(set(texts)) == len(texts):
            break
    return texts
