"""Gradients from pairs of runs that meet the same rewards, with a parameter moved either way."""

import dataclasses
import numbers
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from ..engine.execution.collecting import collect
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress
from ..numerics import programs
from ..numerics.streams import Words, as_key, threefry, word
from ..parameters import (
    Domain,
    Spec,
    batch_shape,
    by_path,
    is_valid,
    leaf_batch,
    map_cells,
    specs_by_path,
    with_values,
)
from ..simulation.simulating import simulate
from .coordinates import Problem, moved, own_unit, pace, within

WIDTH = 0.1
_OWN_INSTANCE = 2**32 - 1  # no run of the caller's has this number, so these keys are fresh


def as_width(smoothing: Any) -> float:
    if isinstance(smoothing, bool) or not isinstance(smoothing, numbers.Real):
        raise TypeError(f"smoothing must be a Python number, not {smoothing!r}")
    if not 1e-4 <= float(smoothing) <= 2:
        raise ValueError(f"smoothing must be from 0.0001 to 2, not {smoothing}")
    return float(smoothing)


def paired_slopes(job: Job, path: str, pairs: int, width: float, progress: Progress) -> Array:
    """Independent estimates of one parameter's slope through the pulls: [*batch, pairs, *leaf].

    They are NaN where the moved parameter breaks a constraint.
    """
    problem = Problem(job.policy, job.arms)
    if specs_by_path(problem)[path].ndim is None:
        slopes = _pair_by_pair(problem, job.key, path, pairs, width, job.horizon, job.feedback)
        progress(2 * pairs * job.size // job.runs * job.horizon)
        return slopes
    sides, valid, weight, key = _perturb(problem, job.key, path, pairs, width)
    single = dataclasses.replace(job, runs=1, key=key, save_at=job.save_at[-1:])
    jobs = (dataclasses.replace(single, policy=policy, arms=arms) for policy, arms in sides)
    pulls = [collect(side, progress).final.pulls.astype("int32") for side in jobs]
    return _slopes(job.arms, pulls, valid, weight, job.horizon)


def _fresh_keys(key: Words, problem: Problem, path: str) -> tuple[Words, Words]:
    """One for the noise, and one for the rewards."""
    first = 2 * list(by_path(problem)).index(path)
    noise, play = (threefry(key, (word(_OWN_INSTANCE), word(first + i))) for i in (0, 1))
    return noise, play


def _either_way(
    value: Array, domain: Domain, unit: Array, width: float, key: Array
) -> tuple[list[Array], Array]:
    """The two moved values, and the weight that turns their regrets' difference into a slope."""
    noise = jax.random.normal(key, value.shape)
    if domain.whole:
        step = jnp.where(noise < 0, -1.0, 1.0)
        ends = [jnp.clip(value + sign * step, domain.low, domain.high) for sign in (1, -1)]
        return ends, 1 / (ends[0] - ends[1])
    ends = [moved(value, sign * width * noise, domain, unit) for sign in (1, -1)]
    stuck = moved(value, jnp.full_like(value, width / 8), domain, unit) == value
    speed = pace(value, domain, unit)
    return ends, jnp.where(stuck | (speed == 0), jnp.nan, noise / (2 * width * speed))


@programs.jit
def _perturb(problem: Problem, key: Words, path: str, pairs: int, width: float) -> Any:
    """Two copies of the problem with batch (pairs, *batch), where each cell has its own noise."""
    lanes, specs = (pairs, *batch_shape(problem)), specs_by_path(problem)

    def widened(value: Any, spec: Spec) -> Any:
        if not eqx.is_array(value) or spec.ndim is None:
            return value
        own = value.shape[len(leaf_batch(value, spec)) :]
        return jnp.broadcast_to(value, lanes + (1,) * (spec.ndim - len(own)) + own)

    leaves = {each: widened(leaf, specs[each]) for each, leaf in by_path(problem).items()}
    wide, value = with_values(problem, leaves), leaves[path]

    def per_lane(array: Array) -> Array:
        return jnp.broadcast_to(array, lanes).reshape(lanes + (1,) * (value.ndim - len(lanes)))

    def holds(policy: Any, arms: Any) -> Array:
        return is_valid((policy, arms), policy.assumptions.requirements(arms.hull))

    of_arms = within("arms", [path])  # rewards matter on the scale of the gaps
    unit = own_unit(per_lane(problem.arms.gaps.max(axis=-1)) if of_arms else value)
    noise_key, play_key = _fresh_keys(key, problem, path)
    ends, weight = _either_way(value, specs[path].domain, unit, width, as_key(noise_key))
    valid = jnp.logical_and(*(map_cells(holds, *with_values(wide, {path: end})) for end in ends))
    sides = [with_values(wide, {path: jnp.where(per_lane(valid), end, value)}) for end in ends]
    return sides, valid, weight, play_key


@programs.jit
def _pair_by_pair(
    problem: Problem, key: Words, path: str, pairs: int, width: float, horizon: int, feedback: Any
) -> Array:
    """For a policy's array that all cells of a grid must share."""
    value, domain = by_path(problem)[path], specs_by_path(problem)[path].domain

    def pair(keys: Array) -> Array:
        ends, weight = _either_way(value, domain, own_unit(value), width, keys[0])

        def regret(end: Array) -> Array:
            policy, arms = with_values(problem, {path: end})
            return simulate(
                policy, arms, horizon=horizon, key=keys[1], save_at=[horizon], feedback=feedback
            ).regret

        plus, minus = jax.vmap(regret)(jnp.stack(ends))[..., 0, 0]
        return jnp.tensordot(plus - minus, weight, 0)

    keys = jax.random.split(as_key(_fresh_keys(key, problem, path)[0]), (pairs, 2))
    return jnp.moveaxis(jax.lax.map(pair, keys), 0, len(batch_shape(problem)))


@programs.jit
def _slopes(arms: Any, pulls: list[Array], valid: Array, weight: Array, horizon: int) -> Array:
    plus, minus = (side.reshape(*valid.shape, -1) for side in pulls)
    rise = jnp.sum(jnp.broadcast_to(arms.gaps, plus.shape) * (plus - minus).astype(float), axis=-1)
    valid &= (plus.sum(axis=-1) == horizon) & (minus.sum(axis=-1) == horizon)
    rise = jnp.expand_dims(jnp.where(valid, rise, jnp.nan), range(valid.ndim, weight.ndim))
    return jnp.moveaxis(rise * weight, 0, valid.ndim - 1)
