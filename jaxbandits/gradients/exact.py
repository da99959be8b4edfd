"""`exact_regret`."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from ..arms.base import Arms
from ..arms.gaps import exact_gaps
from ..arms.precision import precise
from ..engine.execution.progress import reporting
from ..numerics import programs
from ..numerics.derivatives import one_unless_differentiated
from ..numerics.selection import chance_of_largest
from ..parameters import (
    batch_shape,
    by_path,
    in_trace,
    is_traced,
    is_valid,
    map_cells,
    specs_by_path,
    split_cells,
    with_values,
)
from ..policies.base import Policy
from ..simulation.requests import as_horizon, require_pair
from .coordinates import moved, own_unit, pace
from .probabilities import passes_in_turn, relative_cost
from .recursion import n_states, push_forward, push_forward_on_host
from .scored import scored_paths
from .smoothing import WIDTH, as_width

MAX_WORK = 10**8  # rounds × states × arms, over the whole grid
MAX_HOST_WORK = 10**11  # the same, where nothing is traced
MAX_HOST_ENTRIES = 2**24  # states × counts, of one cell
MAX_ARMS = 16
_FEW_STATES = 2**14  # for which a program that is kept is quicker than the host
_SMOOTHING_NODES = 32
_FIRST_ORDER_ONLY = (
    "exact_regret has no second derivative that involves a deterministic policy's parameter, as "
    "it is a step function of that. Take a difference of its gradients at two values, at least "
    "the smoothing apart"
)

Pulls = Callable[[Any, Any, int], Array]


@precise
def exact_regret(
    policy: Policy, arms: Arms, *, horizon: int | float, smoothing: float = WIDTH
) -> Float[Array, "*batch"]:
    """The expected regret, with no sampling, for a few Bernoulli arms and a short horizon.

    It pushes the law of each arm's wins and losses forward, round by round. That reaches horizon
    321 on two arms, 50 on three and 24 on four. Under `jit`, `vmap` or `grad` it reaches 130, 38
    and 21 (65, 23 and 14 for `Thompson`). A large grid reaches less. `RoundRobin` on any arms and
    `ExploreThenCommit` on two Gaussians have closed forms.

    `jax.grad` is exact by the arms' parameters and by a randomised policy's. Regret is a step
    function of a deterministic policy's parameters, so they get the gradient of the smoothed regret
    that `expected_regret` estimates, by quadrature, and no second derivative.

    Args:
        policy: One whose choice depends only on the round and each arm's wins and losses.
        arms: `Bernoulli` arms, or any that the closed forms cover.
        horizon: The number of rounds.
        smoothing: The width of that smoothing; see `expected_regret`.

    Examples:
        >>> arms = jb.Bernoulli([0.9, 0.6])
        >>> print(f"{jb.exact_regret(jb.RoundRobin(), arms, horizon=100):.1f}")
        15.0
    """
    require_pair(policy, arms)
    rounds = as_horizon(horizon)
    method, width = _method(policy, arms, rounds), as_width(smoothing)
    policy = policy.prepare(arms.n_arms, rounds)
    if method is None:
        with reporting(None, rounds * math.prod(batch_shape((policy, arms)))) as done:
            pulls = push_forward_on_host(policy, arms, rounds, done)
        regret = jnp.asarray(np.sum(pulls * exact_gaps(arms), axis=-1), float)
    else:
        regret = _exact(policy, arms, rounds, method, width)
    if not is_traced(regret) and np.isnan(regret).any():
        raise ValueError(
            f"exact_regret finds no probabilities for {policy!r}: an index is NaN, or a Beta "
            "posterior is shown rewards other than 0 and 1; use expected_regret"
        )
    return regret


def _method(policy: Policy, arms: Arms, horizon: int) -> Pulls | None:
    """How to trace the expected pulls, or None to find them on the host, or why nothing can."""
    n_arms, cells = arms.n_arms, math.prod(batch_shape((policy, arms)))
    first = eqx.combine(*split_cells(policy, batch_shape(policy), 0))
    passes = eqx.filter_eval_shape(lambda: passes_in_turn(first, n_arms, jnp.int32(horizon)))
    if passes == math.inf or n_arms == 1:
        return _in_turn
    commits = passes is not None
    if commits and n_arms == 2 and arms.normal_std is not None:
        return _explore_then_commit
    if not arms.are_coins:
        raise TypeError(
            f"exact_regret needs Bernoulli arms, not {type(arms).__name__}; use expected_regret"
        )
    weight = cells * n_arms * relative_cost(policy)

    def too_long(rounds: int) -> bool:
        if commits:
            passes = rounds // n_arms + 1
            return weight * passes * max(passes, n_arms**2) > MAX_WORK
        return weight * rounds * n_states(n_arms, rounds) > MAX_WORK

    def too_long_for_host(rounds: int) -> bool:
        states = n_states(n_arms, rounds)
        work = weight * rounds * max(states, _FEW_STATES)  # a round has its fixed cost
        return work > MAX_HOST_WORK or states * (2 * n_arms - 1) > MAX_HOST_ENTRIES

    if n_arms > MAX_ARMS:
        raise ValueError(
            f"exact_regret takes at most {MAX_ARMS} arms, not {n_arms:,}; "
            "use expected_regret or fluid_regret"
        )
    traceable = next(rounds for rounds in itertools.count() if too_long(rounds + 1))
    on_host = 0 if commits else next(x for x in itertools.count() if too_long_for_host(x + 1))
    traced = in_trace((policy, arms))
    is_small = horizon <= traceable and n_states(n_arms, horizon) <= _FEW_STATES
    if horizon <= on_host and not (traced or is_small):
        return None
    if horizon <= traceable:
        return _explore_then_commit if commits else push_forward
    raise ValueError(
        f"exact_regret reaches horizon {traceable if traced else max(traceable, on_host):,} for "
        f"this policy on {n_arms:,} arms"
        + (f" in {cells:,} cells" if cells > 1 else "")
        + (f" under jit, vmap or grad, and {on_host:,} outside" * (traced and on_host > traceable))
        + f", not {horizon:,}; use expected_regret or fluid_regret"
    )


@programs.jit
def _exact(policy: Policy, arms: Arms, horizon: int, pulls: Pulls, width: float) -> Array:
    def regret(policy: Policy, arms: Arms) -> Array:
        return arms.regret(pulls(policy, arms, horizon))

    def cell(policy: Policy, arms: Arms) -> Array:
        valid = is_valid((policy, arms), policy.assumptions.requirements(arms.hull))
        leaves, scored = by_path(policy), scored_paths(policy, arms.n_arms)
        exact = regret(with_values(_held(policy), {path: leaves[path] for path in scored}), arms)
        smoothed = _smoothed((exact, policy, arms), regret=regret, width=width)
        return smoothed * jnp.where(valid, 1, jnp.nan)

    return map_cells(cell, policy, arms)


def _held(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


@eqx.filter_custom_jvp
def _smoothed(inputs: tuple[Array, Policy, Arms], *, regret: Any, width: float) -> Array:
    """The exact regret, with the added slope of it smoothed over each parameter with no score."""
    return inputs[0]


@_smoothed.def_jvp
def _smoothed_slope(primals: Any, tangents: Any, *, regret: Any, width: float) -> Any:
    ((exact, policy, arms),), ((change, moves, _),) = primals, tangents
    leaves, specs, scored = (
        by_path(policy),
        specs_by_path(policy),
        scored_paths(policy, arms.n_arms),
    )
    moves = {path: move for path, move in by_path(moves).items() if path not in scored}
    stepwise = [leaf for path, leaf in leaves.items() if path not in scored]
    once = one_unless_differentiated((policy, arms) if moves else stepwise, _FIRST_ORDER_ONLY)

    def slope(path: str, direction: Array) -> Array:
        value, domain = leaves[path], specs[path].domain
        if domain.whole:
            ends = jnp.stack([value - direction, value + direction]).clip(domain.low, domain.high)
            low, high = lax.map(lambda x: regret(with_values(policy, {path: x}), arms), ends)
            return (high - low) / jnp.sum(ends[1] - ends[0])
        # E[z f(z)] = E|z| E[sign(z) f(z)] with |z| Rayleigh, so all nodes weigh the same.
        share = (jnp.arange(_SMOOTHING_NODES // 2).astype(float) + 0.5) / (_SMOOTHING_NODES // 2)
        radii, unit = jnp.sqrt(-2 * jnp.log(share)), own_unit(value)
        nodes = jnp.concatenate([radii, -radii])

        def at(z: Array) -> Array:
            changed = moved(value, width * z * direction, domain, unit)
            return regret(with_values(policy, {path: changed}), arms)

        rise = jnp.sum(jnp.sign(nodes) * lax.map(at, nodes)) / jnp.sum(jnp.abs(nodes))
        speed = jnp.sum(direction * pace(value, domain, unit))
        return jnp.where(speed == 0, jnp.nan, rise / (width * speed))

    change = jnp.zeros(()) if change is None else change
    for path, move in moves.items():
        directions = jnp.eye(move.size).reshape(-1, *move.shape)
        change += jnp.sum(lax.map(functools.partial(slope, path), directions) * move.ravel())
    return exact, change * once


def _in_turn(policy: Policy, arms: Arms, horizon: int) -> Array:
    passes, extra = divmod(horizon, arms.n_arms)
    return jnp.asarray(passes + (np.arange(arms.n_arms) < extra), float)


def _explore_then_commit(policy: Any, arms: Any, horizon: int) -> Array:
    n_arms = arms.n_arms
    wanted = passes_in_turn(policy, n_arms, jnp.int32(horizon))
    passes = jnp.clip(wanted, 1, max(horizon // n_arms, 1))
    if (std := arms.normal_std) is not None:
        variance = jnp.sum(std**2) / passes
        lead, noisy = arms.means - arms.means[::-1], variance > 0
        spread = jnp.sqrt(jnp.where(noisy, variance, 1))
        chosen = jnp.where(noisy, ndtr(lead / spread), (1 + jnp.sign(lead)) / 2)
    else:
        chosen = _most_wins(arms.means, passes, max(horizon // n_arms, 1))
    committed = passes + (horizon - n_arms * passes) * chosen
    return jnp.where(wanted * n_arms < horizon, committed, _in_turn(policy, arms, horizon))


def _most_wins(p: Array, passes: Array, most: int) -> Array:
    """Each arm's chance to have the most wins after `passes` pulls, with uniform ties."""
    p = p[:, None]

    def toss(law: Array, done: Array) -> tuple[Array, None]:
        after = law + p * (jnp.pad(law[:, :-1], ((0, 0), (1, 0))) - law)
        return jnp.where(done < passes, after, law), None

    start = jnp.zeros((len(p), most + 1)).at[:, 0].set(1)
    law, _ = lax.scan(toss, start, jnp.arange(most).astype(float))
    # A uniform added to each count breaks ties. Gauss-Legendre integrates over it exactly.
    nodes, weights = map(jnp.asarray, np.polynomial.legendre.leggauss(len(p) // 2 + 1))
    below = jnp.cumsum(law, axis=1)[..., None] - law[..., None] * (1 - nodes[None, None]) / 2
    return chance_of_largest(law[..., None] * weights[None, None] / 2, below).sum(axis=(1, 2))
