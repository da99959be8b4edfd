"""How a policy shares out a batch, and how likely each arm is to be best."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..models.base import Model, Summary
from ..models.posteriors import gives
from ..numerics import programs
from ..numerics.selection import argmax
from ..numerics.streams import Stream, Words
from ..parameters import Group, overrides, plays_as
from ..policies.allocation import Allocation, propensities
from ..policies.base import State
from ..policies.explore_first import RoundRobin
from ..policies.unwrapping import unwrapped
from ..stopping.trial import Trial

DRAWS = 10_000  # where no probability has a formula


def next_shares(policy: Any, state: State) -> tuple[np.ndarray, bool]:
    """Its probabilities, or else the shares of its next choices, and whether those are draws."""
    try:
        if not policy.assumptions.schedule or isinstance(policy, Trial):
            return np.asarray(_chances_now(policy, state), float), False
    except NotImplementedError:
        pass
    rounds = -(-DRAWS // state.n_arms) * state.n_arms  # whole passes over the arms
    return np.asarray(_choices(policy, state, rounds)) / rounds, not policy.assumptions.schedule


def batch_shares(policy: Any, state: State, size: Array) -> Array:
    """Each arm's expected share of the next `size` rounds, if it `holds_through_batches`."""
    last = state.chosen + size.astype(state.chosen.dtype) - 1
    chances = _chances(policy, state._replace(chosen=last))
    if not plays_as(rule := unwrapped(policy).policy, [Allocation]):
        return chances
    in_turn = jnp.clip((rule.burn_in - state.chosen) / size, 0, 1)
    return in_turn / len(chances) + (1 - in_turn) * chances


def holds_through_batches(policy: Any, state: State) -> bool:
    """Whether it has probabilities that change only with its rewards, or as a burn-in ends."""
    if policy.assumptions.schedule:
        return isinstance(policy, Trial)
    if plays_as(rule := unwrapped(policy).policy, [Allocation]):
        policy = rule.policy
    try:
        return not _reads(_chances, policy, state, "chosen")
    except NotImplementedError:
        return False


def reads_horizon(policy: Any, state: State) -> bool:
    return _reads(lambda own, x: own.select(x.memory, x.round), policy, state, "horizon")


def _reads(function: Callable[[Any, State], Any], policy: Any, state: State, field: str) -> bool:
    def changed(value: Any) -> Any:
        return function(policy, state._replace(**{field: value}))

    return programs.depends(changed, getattr(state, field))


def _chances(policy: Any, state: State) -> Array:
    """Arms that take turns have even shares, though the next round's arm is certain."""
    if plays_as(unwrapped(policy).policy, [RoundRobin]):
        return jnp.full(state.n_arms, 1 / state.n_arms)
    return propensities(policy, state)


_chances_now = programs.jit(_chances)


@programs.jit
def _choices(policy: Any, state: State, rounds: int) -> Array:
    def choose(state: State, _: None) -> tuple[State, Array]:
        return policy.choose(state)

    return jnp.bincount(lax.scan(choose, state, length=rounds)[1], length=state.n_arms)


def has_posterior(model: Model) -> bool:
    return overrides(model, Model, "posterior")


@programs.jit
def probability_best(model: Model, summary: Summary, key: Words) -> tuple[Array, bool]:
    """Under the model's default prior, and whether it had to be drawn."""
    posterior = model.posterior(summary, Group(map(jnp.asarray, model.default_prior())))
    if gives(posterior, "probability_best"):
        return posterior.probability_best(), False

    def best(position: Array) -> Array:
        own, ties = Stream(key, position).split()
        return argmax(posterior.draw(own), ties)

    winners = lax.map(best, jnp.arange(DRAWS, dtype=jnp.uint32))
    return jnp.bincount(winners, length=len(summary.pulls)) / DRAWS, True
