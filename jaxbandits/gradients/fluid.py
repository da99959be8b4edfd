"""`fluid_regret`."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ..arms.base import Arms
from ..arms.precision import in_float64, precise
from ..models.ranks import upper_rank
from ..numerics import programs
from ..parameters import as_count, is_traced, is_valid, map_cells, plays_as
from ..policies.base import Policy, refuse
from ..policies.bayes_ucb import BayesUCB, quantile_rank
from ..policies.greedy import Greedy
from ..policies.imed import IMED
from ..policies.index import IndexPolicy, Stats
from ..policies.klucb import KLUCB
from ..policies.precision import needs_float64
from ..policies.unwrapping import keeps_tally, unwrapped
from ..simulation.requests import require_pair

MAX_HORIZON = 10**18


@precise
def fluid_regret(policy: Policy, arms: Arms, *, horizon: int | float) -> Float[Array, "*batch"]:
    """The regret of an index policy if every reward were its arm's mean.

    The pulls sum to the horizon and make all the indices equal, with at least one for each arm.
    This is a deterministic approximation, at a cost free of the horizon, and `jax.grad` gives its
    exact gradient. It leaves out bad luck, so it is poor for a policy that explores little.

    Args:
        policy: An `IndexPolicy` whose index for an arm does not rise with that arm's pulls or
            depend on the other arms' pulls, or `KLUCB` or `IMED` under a one-parameter model.
            It may be `Rescaled`. `Greedy` is refused, as all its regret is bad luck.
        arms: Any arm family.
        horizon: The number of rounds.
    """
    require_pair(policy, arms)
    if (rounds := as_count(horizon, "horizon")) > MAX_HORIZON:
        raise ValueError(f"horizon must be at most {MAX_HORIZON:.0e}, not {horizon}")
    if not is_traced((policy, arms)) and needs_float64(policy, arms, rounds):
        regret = in_float64(_fluid, policy, arms, np.asarray(rounds, float))
    else:
        regret = _fluid(policy, arms, jnp.asarray(float(rounds)))
    if not is_traced(regret) and np.isnan(regret).all():
        raise ValueError(
            f"an index of {type(policy).__name__} is NaN or infinite at t = horizon, where "
            "fluid_regret reads it with the arms' true means and variances; use expected_regret"
        )
    return regret


@programs.jit
def _fluid(policy: Policy, arms: Arms, horizon: Array) -> Array:
    def cell(policy: Any, arms: Arms) -> Array:
        n_arms = arms.n_arms
        stats = Stats(jnp.ones(n_arms), arms.means, jnp.zeros(n_arms), horizon, horizon)
        if _reads_variance(policy, stats):  # never quite 0, where a square root has no slope
            stats = stats._replace(variance=arms.variances + 1e-30)
        pulls = _balanced_pulls((policy, stats))
        valid = is_valid((policy, arms), policy.assumptions.requirements(arms.hull))
        valid &= jnp.isfinite(_index(policy, stats, stats.pulls)).all()
        pulls = jnp.where(horizon > n_arms, pulls, horizon / n_arms)
        return arms.regret(pulls) * jnp.where(valid, 1, jnp.nan)

    return map_cells(cell, policy, arms)


def _reads_variance(policy: Any, stats: Stats) -> bool:
    _index(policy, stats, stats.pulls)  # which refuses a policy that may have no `start`
    return getattr(policy.start(len(stats.pulls)), "spread", None) is not None


def _index(policy: Policy, stats: Stats, pulls: Array) -> Array:
    """Each arm's index, on any scale that keeps their order, at pulls that need not be whole."""
    own, step = (inner := unwrapped(policy)).policy, inner.step
    if plays_as(own, [Greedy]):
        raise TypeError(
            "Greedy's regret comes from bad luck, which fluid_regret leaves out; "
            "use expected_regret"
        )
    kind = plays_as(own, [BayesUCB, KLUCB, IMED, IndexPolicy])
    if kind is None or step is None or not keeps_tally(own):
        wanted = "an IndexPolicy, or KLUCB or IMED under a one-parameter model"
        named = policy if step is None else own
        refuse(named, TypeError, f"fluid_regret needs {wanted}", "; use expected_regret")
    mean, variance = inner.translate(stats.mean), stats.variance / step**2
    stats = stats._replace(pulls=pulls, mean=mean, variance=variance)
    if kind is KLUCB:
        return upper_rank(own.model, stats, own.threshold_at(pulls, stats.t, stats.horizon))[1]
    if kind is IMED:
        return -own.divergence_index(stats, pulls)[1]
    return quantile_rank(stats) if kind is BayesUCB else own.index(stats).astype(float)


def _bisect(beyond: Callable[[Array], Array], low: Array, high: Array) -> tuple[Array, Array]:
    """Close in on the point up to which `beyond` says that the answer lies further on."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        further = beyond(middle)
        return jnp.where(further, middle, ends[0]), jnp.where(further, ends[1], middle)

    return lax.fori_loop(0, jnp.finfo(low.dtype).nmant + 16, halve, (low, high))


@eqx.filter_custom_jvp
def _balanced_pulls(inputs: tuple[Any, Stats]) -> Array:
    policy, stats = inputs
    most = jnp.full_like(stats.pulls, stats.horizon)

    def pulls_at(level: Array) -> Array:
        def above(log_pulls: Array) -> Array:
            return _index(policy, stats, jnp.exp(log_pulls)) > level

        return jnp.exp(_bisect(above, jnp.zeros_like(most), jnp.log(most))[0])

    lowest, highest = (_index(policy, stats, pulls).max() for pulls in (most, stats.pulls))
    low, high = _bisect(lambda level: pulls_at(level).sum() > stats.horizon, lowest, highest)
    # A leader's index is flat to rounding, so the arms that would take more share what is left.
    pulls = pulls_at(high)
    eager = _index(policy, stats, pulls) >= low
    room = jnp.where(eager & (stats.mean == stats.mean.max()), 1.0, 0.0)
    room = jnp.where(room.any(), room, jnp.maximum(pulls_at(low) - pulls, 1e-30))
    return pulls + (stats.horizon - pulls.sum()) * room / room.sum()


@_balanced_pulls.def_jvp
def _balanced_pulls_slope(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Keep the indices equal and the sum fixed. An arm with its one forced pull stays put."""
    ((policy, stats),), pulls = primals, _balanced_pulls(*primals)
    # Past some count an index such as MOSS's is the bare mean, and its formula has no slope.
    flat = _index(policy, stats, pulls) == unwrapped(policy).translate(stats.mean)
    sloped = jnp.where(flat, 1, pulls)

    def index(inputs: tuple[Any, Stats], pulls: Array = sloped) -> Array:
        seen = unwrapped(inputs[0]).translate(inputs[1].mean)
        return jnp.where(flat, seen, _index(*inputs, pulls))

    fall = -jax.jvp(lambda pulls: index(primals[0], pulls), (sloped,), (sloped,))[1]
    _, rise = eqx.filter_jvp(index, primals, tangents)
    rise = jnp.zeros_like(pulls) if rise is None else rise
    give = jnp.where(pulls > 1, pulls / stats.horizon / jnp.maximum(fall, 1e-15), 0)
    share = give / jnp.maximum(give.sum(), 1e-30)
    # The arm that gives most takes up the others' changes, which spares a huge factor times 0.
    slack = jnp.arange(len(pulls)) == jnp.argmax(give)
    free = jnp.where(slack | flat, 0, give) * stats.horizon
    change = free * (rise - jnp.sum(share * rise))
    return pulls, change - jnp.where(slack, change.sum(), 0)
