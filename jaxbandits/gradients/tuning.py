"""`tune`."""

import dataclasses
import math
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from ..arms.base import Arms, require_arms
from ..engine.execution.job import Job
from ..engine.execution.progress import Progress, reporting
from ..engine.loop.feedback import Feedback
from ..numerics import programs
from ..numerics.estimates import Estimate
from ..numerics.streams import Words, threefry
from ..parameters import (
    Domain,
    as_count,
    batch_shape,
    by_path,
    in_trace,
    is_valid,
    specs_by_path,
    with_values,
)
from ..policies.base import Policy
from . import estimators
from .coordinates import Values, moved, own_unit, pace
from .sensitivities import batch_mean
from .smoothing import WIDTH, as_width

MAX_STEPS = 10**6
_LANES = 1024  # runs in a step, over all instances
_FINAL_LANES = 16 * _LANES
_REACH = 12.0  # in a bounded parameter's coordinate, so that it never rounds to an end


class History(NamedTuple):
    """The policy at each step, before its update, and its regret in that step's runs."""

    regret: Array  # [steps]
    parameters: dict[str, Array]  # by name, each [steps, *shape]


class Tuned(eqx.Module):
    """The tuned policy, and its mean regret in runs that the descent never saw."""

    policy: Policy
    regret: Array
    stderr: Array
    initial_regret: Array  # of the policy as it was given, in those same runs
    initial_stderr: Array
    history: History

    def __repr__(self) -> str:
        show = "{:.5g} ± {:.2g}".format
        return (
            f"{self.policy!r}: regret {show(self.regret, self.stderr)}, "
            f"from {show(self.initial_regret, self.initial_stderr)}"
        )


def tune(
    policy: Policy,
    arms: Arms | Sequence[Arms],
    *,
    horizon: int | float,
    key: Any = 0,
    parameters: str | Sequence[str] | None = None,
    steps: int | float = 100,
    runs: int | float | None = None,
    final_runs: int | float | None = None,
    optimizer: optax.GradientTransformation | None = None,
    smoothing: float = WIDTH,
    progress: bool | Progress | None = None,
    engine: str = "auto",
    feedback: Feedback | None = None,
) -> Tuned:
    """Descend the regret, averaged over a batch of instances, by `expected_regret`'s gradients.

    The descent is on the log of a positive parameter and the logit of a probability, and a step
    that would break any other constraint is not taken. It finds a local minimum.

    Args:
        policy: The starting point.
        arms: The instances, or a list of batches of them, which may differ in their number of arms.
        horizon: The rounds in each run.
        key: An integer or a JAX key.
        parameters: Names such as "alpha", "prior", "prior[0]" or "model.std". The default is every
            parameter but the assumptions: a model's, `low`, `high` and `bound`.
        steps: The number of updates, each from new runs.
        runs: The runs for each instance in a step. The default gives about 1,000 in all.
        final_runs: The same for the final figure. The default gives about 16,000 in all.
        optimizer: Any optax optimiser. The default is Adam, from rate 0.15 down a cosine.
        smoothing: See `expected_regret`.
        progress: Whether to draw a bar, by default only on a terminal or in a notebook. A function
            is called with 1 after each step.
        engine: See `simulate`.
        feedback: The batches and delays to tune for; see `Feedback`.
    """
    groups: list[Any] = list(arms) if isinstance(arms, list | tuple) and arms else [arms]
    if in_trace((policy, groups, key)):
        raise TypeError("tune runs a loop in Python; inside jit or vmap, use expected_regret")
    for group in groups:
        require_arms(group)
    steps, width = as_count(steps, "steps"), as_width(smoothing)
    if steps > MAX_STEPS:
        raise ValueError(f"steps must be at most {MAX_STEPS:,}, not {steps:,}")
    sizes = [math.prod(batch_shape(group)) for group in groups]
    runs = max(2, math.ceil(_LANES / sum(sizes))) if runs is None else runs
    final_runs = max(4, math.ceil(_FINAL_LANES / sum(sizes))) if final_runs is None else final_runs
    options: Any = {"engine": engine, "feedback": feedback}
    jobs = [
        estimators.checked_job(policy, group, horizon, runs, key, **options) for group in groups
    ]
    final_runs = as_count(final_runs, "final_runs")
    finals = [
        estimators.checked_job(policy, group, horizon, final_runs, key, **options)
        for group in groups
    ]
    shares = [size / sum(sizes) for size in sizes]

    chosen = chosen_paths(policy, parameters)
    if optimizer is None:
        optimizer = optax.adam(optax.cosine_decay_schedule(0.15, steps), b1=0.7, b2=0.9)
    position = {name: jnp.zeros_like(by_path(policy)[name]) for name in chosen}
    state, current, path = optimizer.init(position), policy, []
    unmoved, wanted = set(chosen), [f"policy.{name}" for name in chosen]
    with reporting(progress, steps, " steps") as report:
        for step in range(steps):
            with warnings.catch_warnings(action="ignore"):  # the final runs give them once
                drawn = [estimators.sample(job, wanted, width) for job in _at(jobs, current, step)]
            results, samples = zip(*drawn, strict=True)
            regrets = [result.regret for result in results]
            regret, slopes = _slopes(policy, position, regrets, samples, shares)
            _require_finite(slopes, current, samples[0])
            path.append(jax.device_get((regret, [by_path(current)[name] for name in chosen])))
            unmoved -= {name for name in chosen if np.any(slopes[name])}
            updates, state = optimizer.update(slopes, state, position)
            position, current = _advance(policy, groups, position, updates)
            report(1)

    for name in sorted(unmoved):
        warnings.warn(f"{name} was not tuned: {estimators.UNMOVED}", stacklevel=2)
    regrets, values = jax.tree.map(lambda *x: jnp.asarray(np.stack(x)), *path)
    after, before = (_judge(_at(finals, each, steps), shares) for each in (current, policy))
    return Tuned(current, *after, *before, History(regrets, dict(zip(chosen, values, strict=True))))


