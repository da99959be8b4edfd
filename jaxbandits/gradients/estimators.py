"""Which estimator each parameter gets, and its samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
from ..arms.empirical import Empirical
from ..engine.job import Job
from ..engine.simulation import simulate
from ..numerics.streams import as_key
from ..parameters import Parametrised, leaf_batch, map_cells, parameter
from ..policies.base import Policy
from ..policies.greedy import Dithering
from .choices import scored_part
from .coordinates import numbered, specs_of, with_leaves
from .rewards import expected_sightings, families, regret_of, scored_leaves
from .scores import baseline_stops, score_sums
from .smoothing import paired_slopes

SCORE, SMOOTHED, DIFFERENCE, NONE = "score", "smoothed", "difference", "none"
FEW_SIGHTINGS = 10

OBSERVED = "resampled data has no parameter; fit a family such as Bernoulli or Gaussian to it"
AT_EDGE = "at the edge of its range, where a change brings in outcomes that are never seen"
RARE = (
    f"an outcome is expected fewer than {FEW_SIGHTINGS} times over all runs, so neither the "
    "gradient nor its standard error is reliable; add runs"
)
NO_ROOM = "no room to smooth: it is at the edge of its range, or moving it breaks a constraint"
OVERFLOW = "the score overflowed; enable float64"
UNMOVED = "no run showed any effect of it; add runs or, where it is smoothed, widen the smoothing"


class Samples(NamedTuple):
    """What the runs say of the slope by one leaf."""

    estimator: str
    terms: list[Array]  # independent, each [*batch, samples, *leaf]; their means add up
    sightings: Array  # [*batch, *leaf]; see `expected_sightings`


def plan(policy: Policy, arms: Arms) -> list[str | None]:
    """The estimator for each leaf of (policy, arms), or None where it is not a float array."""
    inputs, offset = (policy, arms), len(jax.tree.leaves(policy))
    positions = numbered(inputs)
    scored = set(jax.tree.leaves(scored_part(positions[0].learner)))
    scored |= {offset + i for i in scored_leaves(arms)}
    data = jax.tree.leaves([part for part in families(positions[1]) if isinstance(part, Empirical)])

    def estimator(i: int, leaf: Any, spec: Any) -> str | None:
        if not eqx.is_inexact_array(leaf):
            return None
        if i in data or (i >= offset and spec.ndim is None):
            return NONE
        return DIFFERENCE if spec.domain.whole else SCORE if i in scored else SMOOTHED

    leaves = zip(jax.tree.leaves(inputs), specs_of(inputs), strict=True)
    return [estimator(i, leaf, spec) for i, (leaf, spec) in enumerate(leaves)]


def checked_job(policy: Policy, arms: Arms, horizon: Any, runs: Any, key: Any) -> Job:
    """A job that saves what the baseline needs."""
    rounds = Job.checked(policy, arms, horizon=horizon, save_at=[1]).horizon
    stops = baseline_stops(rounds)
    return Job.checked(policy, arms, horizon=rounds, runs=runs, key=key, save_at=stops)


def play(job: Job) -> Any:
    settings: Any = {"horizon": job.horizon, "runs": job.runs, "save_at": job.save_at}
    return simulate(job.policy, job.arms, key=as_key(job.key), **settings)


def sample(job: Job, leaves: Sequence[int], width: float) -> tuple[Any, dict[int, Samples]]:
    """The result of the job's runs, and the samples for these leaves."""
    result, estimators = play(job), plan(job.policy, job.arms)
    scored = tuple(i for i in leaves if estimators[i] == SCORE)
    paired = [i for i in leaves if estimators[i] in (SMOOTHED, DIFFERENCE)]
    through_pulls = score_sums(job, scored, result.regret) if scored else {}
    pairs = max(min(job.runs, 2), job.runs // 2)
    through_pulls |= {i: paired_slopes(job, i, pairs, width) for i in paired}
    pulls = _Pulls(result.pulls.astype(jnp.result_type(float)), result.regret[..., -1])
    wanted = tuple((i, estimators[i] or NONE) for i in leaves)
    return result, _assemble(job.policy, job.arms, pulls, through_pulls, wanted)


class _Pulls(eqx.Module):
    counts: Array = parameter(ndim=2)
    regret: Array = parameter(ndim=1)  # NaN for invalid values under a trace


@eqx.filter_jit
def _assemble(
    policy: Policy,
    arms: Arms,
    pulls: _Pulls,
    through_pulls: dict[int, Array],
    wanted: tuple[tuple[int, str], ...],
) -> dict[int, Samples]:
    """Add the slope through the gaps, and make NaN of all that cannot be trusted."""
    inputs, offset = (policy, arms), len(jax.tree.leaves(policy))
    leaves, specs, batch = jax.tree.leaves(inputs), specs_of(inputs), pulls.regret.shape[:-1]
    of_arms = [i for i, estimator in wanted if i >= offset and estimator != NONE]

    def cell(policy: Policy, arms: Arms, pulls: _Pulls) -> Any:
        def regret(values: dict[int, Array], counts: Array) -> Array:
            return regret_of(with_leaves((policy, arms), values)[1], counts)

        values = {i: jax.tree.leaves(arms)[i - offset] for i in of_arms}
        slopes = jax.vmap(jax.grad(regret), (None, 0))(values, pulls.counts)
        seen = expected_sightings(arms, pulls.counts.sum(axis=0))
        seen = {offset + i: count for i, count in seen.items()}
        return slopes, seen | _choice_sightings(policy, pulls.counts.sum())

    through_gaps, sightings = map_cells(cell, policy, arms, pulls)

    def samples(i: int, estimator: str) -> Samples:
        own = leaves[i].shape[len(leaf_batch(leaves[i], specs[i])) :]
        seen = sightings[i] if estimator == SCORE and i in sightings else jnp.inf
        seen = jnp.broadcast_to(seen, batch + own)
        if estimator == NONE:  # one NaN stands for all, since a pool of data can be large
            nothing = jnp.full(batch + (1,) * (len(own) + 1), jnp.nan)
            return Samples(NONE, [nothing], nothing.squeeze(len(batch)))
        terms = [part[i] for part in (through_pulls, through_gaps) if i in part]
        terms = [term.reshape(term.shape[: len(batch) + 1] + own) for term in terms]
        terms = [jnp.sum(jnp.stack(terms), axis=0)] if estimator == SCORE else terms
        broken = jnp.isnan(pulls.regret).any(axis=-1).reshape(batch + (1,) * len(own))
        unknown = jnp.expand_dims(broken | (seen == 0), len(batch))
        return Samples(estimator, [jnp.where(unknown, jnp.nan, term) for term in terms], seen)

    return {i: samples(i, estimator) for i, estimator in wanted}


def _choice_sightings(policy: Parametrised, rounds: Array) -> dict[int, Array]:
    """`expected_sightings` for a policy, which at the low end of a range may stop drawing."""
    dithers, sightings = isinstance(policy.learner, Dithering), {}  # type: ignore[attr-defined]
    for i, (leaf, spec) in enumerate(zip(jax.tree.leaves(policy), specs_of(policy), strict=True)):
        if eqx.is_inexact_array(leaf) and spec.domain.low == 0:
            sightings[i] = leaf * rounds if dithers else jnp.where(leaf > 0, jnp.inf, 0)
    return sightings


def caveats(samples: Samples, batch_ndim: int) -> dict[str, np.ndarray]:
    """Where each caveat applies to concrete samples: [*batch, *leaf]."""
    seen, first = np.asarray(samples.sightings), np.asarray(samples.terms[0])
    missing = ~np.isfinite(first).all(axis=batch_ndim)
    if samples.estimator == NONE:
        return {OBSERVED: missing}
    unmoved = np.full(seen.shape, not first.any())
    if samples.estimator != SCORE:
        return {NO_ROOM: missing, UNMOVED: unmoved}
    return {AT_EDGE: seen == 0, OVERFLOW: missing, RARE: seen < FEW_SIGHTINGS, UNMOVED: unmoved}
