"""The cells of some results, with their labels, and the axes over which they are averaged."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..sweeps.axes import INSTANCE
from ..sweeps.dataset import cell_table
from .averages import Sampling
from .results import Results, as_dataset, require_pairs


class Cells:
    """The cells of some results, or of a selection from them, with some axes to be averaged."""

    def __init__(self, results: Results, over: str | Sequence[str], *wanted: str) -> None:
        self.results = as_dataset(results, *wanted)
        self.table = cell_table(self.results)
        self.over = [over] if isinstance(over, str) else list(over)
        self.require_axes(self.over)
        if "policy" in self.over:
            require_pairs(results)
        self.settings = json.loads(self.results.attrs.get("specification", "{}"))
        # Whether the averages are over a sample from a prior, and so are Bayesian.
        self.sampled = INSTANCE in self.over and _has_prior(self.settings.get("arms"))

    @functools.cached_property
    def sampling(self) -> Sampling:
        means = self.results["arm_mean"]
        sizes = {dim: size for dim, size in means.sizes.items() if dim not in ("variant", "arm")}
        numbers = np.arange(math.prod(sizes.values())).reshape(tuple(sizes.values()))
        instances = self.of(xr.DataArray(numbers, dims=list(sizes)))
        draws = self.groups([INSTANCE]) if self.sampled else None
        return Sampling(self.of(self.results["done"]), instances, draws)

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
