"""`sensitivity`."""

import collections
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arms.base import Arms
from ..engine.execution.progress import Progress, reporting
from ..engine.loop.feedback import Feedback
from ..numerics.estimates import Estimate
from ..parameters import as_given, batch_shape, by_path, is_traced, with_values
from ..policies.base import Policy
from . import estimators
from .coordinates import Problem
from .smoothing import WIDTH, as_width

_PRINTED_ROWS = 40
MEANINGS = {
    estimators.SCORE: "unbiased for the gradient of expected regret",
    estimators.SMOOTHED: "the gradient with the pulls smoothed over the parameter, at width {:g}",
    estimators.DIFFERENCE: "unbiased for the central difference by 1, one-sided at an end",
    estimators.PAIRED: "unbiased for the slope of expected regret across a step of {:g} each way",
    estimators.NONE: "no estimator applies",
}


class Row(NamedTuple):
    """One number's gradient. `note` is the reason for a NaN, or a doubt."""

    parameter: str
    value: float
    gradient: float
    stderr: float
    estimator: str
    note: str


class Sensitivity(eqx.Module):
    """The mean regret over the batch and its gradients. It prints as a table.

    `policy`, `arms`, `policy_stderr` and `arms_stderr` are pytrees like the inputs.
    """

    regret: Array
    stderr: Array
    policy: Any
    arms: Any
    policy_stderr: Any
    arms_stderr: Any
    smoothing: float = eqx.field(static=True)
    _problem: Problem
    _caveats: dict[str, dict[str, Any]]  # by path, a mask like the leaf
    _asked: str = eqx.field(static=True, default=estimators.AUTO)

    @property
    def estimators(self) -> dict[str, str]:
        """The estimator for each parameter, such as {"policy.alpha": "smoothed"}."""
        return estimators.plan(*self._problem, self._asked)

    def rows(self) -> Iterator[Row]:
        """A row for each number among the parameters, and one for all the arms' observed data."""
        slopes, errors = (
            Problem(self.policy, self.arms),
            Problem(self.policy_stderr, self.arms_stderr),
        )
        columns, planned = list(map(by_path, (self._problem, slopes, errors))), self.estimators
        for name, estimator in planned.items():
            if estimator == estimators.NONE:
                continue
            numbers = [as_given(column[name]) for column in columns]
            caveats = [(note, np.asarray(where)) for note, where in self._caveats[name].items()]
            for index in np.ndindex(numbers[0].shape):
                note = next((note for note, where in caveats if where[index]), "")
                label = name + (str(list(index)) if index else "")
                # Through text, so that a float32 0.6 is not shown as 0.6000000238.
                value, gradient, stderr = (float(str(array[index])) for array in numbers)
                yield Row(label, value, gradient, stderr, estimator, note)
        if estimators.NONE in planned.values():
            yield Row("arms", math.nan, math.nan, math.nan, estimators.NONE, estimators.OBSERVED)

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.regret, jax.Array) or self.regret.ndim:
            return f"Sensitivity(regret={self.regret!r}, ...)"
        return table(float(self.regret), float(self.stderr), list(self.rows()), self.smoothing)


def table(regret: float, stderr: float, rows: Sequence[Row], smoothing: float) -> str:
    """The first rows as text, with a line on each estimator and each note."""
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    cells = [("parameter", "value", "gradient", "stderr", "estimator")]
    for row in rows[:_PRINTED_ROWS]:
        mark = f" ({notes.index(row.note) + 1})" if row.note else ""
        numbers = f"{row.value:.4g}", f"{row.gradient:.4g}", f"{row.stderr:.2g}"
        cells.append((row.parameter, *numbers, row.estimator + mark))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [f"regret {regret:.5g} ± {stderr:.2g}", ""]
    for name, *figures, estimator in cells:
        lines.append(
            "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), estimator])
        )
    if len(rows) > _PRINTED_ROWS:
        lines.append(f"... and {len(rows) - _PRINTED_ROWS:,} more rows")
    used = dict.fromkeys(row.estimator for row in rows)
    lines += ["", *(f"{name}: {MEANINGS[name].format(smoothing)}" for name in used)]
    return "\n".join(lines + [f"({i}) {note}" for i, note in enumerate(notes, 1)])


