"""Checking users' code against stored runs, where its fingerprints cannot be compared."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..engine.execution.executor import Task, execute
from ..engine.execution.job import Job
from ..numerics.paired_gammas import as_first_released
from ..parameters import is_concrete_float, replaced
from ..policies.allocation import Allocation
from ..policies.base import Policy
from ..policies.wrapper import Wrapper
from .observed import variables_of
from .plan import Plan

_RUNS = 128  # of each job, spread over its cells
# These say nothing more of users' code: the solvers are the engine's, and so is the gaps' rounding.
_DERIVED = {"unconverged", "regret", "final_regret", "simple_regret", "correct"}


def departures(plan: Plan, stored: xr.Dataset, labels: Collection[str]) -> list[str]:
    """Those of these policies that no longer play as they did in every run that is tried."""
    widths, unmatched = stored["tile_width"].values, dict[int, set[int]]()
    parts = [part for part in plan.parts_of(stored) if part.label in labels]
    for number, part in enumerate(parts):
        done = np.flatnonzero(stored["done"].values.reshape(widths.size, -1)[part.cells])
        spaced = np.linspace(0, len(done) - 1, min(len(done), _RUNS)).astype(int)
        unmatched[number] = set(done[spaced])

    def tasks(engine: str, earlier: bool) -> Iterator[Task]:
        for number, part in enumerate(parts):
            if lanes := sorted(unmatched[number]):
                tiling = plan.tiling(part, int(widths.flat[part.cells[0]]))
                job = dataclasses.replace(part.job, engine=engine)
                yield Task(
                    _with_earlier_draws(job) if earlier else job,
                    np.array(lanes),
                    tiling,
                    tag=number,
                )

    # A near tie may fall either way, so runs that XLA stored may need it to come out the same.
    for engine, earlier in itertools.product(("auto", "xla"), (False, True)):
        with (
            as_first_released(earlier),
            contextlib.closing(execute(tasks(engine, earlier))) as blocks,
        ):
            for block in (block for block in blocks if block.finished):
                part, values = parts[block.task.tag], variables_of(block.report)
                cell, run = np.divmod(block.lanes, part.job.runs)
                rows = (*np.unravel_index(part.cells[cell], widths.shape), run)
                names = (values.keys() & stored.keys()) - _DERIVED
                same = [_agree(values[x], stored[x].values[rows]) for x in names]
                unmatched[block.task.tag] -= set(block.lanes[np.all(same, axis=0)])
    changed = {part.label for number, part in enumerate(parts) if unmatched[number]}
    return [label for label in labels if label in changed]


def _with_earlier_draws(job: Job) -> Job:
    """As sweeps with no attribute `methods` were played, whose runs any later one may hold.

    Their leaps drew from rounded parameters, and an allocation's cell counted its leaves.
    """

    def earlier(policy: Policy) -> Policy:
        if isinstance(policy, Allocation):
            policy = replaced(policy, _cell=2**24 - 1 - len(jax.tree.leaves(policy)))
        is_wrapper = isinstance(policy, Wrapper)
        return replaced(policy, policy=earlier(policy.policy)) if is_wrapper else policy

    def rounded(leaf: Any) -> Any:
        return np.array(leaf) if job.method == "leap" and is_concrete_float(leaf) else leaf

    policy, arms = jax.tree.map(rounded, (earlier(job.policy), job.arms))
    return dataclasses.replace(job, policy=policy, arms=arms)


def _agree(played: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """For each run: counts exactly, and other numbers to within the rounding of their sums."""
    stored = stored[tuple(map(slice, played.shape))]
    tolerance = 64 * np.finfo(played.dtype).eps if played.dtype.kind == "f" else 0
    scale = np.abs(played).max(where=np.isfinite(played), initial=0) if tolerance else 0
    close = np.isclose(played, stored, tolerance, tolerance * scale, equal_nan=True)
    return close.reshape(len(played), -1).all(axis=-1)
