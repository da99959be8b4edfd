"""Means over groups of a sweep's cells, with errors that respect the luck that cells share."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ..numerics.estimates import RunningEstimate
from .axes import INSTANCE
from .dataset import cell_table

_SLAB = 2**22  # entries handled at once, so that no temporary rivals the results


class Means(NamedTuple):
    """Each has a row for each group."""

    mean: np.ndarray
    stderr: np.ndarray
    freedom: np.ndarray  # the degrees of freedom behind `stderr`


class Cells:
    """The cells of some results, or of a selection from them, with some axes to be averaged."""

    def __init__(self, results: xr.Dataset, over: str | Sequence[str] = ()) -> None:
        if not (isinstance(results, xr.Dataset) and "tile_width" in results):
            raise TypeError(f"expected a sweep's results, not {type(results).__name__}")
        self.results, self.table = results, cell_table(results)
        self.over = [over] if isinstance(over, str) else list(over)
        self.require_axes(self.over)
        self.settings = json.loads(results.attrs.get("specification", "{}"))
        # Whether the averages are over a sample from a prior, and so are Bayesian.
        self.sampled = INSTANCE in self.over and _has_prior(self.settings.get("arms"))
        sizes = {dim: size for dim, size in results["arm_mean"].sizes.items() if dim != "arm"}
        numbers = np.arange(math.prod(sizes.values())).reshape(tuple(sizes.values()))
        self.instances = self.of(xr.DataArray(numbers, dims=list(sizes)))

    def require_axes(self, names: Sequence[str]) -> None:
        if strangers := [name for name in names if name not in list(self.table)]:
            raise ValueError(f"no axis is named {strangers[0]!r}; found {', '.join(self.table)}")
        if len(set(names)) < len(names):
            raise ValueError(f"an axis can be used only once, not {', '.join(names)}")

    def of(self, variable: xr.DataArray) -> np.ndarray:
        """Its values, with a row for each cell."""
        cells = self.results["tile_width"]
        own = {dim: size for dim, size in variable.sizes.items() if dim not in cells.dims}
        values = variable.variable.set_dims(dict(cells.sizes) | own).values
        return values.reshape(cells.size, *own.values())

    def groups(self, names: Sequence[str]) -> np.ndarray:
        """A number for each cell, in order of appearance, shared by those alike on these axes."""
        if not names:
            return np.zeros(len(self.table), int)
        return self.table.groupby(list(names), sort=False, dropna=False).ngroup().to_numpy()

    def averaging(self, groups: np.ndarray, cells: Any = None) -> Any:
        """The weights, [groups, all cells], that average each group of these cells."""
        cells = np.arange(len(groups)) if cells is None else np.asarray(cells)
        shares = 1 / np.bincount(groups)[groups]
        return sparse.csr_array((shares, (groups, cells)), (groups.max() + 1, len(self.table)))

    def means(self, values: np.ndarray, weights: Any) -> Means:
        """The weighted sums of the cells' means. `values` is [all cells, runs, ...].

        The cells of one instance share their luck, so they are added run by run, leaving out the
        runs that any of them lacks. Instances are independent. Those that are a sample from a prior
        give the error by their spread, which includes the luck of their runs.
        """
        entries = weights.tocoo()
        unit, first = _numbered(entries.row, self.instances[entries.col])
        used, columns = np.unique(entries.col, return_inverse=True)
        adding = sparse.csr_array((entries.data, (unit, columns)))
        whole = abs(adding) @ ~self.of(self.results["done"])[used] == 0
        runs = values.reshape(*values.shape[:2], -1)
        step, parts = max(_SLAB // (max(adding.shape) * runs.shape[1]), 1), []
        for start in range(0, runs.shape[2], step):
            slab = runs[used, :, start : start + step]
            sums = (adding @ slab.reshape(len(used), -1)).reshape(len(first), *slab.shape[1:])
            parts.append(_over_rows(sums[whole], np.nonzero(whole)[0], len(first)))
        mean, stderr = (np.hstack(part) for part in zip(*parts, strict=True))

        group = entries.row[first]
        if self.sampled:  # one draw serves an instance on all the other axes, such as n_arms
            draw, first = _numbered(group, self.groups([INSTANCE])[entries.col[first]])
            counts = np.bincount(group[first])
            each = _over_rows(_summed(mean, draw), group[first], len(counts))
            mean, stderr, freedom = *(counts[:, None] * x for x in each), counts - 1
        else:
            mean, stderr = _summed(mean, group), np.sqrt(_summed(stderr**2, group))
            freedom = _summed(whole.sum(axis=1) - 1, group)
        shape = (len(mean), *values.shape[2:])
        return Means(mean.reshape(shape), stderr.reshape(shape), freedom)


def label_of(values: Mapping[Any, Any]) -> str:
    """Such as "UCB, alpha=0.5", from a value on each of some axes."""
    return ", ".join(
        text_of(value) if name == "policy" else f"{name}={text_of(value)}"
        for name, value in values.items()
        if pd.notna(value) and value != ""
    )


def text_of(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _has_prior(arms: Any) -> bool:
    if not isinstance(arms, dict):
        return False
    drawn = any(isinstance(value, dict) and "prior" in value for value in arms.values())
    return drawn or any(map(_has_prior, arms.get("parts", ())))


def _numbered(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank of each pair among the distinct pairs, and the first place of each of those."""
    pairs = major.astype(np.int64) * (minor.max() + 1) + minor
    _, first, ranks = np.unique(pairs, return_index=True, return_inverse=True)
    return ranks, first


def _summed(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    sums = np.zeros((owners.max() + 1, *values.shape[1:]), values.dtype)
    np.add.at(sums, owners, values)
    return sums


def _over_rows(values: np.ndarray, owners: np.ndarray, count: int) -> Any:
    running = RunningEstimate(count, values.shape[1])
    if len(values):
        running.add(owners, values)
    return running.estimate
