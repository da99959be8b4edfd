"""The slope of regret between two values of one number, from simulations on the same rewards."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..engine.execution.job import Job
from ..engine.execution.progress import Progress
from ..numerics import programs
from ..parameters import batch_shape, by_path, is_valid, map_cells, specs_by_path, with_values
from ..simulation.simulating import perform
from .coordinates import Problem, moved, own_shape, own_unit, within


def secants(job: Job, path: str, width: float, progress: Progress) -> tuple[Array, Array]:
    """Each run's slopes, [*batch, runs, *leaf], and where the best arm changes, [*batch, *leaf].

    A slope is NaN where a moved value breaks a constraint, or the value cannot move.
    """
    problem, slopes, kinks = Problem(job.policy, job.arms), [], []
    own, final = own_shape(problem, path), dataclasses.replace(job, save_at=job.save_at[-1:])
    for number in range(int(np.prod(own))):
        sides, run, kinked = _either_side(problem, path, jnp.asarray(number), width)
        jobs = (dataclasses.replace(final, policy=policy, arms=arms) for policy, arms in sides)
        above, below = (perform(each, progress).regret[..., -1] for each in jobs)
        slopes.append((above - below) / run[..., None])
        kinks.append(kinked)
    return (
        jnp.stack(slopes, -1).reshape(*job.shape, job.runs, *own),
        jnp.stack(kinks, -1).reshape(*job.shape, *own),
    )


@programs.jit
def _either_side(problem: Problem, path: str, number: Array, width: Any) -> Any:
    """Two problems with one number moved in every cell, and each cell's distance between them."""
    value, spec, own = (
        by_path(problem)[path],
        specs_by_path(problem)[path],
        own_shape(problem, path),
    )
    axes, unit = (1,) * (len(own) if spec.ndim is None else spec.ndim), own_unit(value)
    if within("arms", [path]):  # rewards matter on the scale of each instance's gaps
        unit = own_unit(problem.arms.gaps.max(axis=-1)).reshape(batch_shape(problem.arms) + axes)
    chosen = (jnp.arange(int(np.prod(own))) == number).reshape(own)
    value = jnp.broadcast_arrays(value, unit)[0]
    ends = [jnp.where(chosen, moved(value, x, spec.domain, unit), value) for x in (width, -width)]

    def holds(policy: Any, arms: Any) -> Array:
        return is_valid((policy, arms), policy.assumptions.requirements(arms.hull))

    # The cells share the leaf, so its entry stays put in all the cells that share a fault.
    valid = jnp.logical_and(*(map_cells(holds, *with_values(problem, {path: x})) for x in ends))
    batch = value.shape[: max(value.ndim - len(axes), 0)]
    shared = tuple(k for k in range(-valid.ndim, 0) if -k > len(batch) or batch[k] == 1)
    valid = valid.all(shared, keepdims=True).reshape(batch)
    kept = valid.reshape(batch + (1,) * (value.ndim - len(batch)))
    sides = [with_values(problem, {path: jnp.where(kept, x, value)}) for x in ends]
    run = (ends[0] - ends[1]).reshape(*batch, -1).sum(axis=-1)
    above, below = (side.arms.gaps == 0 for side in sides)
    kinked = jnp.broadcast_to(~(above & below).any(axis=-1), batch_shape(problem))
    return sides, jnp.where(valid & (run != 0), run, jnp.nan), kinked
