"""Expected pulls, from the law of the arms' wins and losses, carried forward round by round.

A state is a row of counts: each arm's wins and losses, but for the last, which the round implies.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arms.gaps import exact_means
from ..compiler import DoesNotFit, HostKernel, Kernel
from ..compiler.host import host_target
from ..engine.execution.progress import Progress
from ..numerics import backend, programs
from ..parameters import batch_shape, split_cells
from ..policies.counts import BernoulliCounts
from .probabilities import Duels, posteriors_of, probabilities

_UNLIKELY = 1e-20  # all such states together would add under 1e-9 to any pulls
_CHUNK = 2**13


def n_states(n_arms: int, horizon: int) -> int:
    return math.comb(horizon + 2 * n_arms - 2, horizon - 1)


def push_forward(policy: Any, arms: Any, horizon: int) -> Array:
    """Through every state in every round, which JAX can trace and differentiate."""
    # Without the barrier, XLA would slowly sum the states while it compiles.
    states, sources = lax.optimization_barrier(_recent_states(2 * arms.n_arms - 1, horizon - 1))
    chances = jnp.stack([arms.means, 1 - arms.means], axis=-1)
    posteriors = posteriors_of(policy, horizon)

    def play(law: Array, t: Array) -> tuple[Array, Array]:
        choice = functools.partial(_choice, policy, posteriors, t, horizon)
        pulled = law[:, None] * jax.vmap(choice)(states)
        flows = (pulled[..., None] * chances[None]).reshape(len(law), -1)
        arrivals = jnp.take_along_axis(flows[:, :-1], sources, 0, mode="fill", fill_value=0)
        return flows[:, -1] + arrivals.sum(axis=-1), pulled.sum(axis=0)

    start, rounds = jnp.zeros(len(states)).at[0].set(1), jnp.arange(horizon, dtype=jnp.int32)
    return lax.scan(jax.checkpoint(play), start, rounds)[1].sum(axis=0)


def push_forward_on_host(policy: Any, arms: Any, horizon: int, done: Progress) -> np.ndarray:
    """For a concrete grid, through only the states that runs reach, in NumPy's float64."""
    shape, n_arms = batch_shape((policy, arms)), arms.n_arms
    states, sources = _states(2 * n_arms - 1, horizon - 1)
    targets = np.zeros((2 * n_arms - 1, len(states) + 1), np.int32)
    for target, source in zip(targets, sources.T, strict=True):
        target[source] = np.arange(len(states))
    rest, compiled = eqx.filter(policy, eqx.is_array, inverse=True), None

    def choice(shared: Any, state: Array) -> Array:
        return _choice(eqx.combine(shared[0], rest), shared[1], shared[2], horizon, state)

    def pulls(policy: Any, means: np.ndarray) -> np.ndarray:
        nonlocal compiled
        posteriors = jax.device_get(programs.jit(posteriors_of)(policy, horizon))
        law, total = np.zeros(len(states)), np.zeros(n_arms)
        law[0] = 1
        for t in range(horizon):
            known = Duels.of(posteriors, t, len(law)) if posteriors and n_arms == 2 else posteriors
            shared = eqx.filter(policy, eqx.is_array), known, np.int32(t)
            compiled = compiled or _for_many(choice, shared, states[0])
            later = np.zeros(len(law))
            reached = np.flatnonzero(law > _UNLIKELY)
            for rows in np.split(reached, range(_CHUNK, len(reached), _CHUNK)):
                chances = compiled(shared, states.take(rows, axis=0))
                pulled = np.array(chances.T, float, order="C")
                pulled *= law[rows] / pulled.sum(axis=0)
                total += pulled.sum(axis=1)
                for count, chance in enumerate(np.stack([means, 1 - means], axis=1).flat):
                    after = targets[count].take(rows) if count < len(targets) else rows
                    np.add.at(later, after, chance * pulled[count // 2])
            if np.isnan(total).any():
                break
            law = later
            done(1)
        return total

    means = np.broadcast_to(exact_means(arms), (*shape, n_arms)).reshape(-1, n_arms)
    cells = (eqx.combine(*split_cells(policy, shape, cell)) for cell in range(len(means)))
    return np.reshape(list(map(pulls, cells, means)), (*shape, n_arms))


def _choice(policy: Any, posteriors: Any, t: Array, horizon: int, state: Array) -> Array:
    """A state's probabilities. One that this round cannot have yet stands for the first."""
    rest = t - state.sum(dtype=jnp.int32)
    wins, losses = jnp.where(rest >= 0, jnp.append(state, rest), 0).reshape(-1, 2).T
    counts = BernoulliCounts(wins + losses, wins.astype(float))
    return probabilities(policy, posteriors, counts, t, horizon)


def _for_many(function: Any, shared: Any, state: np.ndarray) -> Callable[[Any, Any], np.ndarray]:
    """`vmap(function, (None, 0))` for up to a chunk of states, in the kernel if it fits."""
    try:
        with backend.compiling_for(backend.KERNEL):
            target = host_target(_CHUNK, ragged=True, brief=False)
            return HostKernel(Kernel(function, shared, state), target).compile()
    except DoesNotFit:
        mapped, size = jax.jit(jax.vmap(function, (None, 0))), (_CHUNK, len(state))
        return lambda shared, some: np.asarray(mapped(shared, np.resize(some, size)))[: len(some)]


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


_recent_states = functools.lru_cache(maxsize=4)(_states)
