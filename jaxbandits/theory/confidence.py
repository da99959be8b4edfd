"""Confidence intervals for a mean that hold at all times at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..arms.base import Arms
from ..arms.precision import as_float64
from ..arms.quadrature import Atoms
from ..models.base import Model, Solution, require_model
from ..models.one_parameter import noise_requirements
from ..numerics import programs
from ..parameters import Constraint, Domain, as_floats, is_traced, is_valid
from .divergences import Query, checked_query, in_tiles, reported

_NAME = "confidence_sequence"
_CHANCES = Domain(0, 1, open=True)


class ConfidenceSequence(NamedTuple):
    """The interval after the first `n` samples."""

    n: np.ndarray
    lower: Float[Array, "*batch C"]
    upper: Float[Array, "*batch C"]


def confidence_sequence(
    samples: Any, model: Model, delta: Any = 0.05, *, at: Any = None
) -> ConfidenceSequence:
    """Intervals that all hold the mean, with probability at least 1 - `delta`.

    So one may look after every sample, and stop on seeing what one likes. Each end inverts
    n KL_inf ≤ log(2 / delta) + d log(1 + n) + 1 on the first n samples, with no binning. Here d is
    1 for `Bounded` and `Bernoulli`, and 2 for the other models.

    Args:
        samples: Independent draws in the order observed, [*batch, n], from a law in `model`.
        model: The class of laws.
        delta: The chance that any interval misses. It broadcasts with the batch.
        at: The numbers of samples at which to give an interval. By default, every one up to 100
            samples, and beyond that about 100, evenly spaced in log n and ending with the last.
    """
    require_model(model, _NAME)
    if isinstance(samples, Arms):
        raise TypeError(f"{_NAME}: samples must be observed rewards, not an arm family")
    delta = as_floats(delta, f"{_NAME}: delta")
    message = f"{_NAME}: delta must be {_CHANCES}, not {{}}"
    Constraint(_CHANCES.contains(delta), message, (delta,)).enforce()
    query = checked_query(_NAME, samples, delta, model, None)
    for need in noise_requirements(model, query.values):
        need.enforce()
    counts = _counts(at, query.values.shape[-1])
    inputs = query, model, jnp.asarray(counts, jnp.int32)
    is_blurred = not is_traced((query, model)) and query.is_blurred(_NAME)
    lower, upper = as_float64(_intervals, *inputs) if is_blurred else _intervals(*inputs)
    return ConfidenceSequence(counts, reported(lower, _NAME), reported(upper, _NAME))


def _counts(at: Any, size: int) -> np.ndarray:
    if at is None:
        spaced = np.arange(1, size + 1) if size <= 100 else np.geomspace(1, size, 120)
        return np.unique(np.rint(spaced).astype(np.int64))
    if is_traced(at):
        raise TypeError(f"{_NAME}: at must not be traced; use a list or NumPy")
    counts = np.ravel(at)
    if counts.dtype.kind not in "iuf" or counts.size == 0:
        raise TypeError(f"{_NAME}: at must list numbers of samples, not {at!r:.80}")
    message = f"{_NAME}: at must list whole numbers from 1 to {size}, not {{}}"
    Constraint(Domain(1, size, whole=True).contains(counts), message, (counts,)).enforce()
    return counts.astype(np.int64)


@programs.jit
def _intervals(query: Query, model: Model, counts: Array) -> tuple[Solution, Solution]:
    def sequence(query: Query, model: Model) -> tuple[Solution, Solution]:
        needs = *query.conditions(_NAME, model), *noise_requirements(model, query.values)
        valid = is_valid(model, needs) & _CHANCES.contains(query.argument)

        def interval(count: Array) -> tuple[Solution, ...]:
            seen, n = jnp.arange(len(query.values), dtype=jnp.int32) < count, count.astype(float)
            law = Atoms(jnp.where(seen, query.values, query.values[0]), jnp.where(seen, 1 / n, 0))
            level = model.anytime_threshold(jnp.log(2 / query.argument), n) / n
            ends = model.lower_of(law, level), model.upper_of(law, level)
            return tuple(Solution(end.value, end.converged & valid) for end in ends)

        return jax.lax.map(interval, counts)

    return in_tiles(sequence, query, model)
