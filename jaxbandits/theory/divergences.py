"""Divergences between reward laws and models, and the lower bound that they give."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..arms.base import Arms, Support, require_arms
from ..arms.gaps import exact_means
from ..arms.moments import over_laws
from ..arms.precision import as_float64, in_float64, precise
from ..arms.quadrature import UNRESOLVED, Atoms
from ..models.base import Model, Solution, require_model
from ..models.nonparametric import MomentBound, Nonparametric
from ..models.one_parameter import noise_requirements
from ..numerics import programs
from ..numerics.backend import on_cpu
from ..numerics.derivatives import first_order_only
from ..numerics.duals import FIRST_ORDER_ONLY
from ..parameters import (
    Constraint,
    as_floats,
    as_given,
    batch_shape,
    is_traced,
    is_valid,
    parameter,
    split_cells,
)

_SHORTEST = 64
_FAINTEST = 1e-12  # of the divergences for which float32's duals are trusted; they end near 1e-15
_MOST_PADDING = 2**20  # entries; solving for more would take longer than compiling


@precise
def klinf(samples: Any, target: Any, model: Model, weights: Any = None) -> Float[Array, "*batch"]:
    """The least KL(samples, κ) over the laws κ in `model` whose mean is at least `target`.

    Where a solve fails the value is NaN, with a warning outside `jit`, `vmap` and `grad`.

    Args:
        samples: Rewards, [*batch, n]. An arm family stands for its exact laws, [*batch, K].
        target: The mean to reach. It broadcasts with the batch, as the model's parameters do.
        model: The class of laws.
        weights: Non-negative weights that broadcast with the samples. They need not sum to 1.

    Examples:
        >>> print(f"{jb.klinf([0.0, 1.0], 0.9, jb.models.Bounded()):.3f}")  # kl(0.5, 0.9)
        0.511
    """
    return reported(_solve("klinf", samples, target, model, weights), "klinf")


@precise
def klinf_upper(
    samples: Any, level: Any, model: Model, weights: Any = None
) -> Float[Array, "*batch"]:
    """The largest target whose `klinf` is at most `level`: KL-UCB's index.

    If the samples break a moment bound so far that no law in the model is within `level` of them,
    it is the model's largest mean. The other arguments are those of `klinf`.
    """
    return reported(_solve("klinf_upper", samples, level, model, weights), "klinf_upper")


def klinf_solution(samples: Any, target: Any, model: Model, weights: Any = None) -> Solution:
    """`klinf` as `.value`, with `.multipliers`, the optimal `.law` and `.converged`."""
    return _solve("klinf", samples, target, model, weights, whole=True)


def klinf_upper_solution(samples: Any, level: Any, model: Model, weights: Any = None) -> Solution:
    """`klinf_upper` as `.value`, with `.multipliers`, the optimal `.law` and `.converged`."""
    return _solve("klinf_upper", samples, level, model, weights, whole=True)


@precise
def lower_bound(arms: Arms, model: Model) -> Float[Array, "*batch"]:
    """The constant before log T in the regret lower bound: Σ gap / KL_inf(arm, best mean).

    No policy that is consistent on the whole model does better as T grows (Lai and Robbins, 1985;
    Burnetas and Katehakis, 1996). At a finite horizon good policies often lie below it.

    Examples:
        >>> constant = jb.lower_bound(jb.Bernoulli([0.9, 0.6]), jb.models.Bernoulli())
        >>> print(f"{constant:.3f}")  # 0.3 / kl(0.6, 0.9)
        0.964
    """
    return reported(of_instances("lower_bound", _lower_bound, arms, model), "lower_bound")


def of_instances(
    name: str, solve: Callable[[Arms, Model], Solution], arms: Arms, model: Model
) -> Solution:
    """`solve(arms, model)`, with the checks that concrete inputs allow."""
    require_arms(arms)
    require_model(model, name)
    if not is_traced((arms, model)):
        for need in (*model.assumptions.requirements(arms.hull), *noise_requirements(model, arms)):
            need.enforce()
        model.assumptions.check(arms)
    found = over_laws(solve, arms, model)
    if is_traced(found):
        for need in noise_requirements(model, arms):
            found = found._replace(value=found.value * jnp.where(need.holds, 1, jnp.nan))
        return found
    if np.isnan(value := np.asarray(found.value)).any():
        checked_query(name, arms, 0, _for_each_arm(model), None)  # it raises the cause
    if isinstance(model, Nonparametric) and value.dtype == np.float32:
        gaps = np.asarray(arms.gaps)
        is_untied = np.count_nonzero(gaps == 0, axis=-1) == 1
        if np.any((value * _FAINTEST > np.minimum(gaps.max(axis=-1), 1)) & is_untied):
            return in_float64(over_laws, solve, arms, model)
    return found


def _lower_bound(arms: Arms, model: Model) -> Solution:
    best, model = arms.means.max(axis=-1, keepdims=True), _for_each_arm(model)
    found = _solve_all("klinf", _of_arms(arms, best, model), model, False)
    gaps = jnp.broadcast_to(arms.gaps, found.value.shape)
    worse = gaps > 0
    terms = jnp.where(jnp.isnan(found.value), jnp.nan, gaps / jnp.where(worse, found.value, 1))
    value = jnp.where(is_valid(arms), terms.sum(axis=-1), jnp.nan)
    return Solution(value, (found.converged | ~worse).all(axis=-1))


def reported(found: Solution, name: str) -> Array:
    """The value, which is NaN where a solve failed. A concrete call warns of the reason."""
    if not is_traced(found):
        if not (failures := np.count_nonzero(~np.asarray(found.converged))):
            return found.value
        message = f"{name}: {failures:,} solves did not converge; give the model more steps"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return found.value * jnp.where(found.converged, 1, jnp.nan)


class Query(eqx.Module):
    """Weighted samples, the interval that holds them, and a target or a level."""

    values: Array = parameter(ndim=1)
    weights: Array = parameter(ndim=1)
    argument: Array = parameter()
    support: Support | None = parameter(default=None)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of concrete samples, from all their digits."""
        values, weights = np.broadcast_arrays(as_given(self.values), as_given(self.weights))
        mean = np.average(values, -1, weights := weights.astype(float))
        return mean, np.sqrt(np.average((values - mean[..., None]) ** 2, -1, weights))

    def is_blurred(self, name: str) -> bool:
        """Whether it is in float32, which would blur the mean's error or its way to a target."""
        if self.values.dtype != np.float32:
            return False
        mean, spread = self.moments()
        scales = [spread / math.sqrt(self.values.shape[-1])]
        scales += [abs(as_given(self.argument) - mean)] * (name == "klinf")
        return any(np.any((x > 1e-12 * abs(mean)) & (x < 1e-4 * abs(mean))) for x in scales)

    def conditions(self, name: str, model: Model) -> Iterator[Constraint]:
        xp: Any = jnp if is_traced(self) else np
        values, weights, argument = map(xp.asarray, (self.values, self.weights, self.argument))
        if self.support is not None:
            yield Constraint(~xp.isnan(weights), f"{name}: {UNRESOLVED}")
        yield Constraint(
            xp.isfinite(values), f"{name}: samples must be finite, not {{}}", (values,)
        )
        message = f"{name}: weights must be finite and at least 0, not {{}}"
        yield Constraint(xp.isfinite(weights) & (weights >= 0), message, (weights,))
        yield Constraint((weights > 0).any(axis=-1), f"{name}: the weights must not all be 0")
        if name == "klinf":
            yield Constraint(
                xp.isfinite(argument), "klinf: target must be finite, not {}", (argument,)
            )
        else:
            yield Constraint(
                argument >= 0, f"{name}: level must be at least 0, not {{}}", (argument,)
            )
        support = self.support
        if support is None:
            values, weights = xp.broadcast_arrays(values, weights)
            low = values.min(axis=-1, where=weights > 0, initial=np.inf)
            high = values.max(axis=-1, where=weights > 0, initial=-np.inf)
            support = Support(low, high, xp.ones_like(low, bool))
        yield from model.assumptions.requirements(support)


