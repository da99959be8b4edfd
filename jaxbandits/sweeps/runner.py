"""Playing the runs that a sweep's folder lacks."""

import contextlib
import json
import warnings
from collections.abc import Iterator

import jax
import numpy as np
import xarray as xr

from ..engine.execution.compiling import programs_for
from ..engine.execution.executor import Task, execute
from ..engine.execution.progress import Progress, reporting
from ..simulation.simulating import require_valid_runs, warn_of_blind_rounds
from . import hosts
from .additions import kept_cells, kept_labels, with_additions
from .dataset import grid_of
from .folder import CHECKPOINT, Folder, new_token
from .journal import Journal
from .methods import unlike_runs
from .plan import Plan
from .provenance import CALLS_BACK, CODE, differences, environment, origin, scheme
from .replay import departures


def run(plan: Plan, folder: Folder, progress: bool | Progress | None) -> xr.Dataset | None:
    """Finish the sweep. Only the leading process gets its results."""
    results, blind = None, set[str]()
    with contextlib.ExitStack() as stack:
        with hosts.together():
            wanted = grid_of(plan, origin(plan) | environment())
            if hosts.is_leader():
                _stored(plan, folder, wanted)  # before the lock, which would touch the folder
                stack.enter_context(folder.locked())
                _prepare(plan, folder, wanted)
        with hosts.together():
            if (grid := folder.grid()) is None:
                raise ValueError(f"{folder.path} must be one folder that all the hosts share")
            changed, unsure = differences(grid, wanted)
            changed += ["runs"] * bool(grid.attrs["runs"] != plan.settings.runs)
            prints = json.loads(grid.attrs["fingerprints"])
            unsure = [CODE + label for label in unsure if prints.get(CODE + label) != CALLS_BACK]
            _refuse(folder, changed + unsure)
            if "token" in grid.attrs:
                blind = _play_share(plan, folder, grid, progress)
        with hosts.together():
            if hosts.is_leader():
                results = folder.results(grid)
                if not results.attrs["complete"]:
                    raise ValueError(f"{folder.path} lacks some runs; run the same command again")
                folder.finish(results)
    for label in sorted(blind):
        warn_of_blind_rounds(label)
    return results


def _refuse(folder: Folder, changed: list[str], evidence: str = "") -> None:
    if changed:
        raise ValueError(
            f"{folder.path} holds a different sweep (changed: {', '.join(changed)}){evidence}; "
            "choose another folder"
        )


def _stored(plan: Plan, folder: Folder, wanted: xr.Dataset) -> xr.Dataset | None:
    """The grid in the folder, with any policies added, if work is saved. Another's is refused."""
    before = folder.grid()
    if before is None or not (folder.finished_runs() or folder.files(before, "*")):
        folder.require_no_strangers()
        return None
    grid = with_additions(before, wanted)
    changed, width = differences(grid, wanted)[0], plan.settings.tile_width
    changed += ["tile_width"] * bool(width and (grid["tile_width"] != width).any())
    extended = "policies" in changed and "token" in before.attrs and folder.finished_runs()
    _refuse(folder, changed, f"; deleting {folder.work} leaves its finished part" * bool(extended))
    labels = kept_labels(before, wanted) or {}
    if reason := next(unlike_runs(before, wanted, folder.done(before), labels), None):
        raise ValueError(
            f"{folder.path} cannot take new runs {reason}. The folder is untouched, and load "
            "still opens it; play the sweep again in another folder"
        )
    if grid is not before:
        # Blocks know their cells by position, so those must not move.
        has_blocks = before.attrs.keys() & {"token", "spare"}
        if has_blocks and kept_cells(before, grid)[-1] >= before["tile_width"].size:
            raise ValueError(
                f"{folder.path} holds unfinished work, so a new policy must come after the others"
            )
        if "token" not in grid.attrs:
            grid.attrs["token"] = grid.attrs.pop("spare", new_token())
    if (runs := folder.finished_runs()) > plan.settings.runs:
        raise ValueError(
            f"{folder.path} holds {runs:,} runs, and runs can only rise; choose another folder"
        )
    return grid


def _prepare(plan: Plan, folder: Folder, wanted: xr.Dataset) -> None:
    """Describe the work to be done, if there is any. A stored sweep keeps its tile widths."""
    stored = _stored(plan, folder, wanted)
    folder.clear_drafts()
    if stored is None:
        return folder.begin(wanted)
    if unsure := differences(stored, wanted)[1]:
        changed = [CODE + label for label in departures(plan, folder.results(stored), unsure)]
        _refuse(folder, changed, ": its stored runs come out differently when played again")
    playing = not folder.done(stored.assign_attrs(runs=plan.settings.runs)).all()
    if not (playing or unsure or "token" in stored.attrs):
        return None
    attrs = stored.attrs | wanted.attrs
    for key, now in environment().items():
        attrs[key] = before = stored.attrs[key]
        if playing and now not in before.splitlines():
            attrs[key] += f"\n{now}"
            message = f"the sweep began on {before}, and goes on with {now}"
            warnings.warn(f"{message}; rounding may differ from an unbroken run", stacklevel=4)
    return folder.begin(stored.assign_attrs(attrs))


def _play_share(
    plan: Plan, folder: Folder, grid: xr.Dataset, progress: bool | Progress | None
) -> set[str]:
    """The processes take whole tiles in turn, so none needs to know what the others have done.

    It returns the labels of the policies that left an arm with no weighted estimate.
    """
    widths = grid["tile_width"].values.ravel()
    to_do, turn = ~folder.done(grid), 0
    for part in plan.parts:
        tiles = turn + np.arange(part.job.size) // widths[part.cells[0]]
        mine = tiles % jax.process_count() == jax.process_index()
        to_do[part.cells] &= mine.reshape(len(part.cells), -1)
        turn = tiles[-1] + 1
    checkpoints = [
        tuple(x.values()) for x in folder.saved(grid, CHECKPOINT, "cell", "run", "environment")
    ]
    rounds = sum(int(to_do[part.cells].sum()) * part.job.horizon for part in plan.parts)
    journals: list[Journal] = []
    blind: set[str] = set()

    def tasks() -> Iterator[Task]:
        for part in plan.parts_of(grid):
            if to_do[part.cells].any():
                tiling = plan.tiling(part, int(widths[part.cells[0]]))
                engine = programs_for(part.job, tiling).engine
                here = f"{scheme()} {engine} {part.job.trace_info.digest}"
                here += new_token() * bool(part.job.trace_info.callbacks)  # so no state is trusted
                journals.append(Journal(folder, grid.attrs["token"], part, here))
                yield journals[-1].task(tiling, to_do[part.cells].ravel(), checkpoints)

    with reporting(progress, rounds) as report, contextlib.closing(execute(tasks())) as blocks:
        try:
            for block in blocks:
                journal = block.task.tag
                if block.finished:
                    require_valid_runs(block.task.job, block.report, journal.part.label)
                    if block.report.final.has_blind_rounds:
                        blind.add(journal.part.label)
                journal.keep(block)
                report(block.rounds)
        finally:
            for journal in journals:
                journal.flush()
    return blind
