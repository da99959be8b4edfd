"""Each arm's index and confidence interval through one run."""

from collections.abc import Callable
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import models
from ..arms.base import Arms
from ..models.one_parameter import OneParameter
from ..numerics.streams import Stream, key_words
from ..parameters import as_count, batch_shape, is_traced
from ..policies.base import Memory, Policy, Round
from ..policies.bayes_ucb import BayesUCB
from ..policies.elimination import SuccessiveElimination
from ..policies.imed import IMED
from ..policies.index import IndexPolicy, Stats
from ..policies.klucb import KLUCB
from ..policies.rescaled import Rescaled
from ..policies.robust import RobustUCB
from .simulation import simulate

MAX_CELLS = 20_000_000  # rounds times arms
_RECORDABLE = (IndexPolicy, KLUCB, IMED, RobustUCB, SuccessiveElimination)


class Recording(eqx.Module):
    """One run, as NumPy arrays. Row t is what the policy knew after t rounds, as it chose."""

    t: np.ndarray  # [T]: 0 to T - 1
    arm: np.ndarray  # [T]: the arm then chosen
    reward: np.ndarray  # [T]: what it paid
    pulls: np.ndarray  # [T, K]
    mean: np.ndarray  # [T, K]: NaN before the arm's first pull
    index: np.ndarray  # [T, K]: before the first pull, inf, or for IMED -inf
    lower: np.ndarray  # [T, K]
    upper: np.ndarray  # [T, K]
    active: np.ndarray  # [T, K]: False once the arm is eliminated


def record_indices(policy: Policy, arms: Arms, *, horizon: int | float, key: Any = 0) -> Recording:
    """Play the first run of `simulate`, and keep each arm's index and interval in every round.

    The interval's upper end is the index. For `KLUCB`, `BayesUCB` and `RobustUCB` its lower end is
    the same construction on the other side; for any other `IndexPolicy` it is as far below the
    mean as the index is above. `SuccessiveElimination` has mean ± radius. `IMED` pulls its
    smallest index and has no interval, so both ends are NaN. `Rescaled` is undone.

    Args:
        policy: One of those policies, with no grid of parameters.
        arms: A single instance.
        horizon: The rounds to play.
        key: An integer or a JAX key.
    """
    learner, offset, width = _unwrapped(policy)
    if is_traced((policy, arms, key)):
        raise TypeError("record_indices returns NumPy arrays, so it cannot run inside jit or vmap")
    if shape := batch_shape((policy, arms)):
        raise ValueError(f"record_indices follows one run, not a grid of shape {shape}")
    horizon = as_count(horizon, "horizon")
    if isinstance(arms, Arms) and horizon * arms.n_arms > MAX_CELLS:
        raise ValueError(
            f"record_indices keeps horizon × arms values, {horizon * arms.n_arms:,} here, "
            f"and the limit is {MAX_CELLS:,}"
        )
    trace = simulate(policy, arms, horizon=horizon, key=key, trace=True).trace
    assert trace is not None
    arm, reward = np.asarray(trace.arm[0]), np.asarray(trace.reward[0])
    index, lower, active = map(np.asarray, _replay(policy, arms.n_arms, arm, reward))

    pulled = arm[:, None] == np.arange(arms.n_arms)
    pulls, total = _sums_before(pulled), _sums_before(np.where(pulled, reward[:, None], 0.0), float)
    mean = np.where(pulls > 0, total / np.maximum(pulls, 1), np.nan)
    if isinstance(learner, IMED):
        upper = lower
    else:
        index = upper = offset + width * index
        lower = np.where(pulls > 0, offset + width * lower, -np.inf)
    return Recording(np.arange(horizon), arm, reward, pulls, mean, index, lower, upper, active)


def _unwrapped(policy: Any) -> tuple[Policy, Any, Any]:
    """The policy that chooses, and the offset and width of its units in those of the arms."""
    if isinstance(policy, Rescaled):
        inner, offset, width = _unwrapped(policy.policy)
        low, span = jax.device_get((policy.low, policy.high - policy.low))
        return inner, low + span * offset, span * width
    if not isinstance(policy, _RECORDABLE):
        names = ", ".join(kind.__name__ for kind in _RECORDABLE)
        raise TypeError(f"record_indices needs a policy with an index ({names}), not {policy!r}")
    return policy, 0.0, 1.0


def _sums_before(values: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    sums: np.ndarray = np.zeros(values.shape, dtype)
    np.cumsum(values[:-1], axis=0, dtype=dtype, out=sums[1:])
    return sums


@eqx.filter_jit
def _replay(policy: Policy, n_arms: int, arms: Any, rewards: Any) -> tuple[Array, Array, Array]:
    """Each round's indices, lower ends and active arms, in the learner's own units."""
    learner: Any = policy.learner
    stream = Stream(key_words(0), jnp.uint32(0))  # only ties draw on it, and the trace settles them
    mirror = _mirror(learner)

    def one_round(memories: tuple[Memory, Memory], play: tuple[Array, ...]) -> Any:
        (memory, mirrored), (t, arm, reward) = memories, play
        now, reward = Round(t, jnp.int32(len(arms)), stream), policy.translate(reward)
        active = jnp.ones(n_arms, bool)
        if isinstance(learner, SuccessiveElimination):
            memory, _ = learner.select(memory, now)
            mean, radius = memory.tally.mean, learner.radius(memory.tally, now.horizon)
            index, lower, active = mean + radius, mean - radius, memory.active
        else:
            memory, index = _scores(learner, memory, now)
            if mirror:
                mirrored, opposite = _scores(learner, mirrored, now)
                mirrored = learner.update(mirrored, arm, mirror(reward), stream)
                lower = mirror(opposite)
            elif isinstance(learner, IMED):
                index, lower = -index, jnp.full(n_arms, jnp.nan, float)
            elif isinstance(learner, KLUCB):
                stats, model = Stats.of(memory, now), cast(OneParameter, learner.model)
                level = learner.level(stats.pulls, stats.t, stats.horizon)
                lower = model.kl_lower(stats.mean, level)
            else:
                lower = 2 * memory.mean - index
        return (learner.update(memory, arm, reward, stream), mirrored), (index, lower, active)

    start = learner.start(n_arms)
    rounds = jnp.arange(len(arms), dtype=jnp.int32)
    return lax.scan(one_round, (start, start), (rounds, arms, rewards))[1]


def _scores(learner: Any, memory: Memory, now: Round) -> tuple[Memory, Array]:
    scores = learner.scores(memory, now)
    return (memory, scores) if isinstance(learner, IndexPolicy) else scores


def _mirror(learner: Policy) -> Callable[[Array], Array] | None:
    """The reflection of rewards that keeps the learner's assumptions and swaps its two ends."""
    model = getattr(learner, "model", None)
    if isinstance(learner, KLUCB) and isinstance(model, models.Bounded):
        return lambda reward: model.low + model.high - reward
    if isinstance(learner, BayesUCB):
        return lambda reward: 1 - reward
    if isinstance(learner, KLUCB | RobustUCB) and not isinstance(model, OneParameter):
        return jnp.negative
    return None
