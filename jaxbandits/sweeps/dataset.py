"""The labelled results of a sweep. Their names and dimensions are a fixed format."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..arms.gaps import level_means
from ..numerics.estimates import Estimate, RunningEstimate
from ..stopping.figures import figures
from ..stopping.trial import OUTCOMES
from .additions import kept_cells
from .axes import Axis, shape_of
from .observed import STOPS
from .plan import Plan

FORMAT_VERSION = 1
_SLAB = 2**20  # entries handled at once, so that no temporary rivals the results

Arrays = Mapping[str, np.ndarray]
"""What a file of work holds. Finished runs are rows, with their `cell`, `run` and variables."""


def grid_of(plan: Plan, attrs: Mapping[str, Any]) -> xr.Dataset:
    """All that is known of the results before any run."""
    dims = ("variant", *(axis.name for axis in plan.axes))
    widths = np.empty(plan.cells, np.int32)
    for part in plan.parts:
        widths[part.cells] = plan.tiling(part, plan.settings.tile_width).width
    coords: dict[str, Any] = {name: ("variant", column) for name, column in _variants(plan).items()}
    coords["horizon"] = plan.horizons[0]
    coords |= {axis.name: _column(axis.labels) for axis in plan.axes}
    coords |= {"t": plan.rounds, "arm": np.arange(plan.arms.n_arms)}
    variables = {"tile_width": (dims, widths.reshape(plan.shape)), **_arms(plan)}
    if plan.observed:
        attrs = {**attrs, "observed": json.dumps(plan.observed)}
    if plan.has_stops:
        attrs = {**attrs, "stops": 1}
    if plan.has_trials:
        attrs = {**attrs, "outcomes": " ".join(OUTCOMES)}
    return xr.Dataset(variables, coords, {"format_version": FORMAT_VERSION, **attrs})


def _variants(plan: Plan) -> dict[str, np.ndarray]:
    def rows(label: str, axes: tuple[Axis, ...]) -> Iterator[dict[str, Any]]:
        names = [axis.name for axis in axes]
        for values in itertools.product(*(axis.labels for axis in axes)):
            yield {"policy": label, **dict(zip(names, values, strict=True))}

    table = [row for label, axes in plan.own_axes.items() for row in rows(label, axes)]
    names = dict.fromkeys(name for row in table for name in row)
    return {name: _column([row.get(name) for row in table]) for name in names}


def _column(values: Iterable[Any]) -> np.ndarray:
    """Numbers with NaN for None, or else text with "" for None."""
    values = list(values)
    if any(isinstance(value, str | bool) for value in values):
        return np.array(["" if value is None else str(value) for value in values], object)
    return np.array([math.nan if value is None else value for value in values])


def _arms(plan: Plan) -> dict[str, Any]:
    dims = (*(axis.name for axis in plan.arms.axes), "arm")
    shape = (*shape_of(plan.arms.axes), plan.arms.n_arms)
    means = np.full((math.prod(shape[:-1]), shape[-1]), np.nan)
    for choice, arms in plan.instances:
        means[plan.instance_numbers(choice), : arms.n_arms] = level_means(arms, plan.minimize)
    variables = {"arm_mean": (dims, means.reshape(shape))}
    if plan.data:
        names = np.full(means.shape, "", object)
        for group in plan.data:
            names[group.numbers, : group.arms.n_arms] = group.arm_names
        variables["arm_name"] = (dims, names.reshape(shape))
    return variables


def filled(grid: xr.Dataset, earlier: xr.Dataset | None, blocks: Iterable[Arrays]) -> xr.Dataset:
    """The results, from an `earlier` sweep with fewer runs or policies, and blocks of the rest."""
    dims, shape = grid["tile_width"].dims, grid["tile_width"].shape
    lanes, floats = (math.prod(shape), int(grid.attrs["runs"])), grid.attrs["precision"]
    t, observed = {"t": grid.sizes["t"]}, json.loads(grid.attrs.get("observed", "{}"))
    layouts = {
        "regret": (t, floats),
        "final_regret": ({}, floats),
        "final_reward": ({}, floats),
        "pulls": ({"arm": grid.sizes["arm"]}, "int64"),
        "unconverged": ({}, "int32"),
        "done": ({}, "bool"),
    } | {name: (t | sizes, dtype) for name, (sizes, dtype) in observed.items()}
    if "stops" in grid.attrs:
        types = "int64", "bool", "int64", "bool", floats
        layouts |= {name: ({}, dtype) for name, dtype in zip(STOPS, types, strict=True)}
    if "outcomes" in grid.attrs:
        layouts |= {"outcome": ({}, "int8"), "control_beaten": ({}, "bool")}
        layouts |= {"active": ({"arm": grid.sizes["arm"]}, "bool")}
    arrays = {
        name: np.full((*lanes, *sizes.values()), np.nan if "float" in dtype else 0, dtype)
        for name, (sizes, dtype) in layouts.items()
    }
    if earlier is not None:
        count, cells = earlier.sizes["run"], kept_cells(earlier, grid)
        for name, runs in itertools.product(arrays, _slices(count, math.ceil(count / 8))):
            values = earlier[name].isel(run=runs).values
            arrays[name][cells, runs] = values.reshape(len(cells), *values.shape[len(dims) :])
    for block in blocks:
        wanted = block["run"] < lanes[1]
        rows = (block["cell"][wanted], block["run"][wanted])
        # A short horizon, or few arms, fills the first columns.
        for name in arrays.keys() - {"done"}:
            index: Any = (*rows, *map(slice, block[name].shape[1:]))
            arrays[name][index] = block[name][wanted]
        arrays["done"][rows] = True

    variables = {name: (("run", *layouts[name][0]), array) for name, array in arrays.items()}
    mean, stderr = _over_runs(arrays["regret"], arrays["done"])
    variables |= {"regret_mean": (("t",), mean), "regret_stderr": (("t",), stderr)}
    results = grid.assign_coords(run=np.arange(lanes[1])).assign(
        {
            name: ((*dims, *own), x.reshape(shape + x.shape[1:]))
            for name, (own, x) in variables.items()
        }
    )
    return results.assign_attrs(complete=int(arrays["done"].all()))


def _slices(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def _over_runs(regret: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its standard error, in float64, over the runs that are done."""
    cells, runs, saved = regret.shape
    mean, stderr = np.empty((2, cells, saved))
    for rows in _slices(cells, _SLAB // (runs * saved)):
        running = RunningEstimate(rows.stop - rows.start, saved)
        for some in _slices(runs, _SLAB // saved):
            running.add(np.nonzero(done[rows, some])[0], regret[rows, some][done[rows, some]])
        mean[rows], stderr[rows] = running.estimate
    return mean, stderr


def cell_table(results: xr.Dataset) -> pd.DataFrame:
    """The coordinates of each cell, in row-major order. `results` may be a selection."""
    cells = results["tile_width"]
    coords = [name for name in cells.coords if name not in ("run", "t", "arm")]
    own = [name for name in coords if name not in cells.dims and cells[name].ndim]
    order = ["policy"] * ("policy" in coords) + own + list(cells.dims) + coords
    sizes = dict(cells.sizes)
    columns = {
        name: cells[name].variable.to_base_variable().set_dims(sizes).transpose(*cells.dims)
        for name in dict.fromkeys(order)
        if name in coords
    }
    return pd.DataFrame({name: column.values.ravel() for name, column in columns.items()})


def summary(results: xr.Dataset) -> pd.DataFrame:
    """A row for each cell: its policy and axes, and its regret at the horizon."""
    table = cell_table(results)
    last = np.searchsorted(results["t"].values, table["horizon"])
    for column, name in (("regret", "regret_mean"), ("stderr", "regret_stderr")):
        table[column] = results[name].values.reshape(len(table), -1)[np.arange(len(table)), last]
    return table if "horizon" in results.dims else table.drop(columns="horizon")


def designs(results: xr.Dataset) -> dict[str, Estimate]:
    """The figures of a finished sweep's rule for each cell, if it has a rule."""
    if "stops" not in results.attrs:
        return {}
    ends = (results[name].values for name in ("stopped", "correct", "stopped_at"))
    stopped, correct, stopped_at = (x.reshape(-1, 1, results.sizes["run"]) for x in ends)
    return figures(stopped, correct, stopped_at)