def sensitivity(
    policy: Policy,
    arms: Arms,
    *,
    horizon: int | float,
    runs: int | float = 1000,
    key: Any = 0,
    smoothing: float = WIDTH,
    progress: bool | Progress | None = False,
    engine: str = "auto",
    feedback: Feedback | None = None,
    estimator: str = "auto",
) -> Sensitivity:
    """The gradients of regret, averaged over the batch, by every parameter, with standard errors.

    They are those of `expected_regret(...).mean()`, which has the same arguments. Print the result
    for a table that names each estimator and gives the reason for any NaN. `progress`,
    `engine` and `feedback` are as in `simulate`.

    Examples:
        >>> arms = jb.Bernoulli([0.9, 0.6])
        >>> found = jb.sensitivity(jb.RoundRobin(), arms, horizon=100, runs=8, estimator="paired")
        >>> [(row.parameter, round(row.gradient)) for row in found.rows()]
        [('arms.p[0]', 50), ('arms.p[1]', -50)]
    """
    job, width = (
        estimators.checked_job(policy, arms, horizon, runs, key, engine=engine, feedback=feedback),
        as_width(smoothing),
    )
    problem, planned = Problem(policy, arms), estimators.plan(policy, arms, estimator)
    with reporting(progress, estimators.rounds_to_sample(job, estimator)) as report:
        result, samples = estimators.sample(job, list(planned), width, report, estimator)
    regret, slopes, errors = _summarise(problem, result.regret, samples)
    caveats: dict[str, dict[str, Any]] = {path: collections.OrderedDict() for path in planned}
    concrete = () if is_traced(samples) else planned
    for path in (path for path in concrete if planned[path] != estimators.NONE):
        for note, where in estimators.caveats(samples[path], len(job.shape)).items():
            caveats[path][note] = _sum_into(where, by_path(problem)[path].shape) > 0
        doubts = (estimators.AT_EDGE, estimators.OVERFLOW, estimators.RARE, estimators.KINKED)
        if notes := [note for note in doubts if np.any(caveats[path].get(note))]:
            warnings.warn(f"the gradient by {path}: {notes[0]}", stacklevel=2)
    return Sensitivity(*regret, *slopes, *errors, width, problem, caveats, estimator)  # type: ignore[call-arg]


@eqx.filter_jit
def _summarise(problem: Problem, regret: Array, samples: dict[str, estimators.Samples]) -> Any:
    leaves, instances, axis = by_path(problem), batch_shape(problem.arms), regret.ndim - 2
    found: dict[str, Any] = dict.fromkeys(leaves, (None, None))
    for path, (estimator, terms, *_) in samples.items():
        if estimator == estimators.NONE:
            found[path] = (jnp.full_like(leaves[path], jnp.nan),) * 2
        else:
            found[path] = batch_mean(terms, leaves[path].shape, instances, axis)
    trees = (with_values(problem, {path: pair[n] for path, pair in found.items()}) for n in (0, 1))
    return batch_mean([regret[..., -1]], (), instances, axis), *trees


def batch_mean(
    terms: Sequence[Any], shape: tuple[int, ...], instances: tuple[int, ...], axis: int
) -> Estimate:
    """Each entry's share in the mean over the batch.

    `terms` are [*batch, samples, ...], with the samples on `axis`, and the entries have `shape`.
    Instances are independent. Cells that differ only in the policy share rewards, so they are added
    run by run first.
    """

    def share(term: Any) -> Estimate:
        own = (1,) * (term.ndim - 1 - len(shape)) + shape
        arms = (1,) * (axis - len(instances)) + instances
        together = term.sum(tuple(k for k in range(axis) if own[k] == arms[k] == 1), keepdims=True)
        axes = tuple(k for k, size in enumerate(own) if size == 1)
        found = Estimate.over_runs(together, axis).summed(axes, 1 / math.prod(term.shape[:axis]))
        return Estimate(*(part.reshape(shape) for part in found))

    return Estimate.total(list(map(share, terms)))


def _sum_into(values: Any, shape: tuple[int, ...]) -> Any:
    """Undo broadcasting from `shape`."""
    padded = (1,) * (values.ndim - len(shape)) + shape
    return values.sum(tuple(k for k, size in enumerate(padded) if size == 1)).reshape(shape)
