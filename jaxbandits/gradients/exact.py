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

from .. import models
from ..arms.base import Arms
from ..arms.continuous import Gaussian
from ..arms.discrete import Bernoulli
from ..engine.job import Job
from ..models.one_parameter import OneParameter
from ..numerics.streams import Stream, word
from ..numerics.tally import Spread, Sum, Tally
from ..parameters import batch_shape, is_valid, map_cells
from ..policies.base import Policy, Round
from ..policies.explore_first import ExploreThenCommit, RoundRobin
from ..policies.greedy import Dithering
from ..policies.imed import IMED
from ..policies.index import IndexPolicy
from ..policies.klucb import KLUCB
from ..policies.softmax import Softmax
from ..policies.thompson import Thompson
from .choices import acts_as, choice_law, scored_part
from .coordinates import aligned, moved, own_unit, pace, specs_of, with_leaves
from .rewards import regret_of
from .smoothing import WIDTH, as_width

MAX_WORK = 10**8  # rounds × states × arms, over the whole grid
MAX_ARMS = 16
_POSTERIOR_NODES = 128
_POSTERIOR_COST = 16  # of a state under Thompson, against one under an index
_SMOOTHING_NODES = 32

Pulls = Callable[[Any, Any, int], Array]


def exact_regret(
    policy: Policy, arms: Arms, *, horizon: int | float, smoothing: float = WIDTH
) -> Float[Array, "*batch"]:
    """The expected regret, with no sampling, for a few Bernoulli arms and a short horizon.

    It pushes the law of each arm's wins and losses forward, round by round. That reaches horizon
    130 on two arms, 38 on three and 21 on four (65, 23 and 14 for `Thompson`), and less on a grid.
    `RoundRobin` on any arms and `ExploreThenCommit` on two Gaussians have closed forms.

    `jax.grad` is exact by the arms' parameters and by a randomised policy's. Regret is a step
    function of a deterministic policy's parameters, so they get the gradient of the smoothed regret
    that `expected_regret` estimates, by quadrature.

    Args:
        policy: One whose choice depends only on the round and each arm's wins and losses.
        arms: `Bernoulli` arms, or any that the closed forms cover.
        horizon: The number of rounds.
        smoothing: The width of that smoothing; see `expected_regret`.
    """
    rounds = Job.checked(policy, arms, horizon=horizon, save_at=[1]).horizon
    return _exact(policy, arms, rounds, _method(policy, arms, rounds), as_width(smoothing))


def _method(policy: Any, arms: Arms, horizon: int) -> Pulls:
    """How to find the expected pulls, or the reason why nothing can."""
    if acts_as(policy, RoundRobin) or arms.n_arms == 1:
        return _in_turn
    commits = acts_as(policy, ExploreThenCommit)
    if commits and type(arms) is Gaussian and arms.n_arms == 2:
        return _explore_then_commit
    if type(arms) is not Bernoulli:
        raise TypeError(
            f"exact_regret needs Bernoulli arms, not {type(arms).__name__}; use expected_regret"
        )
    modelled = acts_as(policy, KLUCB, IMED) and isinstance(policy.model, OneParameter)
    sampling = acts_as(policy, Thompson) and type(policy.model) is models.Bernoulli
    counting = acts_as(policy, IndexPolicy, Dithering, Softmax) or modelled or sampling
    if not (commits or (counting and not policy.commits)):
        raise TypeError(
            "exact_regret needs a policy whose choice is a known function of each arm's wins and "
            f"losses, which {policy!r} is not; use expected_regret"
        )
    n_arms, cells = arms.n_arms, math.prod(batch_shape((policy, arms)))
    weight = cells * n_arms * (_POSTERIOR_COST if sampling else 1)

    def too_long(rounds: int) -> bool:
        if commits:
            passes = rounds // n_arms + 1
            return weight * passes * max(passes, n_arms**2) > MAX_WORK
        return weight * rounds * math.comb(rounds + 2 * n_arms - 2, rounds - 1) > MAX_WORK

    if n_arms > MAX_ARMS:
        raise ValueError(
            f"exact_regret takes at most {MAX_ARMS} arms, not {n_arms:,}; "
            "use expected_regret or fluid_regret"
        )
    longest = next(rounds for rounds in itertools.count() if too_long(rounds + 1))
    if horizon > longest:
        raise ValueError(
            f"exact_regret reaches horizon {longest:,} for this policy on {n_arms:,} arms"
            + (f" in {cells:,} cells" if cells > 1 else "")
            + f", not {horizon:,}; use expected_regret or fluid_regret"
        )
    return _explore_then_commit if commits else _push_forward