def checked_query(name: str, samples: Any, argument: Any, model: Model, weights: Any) -> Query:
    argument = as_floats(argument, f"{name}: {'target' if name == 'klinf' else 'level'}")
    if isinstance(samples, Arms):
        if weights is not None:
            raise ValueError(f"{name}: weights go with samples, not with an arm family")
        query = over_laws(_of_arms, samples, argument, model)
    else:
        values = as_floats(samples, f"{name}: samples")
        if values.ndim == 0 or values.shape[-1] == 0:
            raise ValueError(f"{name}: samples must hold at least one reward, not {samples!r:.80}")
        weights = as_floats([1.0] if weights is None else weights, f"{name}: weights")
        if weights.shape[-1:] not in [(1,), values.shape[-1:]]:
            shapes = f"{weights.shape} and {values.shape}"
            raise ValueError(f"{name}: weights and samples have different lengths: {shapes}")
        query = Query(values, weights, argument)
    batch_shape((query, model))
    if not is_traced((query, model)):
        for condition in query.conditions(name, model):
            condition.enforce()
    return query


def _for_each_arm(model: Model) -> Model:
    """The arms' axis joins the batch, and a grid of models must line up with the instances."""
    return jax.tree.map(lambda leaf: leaf[..., None] if leaf.ndim else leaf, model)


