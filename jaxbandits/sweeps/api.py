"""`sweep` and `load`."""

import contextlib
import errno
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import xarray as xr

from ..engine.execution.progress import Progress
from ..simulation.simulating import warn_of_failures
from . import hosts
from .folder import Folder
from .plan import Plan
from .runner import run
from .variants import indexed


def sweep(
    source: str | Path | Mapping[str, Any] | None = None,
    /,
    out: str | Path | None = None,
    *,
    progress: bool | Progress | None = None,
    classes: Iterable[type] = (),
    **settings: Any,
) -> xr.Dataset:
    """Play a grid of policies, instances and horizons, and return labelled results.

    Work is saved in `out` as it goes. The same call resumes it. If `runs` has risen, or a policy
    has been added, only what is new is played. Under `jax.distributed`, every process makes the
    same call, and they share the work.

    Args:
        source: A TOML sweep file, or a mapping with the same contents.
        out: The sweep's folder. With None, nothing is kept.
        progress: True draws a bar, the default on a terminal or in a notebook. A function is
            called with each number of rounds played.
        classes: A user's own policies, models, families and rules, which `source` may then name.
        **settings: The file's top-level keys, which take the place of those in `source`: horizon,
            runs, seed, method, save_at, tile_width, minimize, observe, engine, feedback, stop,
            arms and policies. Objects and classes, a user's own included, may stand for tables and
            names, and `observe` takes functions as in `simulate`.

    Examples:
        >>> certain = jb.Bernoulli([[1, 0], [1, 1]])
        >>> results = jb.sweep(arms=certain, policies=["RoundRobin", "Greedy"], horizon=100, runs=2)
        >>> float(results["regret_mean"].sel(policy="RoundRobin", instance=0, t=100))
        50.0
    """
    plan = Plan.read(source, classes, **settings)
    if out is None and jax.process_count() > 1:
        raise ValueError("several processes need out, a folder that they share")
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as path:
        results = perform(plan, path, progress)
        return load(path) if results is None else results


def perform(plan: Plan, out: str | Path, progress: bool | Progress | None) -> xr.Dataset | None:
    """The results, on the leading process alone."""
    if progress is None and not hosts.is_leader():
        progress = False
    results = run(plan, Folder(out), progress)
    if results is None:
        return None
    warn_of_failures(results["unconverged"].values, "", "the variable unconverged")
    return indexed(results)


def load(folder: str | Path) -> xr.Dataset:
    """The results in a sweep's folder.

    An unfinished sweep gives a warning. Its attribute `complete` is 0, the variable `done` marks
    the runs that are saved, and means are over those.
    """
    files = Folder(folder)
    if (grid := files.grid()) is None:
        raise FileNotFoundError(errno.ENOENT, "this is no sweep's folder", str(folder))
    only_asked = files.results_file.exists() and not files.files(grid, "block")
    results = files.finished() if only_asked else files.results(grid)
    if not results.attrs["complete"]:
        done = results["done"].values
        warnings.warn(
            f"the sweep in {folder} is unfinished: {done.sum():,} of {done.size:,} runs are done; "
            "the command that began it resumes it",
            stacklevel=2,
        )
    return indexed(results)
