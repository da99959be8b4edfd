"""How long it must take to name the best arm."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..arms.base import Arms
from ..arms.precision import precise
from ..arms.quadrature import Atoms
from ..models.base import Model, Solution
from ..models.evidence import costs_of
from ..models.one_parameter import Bernoulli, OneParameter
from ..numerics import programs
from ..numerics.derivatives import first_order_only, with_unknown_derivative
from ..numerics.duals import FIRST_ORDER_ONLY
from ..numerics.elementary import is_single
from ..numerics.empirical_best import Costs, EmpiricalBest
from ..numerics.proportions import best_proportions
from ..numerics.selection import pick
from ..parameters import is_valid, parameter
from .divergences import in_tiles, of_instances, reported

_LONGEST = 1e16  # the duals resolve no smaller divergence in float32


class CharacteristicTime(NamedTuple):
    """T*, and the shares of the pulls that attain it."""

    time: Float[Array, "*batch"]
    weights: Float[Array, "*batch K"]


@precise
def characteristic_time(arms: Arms, model: Model | None = None) -> CharacteristicTime:
    """The constant before log(1/δ) in the rounds needed to name the best arm a.

        1 / T* = max over weights w on the simplex of min over b ≠ a of
                 inf over u of w_a KL_inf⁻(arm a, u) + w_b KL_inf(arm b, u)

    A rule that errs with probability at most δ on the whole model plays T* kl(δ, 1 - δ) rounds on
    average (Garivier and Kaufmann, 2016; for `MomentBound`, Agrawal, Juneja and Glynn, 2020). The
    default model is `Bernoulli()`.

    If the best arms tie, the time is infinite and they share the weight. One arm takes no time.
    Under `Bounded` and `MomentBound`, the time has first derivatives only, and those of the weights
    are NaN; under a trace in float32, a time above 1e16 is given as infinite. If a solve fails,
    the time and the weights are NaN, and a concrete call warns.
    """
    name, model = "characteristic_time", Bernoulli() if model is None else model
    found = of_instances(name, _solve_all, arms, model)
    return CharacteristicTime(reported(found, name), found.law)


class _Instances(eqx.Module):
    values: Array = parameter(ndim=2)
    weights: Array = parameter(ndim=2)
    means: Array = parameter(ndim=1)


def _solve_all(arms: Arms, model: Model) -> Solution:
    """The weights stand in the place of the law."""
    values, masses = jnp.broadcast_arrays(*model.atoms(arms))
    instances = _Instances(values, masses, arms.means)
    time, weights, converged = _solve_each(instances, model)
    valid = is_valid(arms) & is_valid(model, model.assumptions.requirements(arms.hull))
    time *= jnp.where(valid, 1, jnp.nan)
    weights *= jnp.where(converged & ~jnp.isnan(time), 1, jnp.nan)[..., None]
    if not isinstance(model, OneParameter):
        time = jnp.where(is_single(time) & (time > _LONGEST), jnp.inf, time)
        time = first_order_only(time, (instances, model), FIRST_ORDER_ONLY)
        weights = with_unknown_derivative(weights, time[..., None])
    return Solution(time, converged, law=weights)


@programs.jit
def _solve_each(instances: _Instances, model: Model) -> tuple[Array, Array, Array]:
    return in_tiles(_solve, instances, model)


def _solve(instance: _Instances, model: Model) -> tuple[Array, Array, Array]:
    laws, best = Atoms(instance.values, instance.weights), EmpiricalBest.of(instance.means)
    if len(instance.means) == 1:
        return jnp.zeros(()), jnp.ones(1), jnp.array(True)
    held_laws, held_model = lax.stop_gradient((laws, model))

    def held_costs(_: Array, ratios: Array) -> tuple[Array, Costs]:
        costs, solved = costs_of(held_model, held_laws, best, ratios)
        return solved, costs

    start = jnp.ones_like(instance.means)
    found = best_proportions(held_costs, jnp.array(True), best, start, jnp.array(False))
    ratios = jnp.where(found.ratios > 0, found.ratios, 1)
    tied = jnp.any(found.ratios == 0) | jnp.any(~best.behind & ~best.leads)
    best = best._replace(behind=best.behind & ~tied)
    if isinstance(model, OneParameter):
        ratios = _implicit(lambda x: costs_of(model, laws, best, x)[0], best, ratios)
    costs, solved = costs_of(model, laws, best, ratios)

    # All rivals have the same evidence. This mean of it is also stationary in the ratios.
    total = jnp.where(best.behind, costs.total(ratios), 1)
    prices = jnp.where(best.behind, 1 / jnp.maximum(costs.rival / total, 1e-12) / total, 0)
    evidence = jnp.sum(lax.stop_gradient(jnp.where(tied, 1, prices / prices.sum())) * total)
    time = jnp.where(tied, jnp.inf, ratios.sum() / evidence)
    weights = jnp.where(tied, found.weights, ratios / ratios.sum())
    return time, weights, found.converged & found.carry & solved


def _implicit(costs_at: Callable[[Array], Costs], best: EmpiricalBest, ratios: Array) -> Array:
    """The best `ratios`, with the derivatives that their conditions imply."""
    leads, behind = best.leads, best.behind

    def residuals(logs: Array) -> Array:
        """The leader's entry is the level that every rival's evidence must have."""
        ratios = jnp.exp(jnp.where(leads, 0, logs))
        costs = costs_at(ratios)
        levels = jnp.log(jnp.where(behind, costs.total(ratios), 1)) - pick(logs, best.leader)
        balance = jnp.sum(costs.leader / jnp.where(behind, costs.rival, 1)) - 1
        return jnp.where(behind, levels, jnp.where(leads & behind.any(), balance, logs))

    def divide(linear: Callable[[Array], Array], change: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(change), change)

    # No derivative depends on the level itself, so it is left at 1.
    logs = lax.custom_root(residuals, jnp.log(ratios), lambda _, known: known, divide)
    return jnp.exp(jnp.where(leads, 0, logs))
