"""Selecting variants by their policy and its axes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.indexing import IndexSelResult


class VariantIndex(xr.Index):
    """Lets `sel` take several coordinates of one dimension. A single match drops the dimension.

    A pandas MultiIndex would do, but with NaN in it a dataset neither equals its copy nor saves.
    """

    def __init__(self, columns: Mapping[Hashable, xr.Variable]) -> None:
        self.columns = dict(columns)
        (self.dim,) = next(iter(columns.values())).dims

    @classmethod
    def from_variables(cls, variables: Any, *, options: Any) -> "VariantIndex":
        return cls(variables)

    def create_variables(self, variables: Any = None) -> Any:
        return dict(self.columns)

    def sel(self, labels: Any, method: Any = None, tolerance: Any = None) -> IndexSelResult:
        if method is not None or any(isinstance(label, slice) for label in labels.values()):
            raise ValueError("variants are selected by a value or a list of values")
        found = [np.isin(self.columns[name].values, label) for name, label in labels.items()]
        positions = np.flatnonzero(np.all(found, axis=0))
        if not len(positions):
            raise KeyError(f"no variant has {dict(labels)}")
        single = len(positions) == 1 and not any(map(np.ndim, labels.values()))
        return IndexSelResult({self.dim: positions[0] if single else positions})

    def isel(self, indexers: Any) -> "VariantIndex | None":
        taken = {name: column[indexers[self.dim]] for name, column in self.columns.items()}
        return VariantIndex(taken) if all(c.dims == (self.dim,) for c in taken.values()) else None

    def equals(self, other: Any, *, exclude: Any = None) -> bool:
        return (
            isinstance(other, VariantIndex)
            and self.columns.keys() == other.columns.keys()
            and all(column.equals(other.columns[name]) for name, column in self.columns.items())
        )

    def rename(self, name_dict: Any, dims_dict: Any) -> "VariantIndex":
        dim = dims_dict.get(self.dim, self.dim)
        return VariantIndex(
            {
                name_dict.get(name, name): xr.Variable(dim, c.data)
                for name, c in self.columns.items()
            }
        )


def indexed(results: xr.Dataset) -> xr.Dataset:
    if "outcomes" in results.attrs:  # stored as positions in that list
        words, codes = np.array(results.attrs["outcomes"].split(), object), results["outcome"]
        results = results.assign(outcome=(codes.dims, words[codes.values]))
    names = [name for name in results.coords if results[name].dims == ("variant",)]
    # A selection keeps the attribute, so a figure of it can give each policy its usual colour.
    policies = "\n".join(dict.fromkeys(results["policy"].values))
    return results.set_xindex(names, VariantIndex).assign_attrs(policies=policies)
