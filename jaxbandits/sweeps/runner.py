"""Playing the runs that a sweep's folder lacks."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..engine.executor import Task, execute
from ..engine.progress import Progress, reporting
from ..engine.simulation import require_valid_arms
from . import hosts
from .dataset import grid_of
from .folder import Folder
from .journal import FLIGHT_FORMAT, Journal
from .plan import Part, Plan
from .provenance import differences, environment, origin


def run(plan: Plan, folder: Folder, progress: bool | Progress) -> xr.Dataset | None:
    """Finish the sweep. Only the leading process gets its results."""
    results = None
    with contextlib.ExitStack() as stack:
        with hosts.together():
            wanted = origin(plan)
            if hosts.is_leader():
                stored_grid(plan, folder, wanted)  # before the lock, which would touch the folder
                fresh = grid_of(plan, wanted | environment())
                stack.enter_context(folder.locked())
                _prepare(folder, stored_grid(plan, folder, wanted), fresh)
        with hosts.together():
            grid = stored_grid(plan, folder, wanted)
            if grid is None:
                raise ValueError(f"{folder.path} must be one folder that all the hosts share")
            if "token" in grid.attrs:
                _play_share(plan, folder, grid, progress)
        with hosts.together():
            if hosts.is_leader():
                results = folder.results(grid)
                if not results.attrs["complete"]:
                    raise ValueError(f"{folder.path} lacks some runs; run the same command again")
                folder.finish(results)
    return results


def stored_grid(plan: Plan, folder: Folder, wanted: Mapping[str, Any]) -> xr.Dataset | None:
    """The grid in the folder, if there is one. Another sweep's is refused."""
    grid, advice = folder.grid(), "choose another folder"
    if grid is None:
        folder.require_no_strangers()
        return None
    changes = differences(grid.attrs, wanted)
    if plan.settings.tile_width and (grid["tile_width"] != plan.settings.tile_width).any():
        changes.append("tile_width")
    if changes:
        listed = ", ".join(changes)
        raise ValueError(f"{folder.path} holds a different sweep (changed: {listed}); {advice}")
    if (runs := grid.attrs["runs"]) > wanted["runs"]:
        raise ValueError(f"{folder.path} holds {runs:,} runs, and runs can only rise; {advice}")
    return grid


def _prepare(folder: Folder, stored: xr.Dataset | None, fresh: xr.Dataset) -> None:
    """Describe the work to be done, if there is any. A stored sweep keeps its tile widths."""
    folder.clear_drafts()
    if stored is None:
        return folder.begin(fresh)
    if "token" not in stored.attrs and stored.attrs["runs"] == fresh.attrs["runs"]:
        return None
    attrs = stored.attrs | fresh.attrs
    for key, now in environment().items():
        attrs[key] = before = stored.attrs[key]
        if now not in before.splitlines():
            attrs[key] += f"\n{now}"
            message = f"the sweep began on {before}, and goes on with {now}"
            warnings.warn(f"{message}; rounding may differ from an unbroken run", stacklevel=4)
    return folder.begin(stored.assign_attrs(attrs))


def _play_share(plan: Plan, folder: Folder, grid: xr.Dataset, progress: bool | Progress) -> None:
    """The processes take whole tiles in turn, so none needs to know what the others have done."""
    here, widths = f"{FLIGHT_FORMAT} {environment()}", grid["tile_width"].values.ravel()
    to_do, turn = ~folder.done(grid), 0
    for part in plan.parts:
        tiles = turn + np.arange(part.job.size) // widths[part.cells[0]]
        mine = tiles % jax.process_count() == jax.process_index()
        to_do[part.cells] &= mine.reshape(len(part.cells), -1)
        turn = tiles[-1] + 1
    flights = [
        (saved["cell"], saved["run"])
        for _, saved in folder.saved(grid, "flight", "cell", "run", "environment")
        if saved["environment"] == here
    ]
    rounds = sum(int(to_do[part.cells].sum()) * part.job.horizon for part in plan.parts)
    t = grid["t"].values  # as stored, in case a release has changed the default
    journals: list[Journal] = []

    def tasks() -> Iterator[Task]:
        for label, cells, job in plan.parts:
            if to_do[cells].any():
                part = Part(label, cells, dataclasses.replace(job, save_at=t[t <= job.horizon]))
                journals.append(Journal(folder, grid.attrs["token"], part, here))
                tiling = plan.tiling(part, int(widths[cells[0]]))
                yield journals[-1].task(tiling, to_do[cells].ravel(), flights)

    with reporting(progress, rounds) as report, contextlib.closing(execute(tasks())) as blocks:
        try:
            for block in blocks:
                journal = block.task.tag
                if block.finished:
                    require_valid_arms(block.task.job, block.report, journal.part.label)
                journal.keep(block)
                report(block.rounds)
        finally:
            for journal in journals:
                journal.flush()
