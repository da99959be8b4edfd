"""Recognising a stored sweep in one that has more policies."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .provenance import CODE, ORDER


def kept_labels(stored: xr.Dataset, wanted: xr.Dataset) -> dict[str, str] | None:
    """Each stored policy's label in `wanted`, if that has them all, in order, among others.

    A policy is known by its entry, since a default label changes once its name is repeated.
    """
    old, new = _entries(stored), iter(_entries(wanted).items())
    kept = {label: next((x for x, e in new if e == entry), "") for label, entry in old.items()}
    return kept if all(kept.values()) else None


def _entries(grid: xr.Dataset) -> dict[str, Any]:
    entries = json.loads(grid.attrs["specification"])["policies"]
    listed = entries.items() if isinstance(entries, dict) else entries
    return dict(zip(pd.unique(grid["policy"].values), listed, strict=True))


def kept_cells(stored: xr.Dataset, wanted: xr.Dataset) -> np.ndarray:
    """The row-major positions of the stored cells in a grid that has them all."""
    labels, cells = wanted["policy"].values, np.arange(wanted["tile_width"].size)
    if len(labels) == stored.sizes["variant"]:
        return cells
    is_kept = np.isin(labels, list((kept_labels(stored, wanted) or {}).values()))
    return cells.reshape(len(labels), -1)[is_kept].ravel()


def with_additions(stored: xr.Dataset, wanted: xr.Dataset) -> xr.Dataset:
    """The stored grid as if it had always had the policies that `wanted` adds, if it adds any."""
    kept, widths = kept_labels(stored, wanted), wanted["tile_width"].copy()
    if kept is None or len(kept) == len(_entries(wanted)):
        return stored
    if len(cells := kept_cells(stored, wanted)) != stored["tile_width"].size:
        return stored  # another setting has changed too
    widths.values.flat[cells] = stored["tile_width"].values.ravel()
    settings, old = (json.loads(stored.attrs[key]) for key in ("specification", "fingerprints"))
    settings["policies"] = json.loads(wanted.attrs["specification"])["policies"]
    new = json.loads(wanted.attrs["fingerprints"])
    added = {ORDER} | {CODE + x for x in wanted["policy"].values if x not in kept.values()}
    renamed = {CODE + before: CODE + now for before, now in kept.items()}
    prints = {renamed.get(key, key): x for key, x in old.items()}
    prints |= {key: x for key, x in new.items() if key in added}
    grid = stored.drop_dims("variant").assign(tile_width=widths.variable)
    columns = {name: x.variable for name, x in wanted.coords.items() if x.dims == ("variant",)}
    return grid.assign_coords(columns).assign_attrs(
        specification=json.dumps(settings, ensure_ascii=False), fingerprints=json.dumps(prints)
    )
