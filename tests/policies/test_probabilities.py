"""`probabilities(state)` against how often `choose(state)` picks each arm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from tests.policies.test_conformance import POLICIES, WinStay
from tests.support import assert_within_error

DRAWS = 20_000
RECORD = [(0, 1.0), (1, 1.0), (2, 0.0), (0, 0.0), (1, 0.0), (2, 0.0)]  # arms 0 and 1 tie
MORE = [jb.Thompson(models.Gaussian()), jb.Thompson(models.Poisson()), jb.ExploreThenCommit(2)]
# These take long to compile, and their own tests follow their choices.
LEFT_OUT = jb.IDS, jb.OptimisticGittins, jb.KnowledgeGradient


class Noisy(jb.IndexPolicy):
    def index(self, stats):
        return stats.mean + stats.stream.spread(stats.mean.shape).normal() / jnp.sqrt(stats.pulls)


def state_after_record(policy, key):
    state, _ = policy.init(key, 3, 100)

    def play(state, played):
        return policy.record(state, *played)._replace(chosen=state.recorded + 1), None

    return jax.lax.scan(play, state, tuple(map(jnp.array, zip(*RECORD, strict=True))))[0]


def shares(policy, state):
    def choose(number):
        return policy.choose(state._replace(key=(number, number)))[1]

    return (
        np.bincount(jax.jit(jax.vmap(choose))(jnp.arange(DRAWS, dtype="uint32")), minlength=3)
        / DRAWS
    )


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "policy", [p for p in POLICIES + MORE if type(p) not in (WinStay, *LEFT_OUT)], ids=repr
)
def test_probabilities_are_those_of_choose(policy):
    state = jax.jit(state_after_record)(policy, jax.random.key(0))
    chances = np.asarray(jax.jit(policy.probabilities)(state), float)
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    assert_within_error(shares(policy, state), chances, np.sqrt(chances * (1 - chances) / DRAWS))


def test_a_random_index_draws_afresh_apart_from_its_ties():
    """It is Thompson sampling under a flat Gaussian prior."""
    state = state_after_record(Noisy(), jax.random.key(0))
    chances = np.asarray(MORE[0].probabilities(state))
    assert_within_error(shares(Noisy(), state), chances, np.sqrt(chances * (1 - chances) / DRAWS))


def test_stats_unpacks_into_five():
    pulls, *_, horizon = jb.Stats(1, 2, 3, 4, 5)
    assert (pulls, horizon) == (1, 5)


@pytest.mark.parametrize(
    "policy, message",
    [
        (Noisy(), "draws random"),
        (WinStay(), "WinStay is not"),
        (jb.Thompson(models.Bounded()), "closed form"),
    ],
    ids=["random index", "plain policy", "no density"],
)
def test_refusals(policy, message):
    with pytest.raises(NotImplementedError, match=message):
        jb.simulate(policy, jb.Bernoulli([0.5, 0.4]), horizon=5, observe=["probabilities"])
