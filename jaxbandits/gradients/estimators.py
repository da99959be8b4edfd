"""Which estimator each parameter gets, and its samples."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
from ..arms.precision import is_blurred
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, ignore
from ..numerics import backend, programs
from ..parameters import (
    by_path,
    in_trace,
    map_cells,
    parameter,
    specs_by_path,
    widened,
    with_values,
)
from ..policies.base import Policy
from ..simulation.requests import as_horizon, job_for
from ..simulation.result import Result
from ..simulation.simulating import perform
from ..stopping.trial import Trial
from . import scored
from .coordinates import Problem, Values, own_shape, prefixed, within
from .paired import secants
from .scores import baseline_stops, score_sums
from .smoothing import paired_slopes

SCORE, SMOOTHED, DIFFERENCE, PAIRED, NONE = "score", "smoothed", "difference", "paired", "none"
AUTO = "auto"
FEW_SIGHTINGS = 10

OBSERVED = "resampled data has no parameter; fit a family such as Bernoulli or Gaussian to it"
AT_EDGE = "at the edge of its range, where a change brings in outcomes that are never seen"
RARE = (
    f"an outcome is expected fewer than {FEW_SIGHTINGS} times over all runs, so neither the "
    "gradient nor its standard error is reliable; add runs"
)
NO_ROOM = "no room to smooth: it is at the edge of its range, or moving it breaks a constraint"
OVERFLOW = "its score is NaN or infinite at some reward or choice"
KINKED = "the best arm changes between the two values, so regret has a kink; narrow the smoothing"
UNMOVED = "no run showed any effect of it; add runs or, where it is smoothed, widen the smoothing"


class Samples(NamedTuple):
    """What the runs say of the slope by one parameter."""

    estimator: str
    terms: list[Array]  # independent, each [*batch, samples, *leaf]; their means add up
    sightings: Array  # [*batch, *leaf]; see `Arms.sightings`
    kinked: Any = False  # [*batch, *leaf]: whether a paired difference spans a change of best arm


def plan(policy: Policy, arms: Arms, asked: str = AUTO) -> dict[str, str]:
    """The estimator for each array of floats in the problem, by its path."""
    if not isinstance(asked, str) or asked not in (AUTO, PAIRED):
        raise ValueError(f'estimator must be "auto" or "paired", not {asked!r:.80}')
    problem, specs = Problem(policy, arms), specs_by_path(Problem(policy, arms))
    scores = {f"policy.{path}" for path in scored.scored_paths(policy, arms.n_arms)}
    scores |= {f"arms.{path}" for path in arms.scored_paths()}
    data = {f"arms.{path}" for path in arms.observed_paths()}

    def estimator(path: str) -> str:
        if path in data or (within("arms", [path]) and specs[path].ndim is None):
            return NONE
        if specs[path].domain.whole:
            return DIFFERENCE
        return PAIRED if asked == PAIRED else SCORE if path in scores else SMOOTHED

    return {
        path: estimator(path) for path, x in by_path(problem).items() if eqx.is_inexact_array(x)
    }


def checked_job(
    policy: Policy, arms: Arms, horizon: Any, runs: Any, key: Any, **options: Any
) -> Job:
    """A job that saves what the baseline needs."""
    if isinstance(policy, Trial):
        raise TypeError(
            "a Trial may stop early, which gradients do not allow for; sweep it instead"
        )
    stops = baseline_stops(as_horizon(horizon))
    return job_for(policy, arms, horizon=horizon, runs=runs, key=key, save_at=stops, **options)


def play(job: Job, progress: Progress = ignore) -> Result:
    if not in_trace((job.policy, job.arms, job.key)):
        job.check_assumptions()
    return perform(job, progress)


def _pairs(job: Job) -> int:
    return max(min(job.runs, 2), job.runs // 2)


def rounds_to_sample(job: Job, asked: str = AUTO) -> int:
    """How many `sample` plays for all the parameters."""
    problem, planned = Problem(job.policy, job.arms), plan(job.policy, job.arms, asked)
    kinds = list(planned.values())
    numbers = sum(math.prod(own_shape(problem, x)) for x in planned if planned[x] == PAIRED)
    pairs = _pairs(job) * (kinds.count(SMOOTHED) + kinds.count(DIFFERENCE)) + job.runs * numbers
    return (job.runs * (1 + (SCORE in kinds)) + 2 * pairs) * job.size // job.runs * job.horizon


def sample(
    job: Job, paths: Sequence[str], width: float, progress: Progress = ignore, asked: str = AUTO
) -> tuple[Result, dict[str, Samples]]:
    """The result of the job's runs, and the samples for these parameters.

    Moved parameters and scores need the digits that the runs need, so all are in one precision.
    """
    arguments = paths, width, progress, asked
    if job.x64 or job.is_traced:
        return _sample(job, *arguments)
    if not (job.is_float64 or is_blurred(job.arms, 1e-2)):
        result, samples = _sample(job, *arguments)
        if not any(_has_overflowed(each, len(job.shape)) for each in samples.values()):
            return result, samples
    backend.require_float64("this gradient")
    with jax.enable_x64(True):
        policy, arms = widened((job.policy, job.arms))
        wide = dataclasses.replace(job, policy=policy, arms=arms, x64=True)
        return jax.tree.map(_in_numpy, _sample(wide, *arguments))


def _in_numpy(leaf: Any) -> Any:
    return np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf


def _has_overflowed(samples: Samples, batch_ndim: int) -> bool:
    if samples.estimator != SCORE:
        return False
    found = caveats(samples, batch_ndim)
    return bool(np.any(found[OVERFLOW] & ~found[AT_EDGE]))


def _sample(
    job: Job, paths: Sequence[str], width: float, progress: Progress, asked: str
) -> tuple[Result, dict[str, Samples]]:
    planned, problem = plan(job.policy, job.arms, asked), Problem(job.policy, job.arms)
    result = play(job, progress)
    scored = [path for path in paths if planned[path] == SCORE]
    through_pulls = score_sums(job, scored, result.regret, progress) if scored else {}
    for path in (path for path in paths if planned[path] in (SMOOTHED, DIFFERENCE)):
        through_pulls[path] = paired_slopes(job, path, _pairs(job), width, progress)
    pulls = _Pulls(result.pulls.astype(jnp.result_type(float)), result.regret[..., -1])
    wanted = tuple((path, planned[path]) for path in paths if planned[path] != PAIRED)
    samples = _assemble(problem, pulls, through_pulls, wanted) if wanted else {}
    for path in (path for path in paths if planned[path] == PAIRED):
        slopes, kinked = secants(job, path, width, progress)
        samples[path] = Samples(PAIRED, [slopes], jnp.full(kinked.shape, jnp.inf), kinked)
    return result, samples


class _Pulls(eqx.Module):
    counts: Array = parameter(ndim=2)
    regret: Array = parameter(ndim=1)  # NaN for invalid values under a trace


@programs.jit
def _assemble(
    problem: Problem, pulls: _Pulls, through_pulls: Values, wanted: tuple[tuple[str, str], ...]
) -> dict[str, Samples]:
    """Add the slope through the gaps, and make NaN of all that cannot be trusted."""
    batch = pulls.regret.shape[:-1]
    of_arms = within("arms", (path for path, estimator in wanted if estimator != NONE))

    def cell(policy: Policy, arms: Arms, pulls: _Pulls) -> Any:
        def regret(values: Values, counts: Array) -> Array:
            return with_values(arms, values).regret(counts)

        values = {path: by_path(arms)[path] for path in of_arms}
        slopes = jax.vmap(jax.grad(regret), (None, 0))(values, pulls.counts)
        seen = prefixed("policy", scored.sightings(policy, arms.n_arms, pulls.counts.sum()))
        return prefixed("arms", slopes), seen | prefixed(
            "arms", arms.sightings(pulls.counts.sum(0))
        )

    through_gaps, sightings = map_cells(cell, *problem, pulls)

    def samples(path: str, estimator: str) -> Samples:
        own = own_shape(problem, path)
        seen = sightings.get(path, jnp.inf) if estimator == SCORE else jnp.inf
        seen = jnp.broadcast_to(seen, batch + own)
        if estimator == NONE:  # one NaN stands for all, since a pool of data can be large
            nothing = jnp.full(batch + (1,) * (len(own) + 1), jnp.nan)
            return Samples(NONE, [nothing], nothing.squeeze(len(batch)))
        terms = [part[path] for part in (through_pulls, through_gaps) if path in part]
        terms = [term.reshape(term.shape[: len(batch) + 1] + own) for term in terms]
        terms = [jnp.sum(jnp.stack(terms), axis=0)] if estimator == SCORE else terms
        broken = jnp.isnan(pulls.regret).any(axis=-1).reshape(batch + (1,) * len(own))
        unknown = jnp.expand_dims(broken | (seen == 0), len(batch))
        return Samples(estimator, [jnp.where(unknown, jnp.nan, term) for term in terms], seen)

    return {path: samples(path, estimator) for path, estimator in wanted}


def caveats(samples: Samples, batch_ndim: int) -> dict[str, np.ndarray]:
    """Where each caveat applies to concrete samples: [*batch, *leaf]."""
    seen, first = np.asarray(samples.sightings), np.asarray(samples.terms[0])
    missing = ~np.isfinite(first).all(axis=batch_ndim)
    if samples.estimator == NONE:
        return {OBSERVED: missing}
    unmoved = np.full(seen.shape, not first.any())
    if samples.estimator != SCORE:
        kinked = np.broadcast_to(samples.kinked, seen.shape)
        return {NO_ROOM: missing, KINKED: kinked, UNMOVED: unmoved}
    return {AT_EDGE: seen == 0, OVERFLOW: missing, RARE: seen < FEW_SIGHTINGS, UNMOVED: unmoved}
