"""Checking users' code against stored runs, where its fingerprints cannot be compared."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np
import xarray as xr

from ..engine.executor import Task, execute
from .observed import variables_of
from .plan import Plan

_RUNS = 128  # of each job, spread over its cells


def departures(plan: Plan, stored: xr.Dataset, labels: Collection[str]) -> list[str]:
    """Those of these policies that no longer play as they did in every run that is tried."""
    widths, changed = stored["tile_width"].values, set()

    def tasks() -> Iterator[Task]:
        for part in plan.parts_of(stored):
            done = np.flatnonzero(stored["done"].values.reshape(widths.size, -1)[part.cells])
            if part.label in labels and len(done):
                lanes = done[np.linspace(0, len(done) - 1, min(len(done), _RUNS)).astype(int)]
                tiling = plan.tiling(part, int(widths.flat[part.cells[0]]))
                yield Task(part.job, lanes, tiling, tag=part)

    with contextlib.closing(execute(tasks())) as blocks:
        for block in (block for block in blocks if block.finished):
            part, values = block.task.tag, dict(variables_of(block.report))
            del values["unconverged"]  # the solvers are the engine's
            cell, run = np.divmod(block.lanes, part.job.runs)
            rows = (*np.unravel_index(part.cells[cell], widths.shape), run)
            if not all(_agree(x, stored[name].values[rows]) for name, x in values.items()):
                changed.add(part.label)
    return [label for label in labels if label in changed]


def _agree(played: np.ndarray, stored: np.ndarray) -> bool:
    """Counts exactly, and other numbers to within the rounding of their sums."""
    stored = stored[tuple(map(slice, played.shape))]
    if played.dtype.kind != "f":
        return np.array_equal(played, stored)
    tolerance = 64 * np.finfo(played.dtype).eps
    scale = np.abs(played).max(where=np.isfinite(played), initial=0)
    return np.allclose(played, stored, tolerance, tolerance * scale, equal_nan=True)
