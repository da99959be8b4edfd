"""Figures of a sweep's results, or of a selection from them made with `sel`.

Each draws every cell that it is given, apart from those that `average` merges. Bands and bars are
Student's 95% intervals, from the spread over runs, pooled over the instances.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ..numerics.estimates import Estimate
from ..sweeps.dataset import cell_table
from .style import BAND_ALPHA, COLOURS, half_width, line_style, literal, new_axes

MAX_SERIES = 100
_READABLE_SERIES = 12
_SIZE = (8.0, 4.5)
_MAX_TICKS = 12
_MAX_LABEL = 60


class _Cells:
    """The cells of some results, grouped into the series of a figure."""

    def __init__(self, results: xr.Dataset, along: Sequence[str], average: Sequence[str]) -> None:
        if not (isinstance(results, xr.Dataset) and "tile_width" in results):
            raise TypeError(f"expected a sweep's results, not {type(results).__name__}")
        self.results, self.table = results, cell_table(results)
        means, cells = results["arm_mean"], results["tile_width"]
        sizes = {dim: size for dim, size in means.sizes.items() if dim != "arm"}
        numbers = np.arange(math.prod(sizes.values())).reshape(tuple(sizes.values()))
        self.instances = xr.Variable(sizes, numbers).set_dims(dict(cells.sizes)).values.ravel()
        average = [average] if isinstance(average, str) else list(average)
        named = [*along, *average]
        if strangers := [name for name in named if name not in self.table]:
            raise ValueError(f"no axis is named {strangers[0]!r}; found {', '.join(self.table)}")
        if len(set(named)) < len(named):
            raise ValueError(f"an axis can be used only once, not {', '.join(named)}")
        for name in along:  # policies that lack this axis are left out
            self.table = self.table[self.table[name].notna() & (self.table[name] != "")]
        if self.table.empty:
            raise ValueError(f"no cell lies on the axes {', '.join(along)}")
        others = [name for name in self.table if name not in named]
        self.apart = [name for name in others if self.table[name].nunique(dropna=False) > 1]
        self.shown = ["policy"] * ("policy" in others and "policy" not in self.apart) + self.apart
        self.note = f", averaged over {' and '.join(average)}" if average else ""

    def series(self) -> dict[str, pd.DataFrame]:
        if not self.apart:
            return {self._label(self.table): self.table}
        groups = self.table.groupby(self.apart, sort=False, dropna=False)
        if groups.ngroups > MAX_SERIES:
            raise ValueError(
                f"that is {groups.ngroups:,} series, and the limit is {MAX_SERIES}; "
                f"select or average along {', '.join(self.apart)}"
            )
        return {self._label(rows): rows for _, rows in groups}

    def _label(self, rows: pd.DataFrame) -> str:
        values = {name: rows[name].iloc[0] for name in self.shown}
        return ", ".join(
            _text(value) if name == "policy" else f"{name}={_text(value)}"
            for name, value in values.items()
            if pd.notna(value) and value != ""
        )

    def _of(self, name: str) -> np.ndarray:
        """A row for each cell."""
        cells = self.results["tile_width"]
        values = self.results[name].variable.transpose(*cells.dims, ...).values
        return values.reshape(cells.size, *values.shape[cells.ndim :])

    def interval(self, ax: Axes, name: str, rows: pd.DataFrame) -> tuple[Any, Any]:
        """The mean over these cells, and half its 95% interval.

        Instances are independent. The cells of one share their luck, so they are added run by run,
        leaving out the runs that any of them lacks.
        """
        values, done, cells, parts, freedom = self._of(name), self._of("done"), rows.index, [], 0
        for own in cells.groupby(self.instances[cells]).values():
            total: Any = sum(values[cell].astype(float) for cell in own)
            runs = total[done[own].all(axis=0)] / len(rows)
            parts.append(Estimate.over_runs(runs if len(runs) else values[0, :1] * np.nan, 0))
            freedom += len(runs) - 1
        mean, stderr = Estimate.total(parts)
        return mean, half_width(ax, mean, stderr, freedom)


def regret_over_time(
    results: xr.Dataset, ax: Axes | None = None, *, average: Sequence[str] = (), log: bool = False
) -> Axes:
    """Mean regret against the round, which `log` puts on a log scale."""
    cells, ax, t = _Cells(results, (), average), new_axes(ax, _SIZE), results["t"].values
    for index, (label, rows) in enumerate(cells.series().items()):
        _band(ax, t, *cells.interval(ax, "regret", rows), label, index)
    ax.set(xlabel="round", ylabel=f"regret{cells.note}", xscale="log" if log else "linear")
    return _with_legend(ax)


def regret_against(
    results: xr.Dataset,
    axis: str,
    ax: Axes | None = None,
    *,
    average: Sequence[str] = (),
    log: bool | None = None,
) -> Axes:
    """Mean final regret against an axis, by default on a log scale if its values suit one."""
    cells, ax = _Cells(results, (axis,), average), new_axes(ax, _SIZE)
    values = _values(cells.table[axis])
    is_scale = _is_scale(cells.table[axis])
    position = {value: value if is_scale else index for index, value in enumerate(values)}
    for index, (label, rows) in enumerate(cells.series().items()):
        points = {
            position[x]: cells.interval(ax, "final_regret", own) for x, own in rows.groupby(axis)
        }
        mean, error = np.array([points[x] for x in sorted(points)]).T
        if is_scale:
            _band(ax, sorted(points), mean, error, label, index, marker="o", markersize=3)
        else:
            style: Any = line_style(index) | {"linestyle": "", "marker": "o", "markersize": 4}
            ax.errorbar(sorted(points), mean, error, label=_short(label), **style)
    if not is_scale:
        _name_ticks(ax.xaxis, values)
    elif log or (log is None and values[0] > 0 and values[-1] > 4 * np.median(values)):
        ax.set_xscale("log")
    ax.set(xlabel=axis, ylabel=f"final regret{cells.note}")
    return _with_legend(ax)


def heat_map(
    results: xr.Dataset, x: str, y: str, ax: Axes | None = None, *, average: Sequence[str] = ()
) -> Axes:
    """Mean final regret over two axes. Any other axis must be selected or averaged first."""
    cells = _Cells(results, (x, y), average)
    if cells.apart:
        raise ValueError(f"a heat map has two axes; select or average {', '.join(cells.apart)}")
    [(label, table)], ax = cells.series().items(), new_axes(ax, _SIZE)
    means = results["final_regret"].mean("run", dtype=float).values.ravel()[table.index]
    columns, rows = _values(table[x]), _values(table[y])
    grouped = pd.Series(means, table.index).groupby([table[y], table[x]])
    image = grouped.mean().where(grouped.count() == grouped.size()).unstack()
    image = image.reindex(index=rows, columns=columns).to_numpy(float)
    drawn = ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(drawn, ax=ax, label=f"final regret{cells.note}")
    _name_ticks(ax.xaxis, columns)
    _name_ticks(ax.yaxis, rows)
    ax.set(xlabel=x, ylabel=y, title=_short(label))
    ax.grid(visible=False)
    return ax


def final_regret(
    results: xr.Dataset, ax: Axes | None = None, *, average: Sequence[str] = ()
) -> Axes:
    """The share of runs whose final regret is at least each value. A log scale shows rare runs.

    The runs of averaged cells are pooled.
    """
    cells, ax = _Cells(results, (), average), new_axes(ax, _SIZE)
    values = results["final_regret"].values.reshape(results["tile_width"].size, -1)
    for index, (label, rows) in enumerate(cells.series().items()):
        pooled = values[rows.index].ravel()
        levels, counts = np.unique(pooled[~np.isnan(pooled)], return_counts=True)
        share = np.cumsum(counts[::-1])[::-1] / max(counts.sum(), 1)
        ax.step(levels, share, where="pre", label=_short(label), **line_style(index))
    xlabel = f"final regret{cells.note.replace('averaged', 'pooled')}"
    ax.set(xlabel=xlabel, ylabel="share of runs with at least this regret", yscale="log")
    return _with_legend(ax)


def pulls_by_arm(
    results: xr.Dataset, ax: Axes | None = None, *, average: Sequence[str] = (), log: bool = True
) -> Axes:
    """The mean pulls of each arm at the horizon."""
    cells, ax = _Cells(results, (), average), new_axes(ax, _SIZE)
    present = results["arm_mean"].notnull().values.reshape(-1, results.sizes["arm"]).any(axis=0)
    series, arms = cells.series(), np.arange(present.sum())
    width = 0.8 / len(series)
    for index, (label, rows) in enumerate(series.items()):
        mean, error = (values[present] for values in cells.interval(ax, "pulls", rows))
        style = {
            "color": line_style(index)["color"],
            "hatch": ("", "//", "..", "xx")[index // len(COLOURS) % 4],
        }
        ax.bar(
            arms - 0.4 + (index + 0.5) * width,
            mean,
            width,
            yerr=error,
            label=_short(label),
            **style,
        )
    named = "arm_name" in results and results["arm_name"].ndim == 1
    _name_ticks(ax.xaxis, list(results["arm_name" if named else "arm"].values[present]))
    ax.set(xlabel="arm", ylabel=f"pulls{cells.note}", yscale="log" if log else "linear")
    if log:
        ax.set_ylim(bottom=1)
    ax.grid(visible=False, axis="x")
    return _with_legend(ax, outside=True)


def overview(results: xr.Dataset) -> Axes:
    """The most detailed figure of the regret that has few enough curves to read."""
    table = cell_table(results)
    sizes = table.drop(columns="policy").nunique().sort_values(ascending=False, kind="stable")
    axes = [str(name) for name in sizes.index[sizes > 1]]
    pooled = [name for name in axes if name == "instance"]

    def curves(*merged: str) -> int:
        return len(table.drop(columns=list(merged)).drop_duplicates())

    leaps = results.attrs["method"] == "leap"
    for average in ([], pooled):
        if curves(*average) <= _READABLE_SERIES:
            return regret_over_time(results, average=average, log=leaps)
    for axis in axes:
        everywhere = (table[axis].notna() & (table[axis] != "")).all()
        if axis not in pooled and everywhere and curves(axis, *pooled) <= _READABLE_SERIES:
            return regret_against(results, axis, average=pooled)
    average = [name for name in axes if name != "horizon"]
    longest = results.sel(horizon=table["horizon"].max()) if "horizon" in axes else results
    shared = [name for name in average if name in results.dims]
    few = results.sizes["variant"] <= 2 * _READABLE_SERIES
    return regret_over_time(longest, average=shared if few else average, log=leaps)


def _band(ax: Axes, x: Any, mean: Any, error: Any, label: str, index: int, **extra: Any) -> None:
    style = line_style(index)
    ax.plot(x, mean, label=_short(label), **style, **extra)
    ax.fill_between(x, mean - error, mean + error, color=style["color"], alpha=BAND_ALPHA, lw=0)


def _with_legend(ax: Axes, outside: bool = False) -> Axes:
    count = len(ax.get_legend_handles_labels()[0])
    beside: Any = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
    }
    if 0 < count <= 2 * _READABLE_SERIES:  # more would not fit, and styles would repeat
        ax.legend(frameon=False, fontsize="small", **(beside if outside or count > 4 else {}))
    return ax


def _is_scale(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.name != "instance"


def _values(column: pd.Series) -> list[Any]:
    return sorted(column.unique()) if _is_scale(column) else list(column.unique())


def _name_ticks(axis: Any, values: Sequence[Any]) -> None:
    ticks = range(0, len(values), math.ceil(len(values) / _MAX_TICKS))
    labels = [_short(f"{v:.3g}" if isinstance(v := values[n], float) else _text(v)) for n in ticks]
    crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 50
    axis.set_ticks(ticks, labels, **({"rotation": 45, "ha": "right"} if crowded else {}))


def _text(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _short(label: str) -> str:
    return literal(label if len(label) <= _MAX_LABEL else f"{label[: _MAX_LABEL - 1]}…")