def chosen_paths(policy: Policy, parameters: str | Sequence[str] | None) -> list[str]:
    """The parameters to tune."""
    leaves, specs, owner = by_path(policy), specs_by_path(policy), type(policy).__name__
    names = [name for name, leaf in leaves.items() if eqx.is_inexact_array(leaf)]
    has = f"it has {', '.join(names)}" if names else "it has no numeric parameter set"
    if parameters is None:
        chosen = {name for name in names if not specs[name].assumption}
    else:
        chosen = set()
        for wanted in [parameters] if isinstance(parameters, str) else parameters:
            ending = re.compile(rf"(^|\.){re.escape(wanted)}($|[.\[])")
            if not (found := {name for name in names if ending.search(name)}):
                raise ValueError(f"{owner} has no parameter {wanted!r} to tune; {has}")
            chosen |= found
    if not chosen:
        hint = ", and assumptions are tuned only when named" if names and parameters is None else ""
        raise ValueError(f"{policy!r} has nothing to tune: {has}{hint}")
    for name in chosen:
        if not pace(leaves[name], _range(specs[name].domain), own_unit(leaves[name])).all():
            raise ValueError(
                f"{policy!r}: {name} is at the edge of its range, where it has no gradient; "
                "start it inside, or name the other parameters"
            )
    return [name for name in names if name in chosen]


def _range(domain: Domain) -> Domain:
    """A whole number is rounded from a real one."""
    return Domain(domain.low - 0.49, domain.high + 0.49) if domain.whole else domain


def _values(start: Policy, position: Values) -> Values:
    leaves, specs = by_path(start), specs_by_path(start)
    return {
        name: moved(leaves[name], step, _range(specs[name].domain), own_unit(leaves[name]))
        for name, step in position.items()
    }


def _at(jobs: list[Job], policy: Policy, step: int) -> list[Job]:
    """The jobs for this policy, each with a key that no other step or group has."""
    keys = (_split(job.key, np.uint32(step), np.uint32(i)) for i, job in enumerate(jobs))
    return [dataclasses.replace(job, policy=policy, key=next(keys)) for job in jobs]


@jax.jit
def _split(key: Words, step: Array, group: Array) -> Words:
    return threefry(key, (step, group))


@eqx.filter_jit
def _slopes(
    start: Policy, position: Values, regrets: list[Array], samples: Any, shares: list[float]
) -> tuple[Array, Values]:
    """The mean regret, and its gradient by the position."""
    regret, by_value = jnp.zeros(()), jax.tree.map(jnp.zeros_like, position)
    for each, drawn, share in zip(regrets, samples, shares, strict=True):
        regret += share * each[..., -1].mean()
        for name, step in position.items():
            by_value[name] += (
                share * batch_mean(drawn[f"policy.{name}"].terms, step.shape, (), each.ndim - 2)[0]
            )
    return regret, jax.vjp(lambda position: _values(start, position), position)[1](by_value)[0]


def _require_finite(slopes: Values, policy: Policy, samples: dict[str, estimators.Samples]) -> None:
    for name, slope in slopes.items():
        if not np.isfinite(slope).all():
            scored = samples[f"policy.{name}"].estimator == estimators.SCORE
            raise ValueError(
                f"cannot tune {name} at {policy!r}: "
                f"{estimators.OVERFLOW if scored else estimators.NO_ROOM}"
            )


@programs.jit
def _advance(
    start: Policy, groups: list[Arms], position: Values, updates: Values
) -> tuple[Values, Policy]:
    specs = specs_by_path(start)

    def policy_at(position: Values) -> Policy:
        values = _values(start, position).items()
        return with_values(
            start, {name: x.round() if specs[name].domain.whole else x for name, x in values}
        )

    def bounded(name: str, step: Array) -> Array:
        return step if specs[name].domain == Domain() else step.clip(-_REACH, _REACH)

    proposed = {name: bounded(name, step + updates[name]) for name, step in position.items()}
    policy, valid = policy_at(proposed), jnp.array(True)
    for arms in groups:
        valid &= is_valid(policy, policy.assumptions.requirements(arms.hull))
    for name, value in _values(start, proposed).items():
        valid &= jnp.all(pace(value, _range(specs[name].domain), own_unit(value)) != 0)
    position = jax.tree.map(lambda new, old: jnp.where(valid, new, old), proposed, position)
    return position, policy_at(position)


def _judge(jobs: list[Job], shares: list[float]) -> tuple[Array, Array]:
    """The mean regret over all instances, and its standard error."""
    parts = []
    for job in jobs:
        regret = estimators.play(dataclasses.replace(job, save_at=job.save_at[-1:])).regret
        parts.append(batch_mean([regret[..., -1]], (), batch_shape(job.arms), len(job.shape)))
    return jax.tree.map(lambda x: jnp.asarray(x, float), Estimate.total(parts, shares))
