"""The transportation cost W(a, b): how far the data are from putting arm b level with arm a.

It is solved for together with KL_inf, so a model that has changed its KL_inf is refused.
"""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from ..arms.quadrature import Atoms
from ..numerics import duals, transport
from ..numerics.descent import solve_each
from ..numerics.empirical_best import Costs, EmpiricalBest
from ..numerics.histogram import Histogram
from ..numerics.selection import pick
from ..numerics.tally import Sum, Tally
from ..parameters import overrides
from .base import Model, Summary
from .nonparametric import Bounded, Nonparametric
from .one_parameter import Bernoulli, OneParameter


def costs(
    model: Model, summary: Summary, best: EmpiricalBest, ratios: Array
) -> tuple[Summary, Costs]:
    """The two divergences in each W of `Model.evidence`, if N_b / N_a were `ratios`."""
    if isinstance(model, OneParameter) and not overrides(model, OneParameter, "klinf", "kl_above"):
        return summary, _at_pooled_means(model, summary, best, ratios)
    if isinstance(model, Nonparametric) and not overrides(model, Nonparametric, "klinf"):
        return _between_histograms(model, summary, best, ratios)
    _refuse(model)


def costs_of(model: Model, laws: Atoms, best: EmpiricalBest, ratios: Array) -> tuple[Costs, Array]:
    """`costs` for a weighted sample of each arm, and whether every solve converged."""
    if not overrides(model, OneParameter, "klinf_of"):
        once = Tally(jnp.ones(len(ratios), jnp.int32), Sum(laws.mean, jnp.zeros_like(ratios)))
        return costs(model, once, best, ratios)[1], jnp.array(True)
    if isinstance(model, Nonparametric) and not overrides(model, Nonparametric, "klinf_of"):
        return _between_laws(model, laws, best, ratios)
    _refuse(model)


def pair_threshold(model: Model, log_odds: Array, count: Array) -> Array:
    """`anytime_threshold` for the sum over two arms, with at most `count` rewards between them."""
    if overrides(model, Bernoulli, "kl"):
        return log_odds + 2 * model.anytime_threshold(jnp.zeros(()), count / 2)
    return log_odds + jnp.log(2 * count)  # Garivier and Kaufmann (2016), Theorem 10


def _refuse(model: Model) -> NoReturn:
    raise NotImplementedError(
        f"{type(model).__name__} cannot weigh one arm against another. That needs a subclass of "
        "models.OneParameter, Bounded or MomentBound that keeps its parent's KL_inf. For GLR "
        "and TopTwo, it is enough to give evidence(summary, leader=None)."
    )


def _at_pooled_means(
    model: OneParameter, summary: Summary, best: EmpiricalBest, ratios: Array
) -> Costs:
    share, mean = 1 / (1 + ratios), summary.mean
    top = jnp.full_like(mean, pick(mean, best.leader))
    if not overrides(model, Bernoulli, "kl"):
        # Floats are finer near 0, and this kl is the same for the shares of losses.
        lost = summary.losses / summary.size if isinstance(summary, Tally) else 1 - mean
        lost, high = jnp.maximum(lost, 0), mean + share * (top - mean) > 0.5
        top, mean = jnp.where(high, pick(lost, best.leader), top), jnp.where(high, lost, mean)
    pooled, gap = share * top + ratios * share * mean, top - mean
    down = _kl_of_step(model, top, pooled, -ratios * share * gap)
    return Costs(down, _kl_of_step(model, mean, pooled, share * gap)).only(best.behind)


def _kl_of_step(model: OneParameter, mean: Array, other: Array, step: Array) -> Array:
    """`kl` at mean + step, which has been rounded to `other`. Nearby, kl is a parabola."""
    least = jnp.sign(step) * jnp.finfo(mean.dtype).eps * jnp.abs(mean)
    other = jnp.where(other == mean, mean + least, other)
    return model.kl(mean, other) * (step / jnp.where(other == mean, 1, other - mean)) ** 2


def _between_histograms(
    model: Nonparametric, summary: Histogram, best: EmpiricalBest, ratios: Array
) -> tuple[Histogram, Costs]:
    def sample(data: tuple[Array, Array, Array]) -> duals.Sample:
        means = model.bin_means(*data)
        return _at_bin_edges(means) if isinstance(model, Bounded) else means

    data = summary.sums.value, summary.size, model.to_units(summary.mean)
    leader = sample(_row(data, best.leader))

    def one(arm: Any) -> transport.Transport:
        data, ratio, behind = arm
        return transport.least_cost(leader, sample(data), ratio, model.settings, ~behind)

    found = solve_each(one, (data, ratios, best.behind))
    return summary.counting(found.converged), Costs(found.leader.value, found.rival.value)


def _at_bin_edges(sample: duals.Sample) -> duals.Sample:
    """Each even bin's rewards are moved to its two edges, so that their mean stays.

    The dual is concave in a reward, so this can only lower KL_inf, where bin means raise it.
    """
    bins = len(sample.weights)
    up = jnp.clip(sample.values * bins - jnp.arange(bins, dtype=float), 0, 1)
    weights = jnp.pad(sample.weights * (1 - up), (0, 1)) + jnp.pad(sample.weights * up, (1, 0))
    return duals.Sample(weights, jnp.arange(bins + 1, dtype=float) / bins, sample.mean)


def _between_laws(
    model: Nonparametric, laws: Atoms, best: EmpiricalBest, ratios: Array
) -> tuple[Costs, Array]:
    leader = model.sample_of(_row(laws, best.leader))

    def one(arm: Any) -> transport.Transport:
        law, ratio, behind = arm
        rival = model.sample_of(law)
        return transport.differentiable_least_cost(leader, rival, ratio, model.settings, ~behind)

    found = solve_each(one, (laws, ratios, best.behind))
    return Costs(found.leader.value, found.rival.value).only(best.behind), found.converged.all()


def _row(tree: Any, arm: Array) -> Any:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, arm, keepdims=False), tree)