@eqx.filter_jit
def _exact(policy: Policy, arms: Arms, horizon: int, pulls: Pulls, width: float) -> Array:
    def regret(policy: Policy, arms: Arms) -> Array:
        return regret_of(arms, pulls(policy, arms, horizon))

    def cell(policy: Policy, arms: Arms) -> Array:
        valid = is_valid((policy, arms), policy.requirements(arms.hull))
        if scored_part(policy) is not None:
            return regret(policy, arms) * jnp.where(valid, 1, jnp.nan)
        fixed = _held(policy)
        slope = _smoothed(policy, _held(arms), regret=regret, width=width)
        return (regret(fixed, arms) + slope) * jnp.where(valid, 1, jnp.nan)

    return map_cells(cell, policy, arms)


def _held(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


@eqx.filter_custom_jvp
def _smoothed(policy: Policy, arms: Arms, *, regret: Any, width: float) -> Array:
    """Zero, with the slope of the regret smoothed over each of the policy's parameters."""
    return jnp.zeros(())


@_smoothed.def_jvp
def _smoothed_slope(primals: Any, tangents: Any, *, regret: Any, width: float) -> Any:
    policy, arms = primals
    leaves, specs = jax.tree.leaves(policy), specs_of(policy)

    def slope(i: int, direction: Array) -> Array:
        value, domain = leaves[i], specs[i].domain
        if domain.whole:
            ends = jnp.stack([value - direction, value + direction]).clip(domain.low, domain.high)
            low, high = lax.map(lambda x: regret(with_leaves(policy, {i: x}), arms), ends)
            return (high - low) / jnp.sum(ends[1] - ends[0])
        # E[z f(z)] = E|z| E[sign(z) f(z)] with |z| Rayleigh, so all nodes weigh the same.
        share = (jnp.arange(_SMOOTHING_NODES // 2).astype(float) + 0.5) / (_SMOOTHING_NODES // 2)
        radii, unit = jnp.sqrt(-2 * jnp.log(share)), own_unit(value)
        nodes = jnp.concatenate([radii, -radii])

        def at(z: Array) -> Array:
            changed = moved(value, width * z * direction, domain, unit)
            return regret(with_leaves(policy, {i: changed}), arms)

        rise = jnp.sum(jnp.sign(nodes) * lax.map(at, nodes)) / jnp.sum(jnp.abs(nodes))
        speed = jnp.sum(direction * pace(value, domain, unit))
        return jnp.where(speed == 0, jnp.nan, rise / (width * speed))

    change = jnp.zeros(())
    for i, tangent in enumerate(aligned(policy, tangents[0])):
        if tangent is not None:
            directions = jnp.eye(tangent.size).reshape(-1, *tangent.shape)
            change += jnp.sum(lax.map(functools.partial(slope, i), directions) * tangent.ravel())
    return jnp.zeros(()), change


def _in_turn(policy: Policy, arms: Arms, horizon: int) -> Array:
    passes, extra = divmod(horizon, arms.n_arms)
    return jnp.asarray(passes + (np.arange(arms.n_arms) < extra), float)


def _explore_then_commit(policy: ExploreThenCommit, arms: Any, horizon: int) -> Array:
    n_arms = arms.n_arms
    wanted = policy.passes(n_arms, jnp.int32(horizon))
    passes = jnp.clip(wanted, 1, max(horizon // n_arms, 1))
    if type(arms) is Gaussian:
        variance = jnp.sum(jnp.broadcast_to(arms.std, (2,)) ** 2) / passes
        lead, noisy = arms.means - arms.means[::-1], variance > 0
        spread = jnp.sqrt(jnp.where(noisy, variance, 1))
        chosen = jnp.where(noisy, ndtr(lead / spread), (1 + jnp.sign(lead)) / 2)
    else:
        chosen = _most_wins(arms.p, passes, max(horizon // n_arms, 1))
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
    return _chance_of_largest(law[..., None] * weights[None, None] / 2, below).sum(axis=(1, 2))


def _chance_of_largest(mass: Array, below: Array) -> Array:
    """Each arm's mass at a value, times the other arms' chances to lie below it. Arms lead."""
    others = (math.prod([*below[:arm], *below[arm + 1 :]]) for arm in range(len(mass)))
    return mass * jnp.stack([jnp.asarray(chance) for chance in others])


def _push_forward(policy: Any, arms: Any, horizon: int) -> Array:
    """Carry the law of the wins and losses through the rounds. The last count is implied."""
    n_arms = arms.n_arms
    states, sources = map(jnp.asarray, _states(2 * n_arms - 1, horizon - 1))
    chances = jnp.stack([arms.p, 1 - arms.p], axis=-1)
    sampling = _posterior_choice(policy, horizon) if isinstance(policy, Thompson) else None

    def choice(counts: Array, t: Array) -> Array:
        wins, losses = counts.reshape(n_arms, 2).T
        if sampling:
            return sampling(wins, losses)
        total = Sum(wins.astype(float), jnp.zeros(n_arms))
        tally = Tally(wins + losses, total, Spread(jnp.zeros(n_arms), total))
        now = Round(t, jnp.int32(horizon), Stream((word(0), word(0)), t))
        return choice_law(policy, tally, now)

    def play(law: Array, t: Array) -> tuple[Array, Array]:
        rest = t - states.sum(axis=-1, keepdims=True, dtype=jnp.int32)
        counts = jnp.where(rest >= 0, jnp.concatenate([states, rest], axis=-1), 0)
        pulled = law[:, None] * jax.vmap(choice, (0, None))(counts, t)
        flows = (pulled[..., None] * chances[None]).reshape(len(law), -1)
        arrivals = jnp.take_along_axis(flows[:, :-1], sources, 0, mode="fill", fill_value=0)
        return flows[:, -1] + arrivals.sum(axis=-1), pulled.sum(axis=0)

    start, rounds = jnp.zeros(len(states)).at[0].set(1), jnp.arange(horizon, dtype=jnp.int32)
    return lax.scan(jax.checkpoint(play), start, rounds)[1].sum(axis=0)


@functools.lru_cache(maxsize=4)
def _states(counts: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Every row of counts with sum up to `most`, and for each count the row that has one less."""
    states = np.zeros((1, 0), np.int32)
    for _ in range(counts):
        room = most + 1 - states.sum(axis=1)
        last = np.arange(room.sum()) - np.repeat(np.cumsum(room) - room, room)
        states = np.column_stack([np.repeat(states, room, axis=0), last]).astype(np.int32)
    # One less in a column keeps the rows' order, and maps those that have one onto those with room.
    with_room = np.flatnonzero(states.sum(axis=1) < most)
    sources = np.full(states.shape, len(states), np.int32)
    for column in range(counts):
        sources[states[:, column] > 0, column] = with_room
    return states, sources


def _posterior_choice(policy: Thompson, horizon: int) -> Callable[[Array, Array], Array]:
    """The chance that each arm's Beta draw is the largest, by quadrature over its logit."""
    a, b = lax.stop_gradient(policy.prior)
    scale = jnp.minimum(1, 2 * jnp.sqrt(1 / a + 1 / b))
    reach = jnp.minimum(8 * scale + 16 / jnp.minimum(a, b), 1e30)
    u = jnp.linspace(-1, 1, _POSTERIOR_NODES) * jnp.arcsinh(reach / scale)
    logit = (jnp.log(a / b) + scale * jnp.sinh(u))[None, None]
    seen = jnp.arange(horizon).astype(float)
    density = (policy.prior[0] + seen)[:, None, None] * jax.nn.log_sigmoid(logit)
    density += (policy.prior[1] + seen)[None, :, None] * jax.nn.log_sigmoid(-logit)
    mass = jax.nn.softmax(density + jnp.log(jnp.cosh(u))[None, None])
    padded = jnp.pad(mass, ((0, 0), (0, 0), (1, 1)))
    # The trapezoid rule, with Euler and Maclaurin's first correction.
    below = jnp.cumsum(mass, axis=-1) - mass / 2 - (padded[..., 2:] - padded[..., :-2]) / 24

    def choice(wins: Array, losses: Array) -> Array:
        chances = _chance_of_largest(mass[wins, losses], below[wins, losses]).sum(axis=-1)
        return chances / chances.sum()

    return choice