def _of_arms(arms: Arms, argument: Array, model: Model) -> Query:
    return Query(*model.atoms(arms), argument, arms.support)


def _solve(
    name: str, samples: Any, argument: Any, model: Model, weights: Any, whole: bool = False
) -> Solution:
    require_model(model, name)
    unbatched, model = model, _for_each_arm(model) if isinstance(samples, Arms) else model
    query = checked_query(name, samples, argument, model, weights)
    if whole and not isinstance(model, Nonparametric):
        raise TypeError(
            f"{name}_solution needs models.Bounded or models.MomentBound, not {model!r}"
        )
    is_concrete = not is_traced((query, model))
    if is_concrete and isinstance(samples, Arms):
        if name == "klinf" and _is_near(query.argument, given := as_given(argument), samples):
            return as_float64(_solve, name, samples, given, unbatched, weights, whole)
    elif is_concrete:
        if query.is_blurred(name):
            return as_float64(_solve_all, name, query, model, whole)
        query = query if whole else _padded(query, math.prod(batch_shape((query, model))))
    found = _solve_all(name, query, model, whole)
    may_be_faint = is_concrete and name == "klinf" and isinstance(model, MomentBound)
    if may_be_faint and _is_faint(found.value, query):
        return in_float64(_solve_all, name, query, model, whole)
    return found


def _is_near(rounded: Array, target: Any, arms: Arms) -> bool:
    """Whether float32 would lose digits of a target that is close to an arm's mean."""
    target, means = np.asarray(target), exact_means(arms)
    is_close = (abs(target - means) < 1e-4 * abs(means)) & (target != means)
    return rounded.dtype == np.float32 != target.dtype and bool(is_close.any())


def _is_faint(divergence: Array, query: Query) -> bool:
    """Whether float32 has found next to nothing, though the target is above the mean."""
    if is_traced(divergence) or divergence.dtype != np.float32:
        return False
    is_above = as_given(query.argument) > query.moments()[0]
    return bool(np.any(is_above & (np.asarray(divergence) < _FAINTEST)))


def _padded(query: Query, cells: int) -> Query:
    """Add rewards of no weight up to a power of two, so that nearby lengths share a program."""
    length = query.values.shape[-1]
    spare = max(1 << (length - 1).bit_length(), _SHORTEST) - length
    if cells * spare > _MOST_PADDING:
        return query

    def pad(array: Array, mode: Any) -> Array:  # on the host, where a new length compiles nothing
        rows = np.broadcast_to(np.asarray(array), (*array.shape[:-1], length))
        return jax.device_put(np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, spare)], mode))

    return Query(pad(query.values, "edge"), pad(query.weights, "constant"), query.argument)


@programs.jit
def _solve_all(name: str, query: Query, model: Model, whole: bool) -> Solution:
    def one(query: Query, model: Model) -> Solution:
        weights = jnp.broadcast_to(query.weights / query.weights.max(), query.values.shape)
        law = Atoms(query.values, weights / weights.sum())
        found = (model.klinf_of if name == "klinf" else model.upper_of)(law, query.argument)
        valid = is_valid(model, query.conditions(name, model))
        spoilt = jnp.where(valid, 1, jnp.nan)
        details = jax.tree.map(lambda x: x * spoilt, found[2:]) if whole else ()
        return Solution(found.value * spoilt, found.converged & valid, *details)

    found = in_tiles(one, query, model)
    if not isinstance(model, Nonparametric):
        return found
    return found._replace(value=first_order_only(found.value, (query, model), FIRST_ORDER_ONLY))


def in_tiles(function: Any, query: Any, model: Model) -> Any:
    """`function` on each cell of the grid, in tiles that stay in cache and stop on their own."""
    shape = batch_shape((query, model))
    if not shape:
        return function(query, model)
    width = max((2**12 if on_cpu() else 2**24) // query.values.shape[-1], 1)

    def cell(position: Array) -> Any:
        return function(*eqx.combine(*split_cells((query, model), shape, position)))

    cells = jnp.arange(math.prod(shape), dtype=jnp.int32)
    width = min(width, len(cells))
    tiles = jnp.pad(cells, (0, -len(cells) % width), "edge").reshape(-1, width)
    results = jax.lax.map(jax.vmap(cell), tiles)
    return jax.tree.map(
        lambda x: x.reshape(-1, *x.shape[2:])[: len(cells)].reshape(shape + x.shape[2:]), results
    )
