"""Projected gradient descent on a box in two dimensions, written in scalars for one problem."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from .backend import on_accelerator
from .elementary import function_error

Pair = tuple[Array, Array]
_Found = TypeVar("_Found")

_TOLERANCE = 16  # roundings of the value
_SUFFICIENT = 1e-3  # the share of the promised descent that a step must deliver


class Expansion(NamedTuple):
    """A function near a point, and the part of the box that one step may reach."""

    value: Array
    size: Array  # of the terms of `value`, which sets its rounding error
    gradient: Pair
    curvature: tuple[Array, Array, Array]  # a positive definite matrix's entries 00, 01 and 11
    low: Pair
    high: Pair
    trusted: Array  # a small promise proves nothing if the second coordinate drops below this


class Solver(NamedTuple):
    """How to descend."""

    steps: int
    plain: bool = False  # do not scale the gradient by the curvature


class Minimum(NamedTuple):
    point: Pair
    value: Array
    converged: Array


class _Search(NamedTuple):
    best: Minimum
    at: Expansion
    rate: Array
    taken: Array


def minimise(
    expand: Callable[[Pair], Expansion], start: Pair, solver: Solver, skip: Array, floor: float
) -> Minimum:
    """Descend until a further step promises no more than rounding, or the value is below `floor`.

    Each step costs one call of `expand`. A step that fails to descend is retried at a lower rate.
    With `skip`, the start is returned as converged.
    """

    # Coarse logarithms blur the values, which judge a step, but barely the slopes, which end it.
    rounding = max(float(jnp.finfo(start[0].dtype).eps), 1e-14)
    error = max(rounding, function_error(start[0]))
    tolerance = max(_TOLERANCE * rounding, error / 16)

    def attempt(search: _Search) -> _Search:
        (point, _, _), at, rate, taken = search
        first = taken == 0
        trial = _choose(first, point, _step(point, at, rate, solver.plain))
        there = expand(trial)
        allowed = at.value + _SUFFICIENT * _slope(at, point, trial) + 2 * error * at.size
        accepted = first | (there.value <= allowed)

        goal = _newton_point(trial, there)
        promise = _promise(there, trial, goal)
        settled = (promise <= tolerance * there.size) & (goal[1] >= there.trusted)
        best = Minimum(
            _choose(settled, goal, trial),
            jnp.where(settled, there.value - promise, there.value),
            settled | (there.value < floor),
        )
        onward = _Search(best, there, 2 * rate if solver.plain else one, taken + 1)
        return _choose(accepted, onward, search._replace(rate=0.35 * rate, taken=taken + 1))

    one = jnp.ones_like(start[0])
    blank = jax.tree.map(lambda _: one, jax.eval_shape(expand, start))
    search = _Search(Minimum(start, one, skip), blank, one, jnp.int32(0))
    return lax.while_loop(
        lambda search: ~search.best.converged & (search.taken < solver.steps), attempt, search
    ).best


def solve_each(solve: Callable[[Any], _Found], problems: Any) -> _Found:
    """Solve along the first axis. They go in turn where they can, so that each stops by itself."""
    return jax.vmap(solve)(problems) if on_accelerator() else lax.map(solve, problems)


def _choose(condition: Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


def _step(point: Pair, at: Expansion, rate: Array, plain: bool) -> Pair:
    if plain:
        move = (-at.gradient[0], -at.gradient[1])
    else:
        goal = _newton_point(point, at)
        move = (goal[0] - point[0], goal[1] - point[1])
    return (
        jnp.clip(point[0] + rate * move[0], at.low[0], at.high[0]),
        jnp.clip(point[1] + rate * move[1], at.low[1], at.high[1]),
    )


def _newton_point(point: Pair, at: Expansion) -> Pair:
    """The gradient step scaled by the curvature, projected on the box in the curvature's metric.

    Three clips do that exactly: each minimises a convex function of one coordinate.
    """
    (u, s), (by_u, by_s), (uu, us, ss) = point, at.gradient, at.curvature
    coupling = us / uu
    reduced = jnp.maximum(ss - coupling * us, 4 * jnp.finfo(ss.dtype).eps * ss)
    new_s = jnp.clip(s - (by_s - coupling * by_u) / reduced, at.low[1], at.high[1])
    free_u = u - (by_u + us * (new_s - s)) / uu
    new_u = jnp.clip(free_u, at.low[0], at.high[0])
    again = jnp.clip(s - (by_s + us * (new_u - u)) / ss, at.low[1], at.high[1])
    return new_u, jnp.where(new_u == free_u, new_s, again)


def _slope(at: Expansion, point: Pair, goal: Pair) -> Array:
    return at.gradient[0] * (goal[0] - point[0]) + at.gradient[1] * (goal[1] - point[1])


def _promise(at: Expansion, point: Pair, goal: Pair) -> Array:
    """The descent from `point` to `goal`, by the quadratic model."""
    du, ds, (uu, us, ss) = goal[0] - point[0], goal[1] - point[1], at.curvature
    return -_slope(at, point, goal) - (uu * du * du + 2 * us * du * ds + ss * ds * ds) / 2
