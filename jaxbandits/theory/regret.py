"""Exact values of expected regret, and bounds on it.

A name ends in `_regret` for a value, and in `_upper` or `_lower` for a bound. Results have the
broadcast shape of the arms' batch and the numbers; those about pulls add an axis for the arms.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from ..arms.base import Arms
from ..arms.moments import moment
from ..arms.precision import precise
from ..models.base import Model, require_model
from ..models.nonparametric import MomentBound
from ..models.one_parameter import noise_requirements
from ..numerics import kl
from ..parameters import PROBABILITY, Parameter
from ..policies.explore_first import ExploreThenCommit
from .assumptions import COUNT, assume, gaps_of, inside, require_pair, statement, unit_gaps_of
from .divergences import klinf, lower_bound

_SPLITS = np.arange(1, 128) / 128  # where between an arm's mean and the best the proof may cut


@statement(horizon=COUNT)
def round_robin_regret(arms: Arms, horizon: Parameter) -> Array:
    """The regret of `RoundRobin` on any arms: (T/K) Σ gap when K divides T.

    Arm a is pulled ⌈(T - a)/K⌉ times.
    """
    gaps = gaps_of(arms)
    passes, extra = jnp.divmod(horizon[..., None], arms.n_arms)
    pulls = passes + jnp.clip(extra - jnp.arange(arms.n_arms, dtype=float), 0, 1)
    return jnp.sum(gaps * pulls, axis=-1)


@statement(horizon=COUNT)
def greedy_lower(arms: Arms, horizon: Parameter) -> Array:
    """`Greedy` on two Bernoulli arms has regret at least (1 - best) × worse × gap × (T - 2).

    If the better coin first pays 0 and the worse pays 1, the better is never pulled again.
    """
    require_pair(arms, "Bernoulli")
    locked = (1 - arms.means.max(axis=-1)) * arms.means.min(axis=-1)
    return locked * gaps_of(arms).sum(axis=-1) * jnp.maximum(horizon - 2, 0)


@statement(horizon=COUNT, epsilon=PROBABILITY)
def epsilon_greedy_lower(arms: Arms, horizon: Parameter, epsilon: Parameter = 0.1) -> Array:
    """`EpsilonGreedy(epsilon)` on any arms has regret at least epsilon × T × the mean gap.

    That is the cost of the rounds in which it explores.
    """
    return epsilon * horizon * gaps_of(arms).mean(axis=-1)


@statement(horizon=COUNT, pulls_per_arm=COUNT)
def explore_first_upper(arms: Arms, horizon: Parameter, pulls_per_arm: Parameter = None) -> Array:
    """`ExploreThenCommit(n)` has regret at most (K - 1) n + 2T √(2 log T / n) + 2K/T³.

    It assumes rewards in [0, 1], and follows from `clean_event_failure`. At the policy's default
    n it is of order T^(2/3) (K log T)^(1/3), whatever the gaps.
    """
    valid = 0 * unit_gaps_of(arms).sum(axis=-1)  # carries the batch shape, and any NaN
    k = arms.n_arms
    n = ExploreThenCommit().passes(k, horizon) if pulls_per_arm is None else pulls_per_arm
    committed = 2 * horizon * jnp.sqrt(2 * jnp.log(horizon) / n)
    return valid + (k - 1) * n + committed + 2 * k / horizon**3


@statement(horizon=COUNT, pulls_per_arm=COUNT)
def explore_first_gaussian_regret(
    arms: Arms, horizon: Parameter, pulls_per_arm: Parameter
) -> Array:
    """The regret of `ExploreThenCommit(n)`: nΔ + (T - 2n) Δ Φ(-Δ √(n/2)).

    It assumes two Gaussian arms of unit variance and gap Δ, and 2n ≤ T. The difference of the two
    sample means is then normal with variance 2/n.
    """
    gap, rest = _two_unit_gaussians(arms, horizon, pulls_per_arm)
    return gap * (pulls_per_arm + rest * ndtr(-gap * jnp.sqrt(pulls_per_arm / 2)))


@statement(horizon=COUNT, pulls_per_arm=COUNT)
def explore_first_gaussian_upper(arms: Arms, horizon: Parameter, pulls_per_arm: Parameter) -> Array:
    """`explore_first_gaussian_regret` is at most nΔ + (T - 2n) Δ exp(-nΔ²/4), by Chernoff's bound.

    The assumptions are the same. `ExploreThenCommit.from_gap` takes its n from this bound.
    """
    gap, rest = _two_unit_gaussians(arms, horizon, pulls_per_arm)
    return gap * (pulls_per_arm + rest * jnp.exp(-pulls_per_arm * gap**2 / 4))


def _two_unit_gaussians(arms: Arms, horizon: Array, passes: Array) -> tuple[Array, Array]:
    """The gap, and the rounds left after exploring."""
    require_pair(arms, "Gaussian")
    message = "this statement assumes unit variance, but an arm's std is {}"
    gap = assume(gaps_of(arms), arms.normal_std == 1, message, arms.normal_std).sum(axis=-1)
    rest = horizon - 2 * passes
    message = "pulls_per_arm, {}, must be at most half the horizon, {}"
    return gap, assume(rest, rest >= 0, message, passes, horizon)


@statement(horizon=COUNT)
def elimination_upper(arms: Arms, horizon: Parameter) -> Array:
    """`SuccessiveElimination(alpha=2)` has regret at most K + 1 + 32 log T Σ 1/gap.

    It assumes rewards in [0, 1], and sums over the worse arms. On the event of
    `clean_event_failure` an arm is dropped once the radius is below a quarter of its gap.
    """
    gaps = unit_gaps_of(arms)
    hardness = jnp.sum(1 / jnp.where(gaps == 0, jnp.inf, gaps), axis=-1)
    return arms.n_arms + 1 + 32 * jnp.log(horizon) * hardness


@statement(horizon=COUNT)
def ucb1_pulls_upper(arms: Arms, horizon: Parameter) -> Array:
    """`UCB(alpha=2)` pulls a worse arm at most 8 log T / gap² + 1 + π²/3 times in expectation.

    It assumes rewards in [0, 1] (Auer, Cesa-Bianchi and Fischer, 2002). A best arm gets infinity.
    """
    gaps = unit_gaps_of(arms)
    pulls = 8 * jnp.log(horizon[..., None]) / jnp.where(gaps == 0, 1, gaps) ** 2 + 1 + np.pi**2 / 3
    return jnp.where(gaps == 0, jnp.inf, pulls)


@statement(horizon=COUNT)
def ucb1_upper(arms: Arms, horizon: Parameter) -> Array:
    """The bound on regret that `ucb1_pulls_upper` gives, for rewards in [0, 1]."""
    return _regret_of(ucb1_pulls_upper(arms, horizon), arms)


@statement(horizon=COUNT)
def klucb_pulls_upper(arms: Arms, horizon: Parameter) -> Array:
    """A bound on the expected pulls of each worse arm by `KLUCB(threshold="proved")`.

    It assumes rewards in [0, 1] and `models.Bernoulli()`. With g = log T + 3 log log T, and for
    every x between the arm's mean and the best, the bound is

        g / kl(x, best) + 1 / kl(x, mean) + 4e log log T + 4.

    The first two terms count the pulls at which the arm's index is above the best mean, by
    Chernoff's bound. The rest counts its first pull and the rounds in which the best arm's index
    is below its mean, by the deviation inequality of Garivier and Cappé (2011). The least of 127
    evenly spaced x is used, and log log T is floored at 0. A best arm gets infinity.
    """
    gaps = unit_gaps_of(arms)[..., None]
    best = jnp.where(gaps == 0, 1, arms.means.max(axis=-1)[..., None, None])
    mean = jnp.where(gaps == 0, 0, arms.means[..., None])
    x = mean + jnp.where(gaps == 0, 1, gaps) * jnp.asarray(_SPLITS, float)
    log_t = jnp.log(horizon)[..., None, None]
    log_log_t = jnp.log(jnp.maximum(log_t, 1))
    optimistic = (log_t + 3 * log_log_t) / kl.bernoulli(x, best) + 1 / kl.bernoulli(x, mean)
    pulls = jnp.where(jnp.isnan(gaps), jnp.nan, optimistic + 4 * np.e * log_log_t + 4)
    return jnp.where(gaps == 0, jnp.inf, pulls).min(axis=-1)


@statement(horizon=COUNT)
def klucb_upper(arms: Arms, horizon: Parameter) -> Array:
    """The bound on regret that `klucb_pulls_upper` gives, for rewards in [0, 1]."""
    return _regret_of(klucb_pulls_upper(arms, horizon), arms)


def _regret_of(pulls: Array, arms: Arms) -> Array:
    return jnp.sum(arms.gaps * jnp.where(arms.gaps == 0, 0, pulls), axis=-1)


@precise
def asymptotic_pulls(arms: Arms, horizon: Parameter, model: Model) -> Array:
    """log T / KL_inf(arm, best mean): the pulls that each worse arm needs as T grows.

    It binds every policy that is consistent on the whole model, and assumes arms inside that model
    (Lai and Robbins, 1985; Burnetas and Katehakis, 1996). It is a limit: at a finite horizon good
    policies often lie below it. A best arm gets infinity.
    """
    log_t = _log_horizon(arms, horizon, model, "asymptotic_pulls")[..., None]
    for_each_arm = jax.tree.map(lambda leaf: leaf[..., None], model)
    divergence = klinf(arms, arms.means.max(axis=-1, keepdims=True), for_each_arm)
    log_t, gaps, divergence = jnp.broadcast_arrays(log_t, arms.gaps, divergence)
    pulls = log_t / jnp.where(gaps == 0, 1, divergence)
    return jnp.where(gaps == 0, pulls + jnp.inf, pulls)


def asymptotic_regret(arms: Arms, horizon: Parameter, model: Model) -> Array:
    """`lower_bound(arms, model)` × log T: the regret of `asymptotic_pulls`, so also a limit."""
    log_t = _log_horizon(arms, horizon, model, "asymptotic_regret")
    return jnp.multiply(*jnp.broadcast_arrays(log_t, lower_bound(arms, model)))


@jax.numpy_rank_promotion("allow")
def _log_horizon(arms: Arms, horizon: Parameter, model: Model, name: str) -> Array:
    """log T, for valid arms. A broken moment bound, of which `klinf` is tolerant, is refused."""
    require_model(model, name)
    log_t = jnp.log(inside(COUNT, horizon, f"{name}: horizon")) + 0 * gaps_of(arms).sum(axis=-1)
    for need in noise_requirements(model, arms):
        log_t = assume(log_t, need.holds, need.message, *need.values)
    if not isinstance(model, MomentBound):
        return log_t
    largest = moment(arms, 1 + model.epsilon).max(axis=-1)
    message = f"{name}: an arm's E|X|^(1 + epsilon) is {{}}, above the model's bound of {{}}"
    return assume(log_t, largest <= model.bound * (1 + 1e-5), message, largest, model.bound)
