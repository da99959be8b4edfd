"""Small inputs on which a simulator is easily wrong."""

import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.execution import executor

COINS = jb.Bernoulli([0.9, 0.6])


def calling_back(number):
    like = jax.ShapeDtypeStruct((), jnp.float32)
    return {"x": lambda run: jax.pure_callback(lambda t: np.float32(number), like, run.t)}


def test_a_program_does_not_outlive_the_function_that_it_calls(tmp_path):
    for number in (1, 2):
        found = jb.simulate(jb.RoundRobin(), COINS, horizon=2, observe=calling_back(number))
        assert (found.observed["x"] == number).all()
    settings = {"policies": ["RoundRobin"], "arms": COINS, "horizon": 2, "out": tmp_path}
    jb.sweep(observe=calling_back(1), runs=1, **settings)
    with pytest.raises(ValueError, match="changed: code of RoundRobin"):
        jb.sweep(observe=calling_back(2), runs=2, **settings)
    assert jb.sweep(observe=calling_back(1), runs=2, **settings)["done"].all()


@pytest.mark.parametrize(
    "arm, reward, message",
    [
        (7, 1, "from 0 to 3, not 7"),
        (-1, 1, "not -1"),
        (0.5, 1, "whole number"),
        (0, np.nan, "finite"),
        (0, 68, r"given 68.*in \[0, 1\]"),
        ([0, 1], [1, 1], "one arm and one reward"),
    ],
)
def test_record_refuses_what_cannot_have_happened(arm, reward, message):
    policy = jb.Wrapper(jb.KLUCB())
    state = jax.eval_shape(lambda key: policy.init(key, 4, 100)[0], jax.random.key(0))
    with pytest.raises(ValueError, match=message):
        policy.record(state, np.asarray(arm), np.asarray(reward))


def test_the_default_exploration_has_its_exact_length():
    horizon, policy = 16_823, jb.Rescaled(jb.ExploreThenCommit(), 0, 1)
    assert np.ceil(((horizon / 2) ** 2 * np.log(horizon)) ** (1 / 3)) == 884
    assert jb.simulate(policy, jb.Bernoulli([1, 0]), horizon=horizon).pulls[0, 1] == 884

    def play(carry, _):
        return policy.step(carry[0], 1.0 - carry[1]), carry[1]

    @jax.jit
    def own_loop(key):
        return jax.lax.scan(play, policy.init(key, 2, horizon), length=2000)[1].sum()

    assert own_loop(jax.random.key(0)) == 884


def test_a_random_index_may_hand_its_stats_to_a_jitted_helper():
    def noisy(stats):
        return stats.mean + stats.stream.spread(stats.mean.shape).normal() / stats.pulls

    def pulls(formula):
        class Noisy(jb.IndexPolicy):
            def index(self, stats):
                return formula(stats)

        return jb.simulate(Noisy(), COINS, horizon=50, runs=4).pulls

    np.testing.assert_array_equal(pulls(jax.jit(noisy)), pulls(noisy))


def test_calls_lengthen_despite_a_fixed_cost(monkeypatch):
    """By this clock, a call takes a second however few its rounds."""
    clock = types.SimpleNamespace(perf_counter=itertools.count().__next__)
    monkeypatch.setattr(executor, "time", clock)
    calls = []
    size = {"horizon": 100_000, "save_at": [100_000], "feedback": jb.Feedback(7777)}
    jb.simulate(jb.Greedy(), COINS, progress=calls.append, **size)
    assert sum(calls) == 100_000 and len(calls) < 10


def test_rewards_that_are_no_numbers_are_refused():
    class Broken(jb.Gaussian):
        def sample(self, stream):
            return jnp.log(stream.normal())

    with pytest.raises(ValueError, match="a reward was NaN or infinite"):
        jb.simulate(jb.RoundRobin(), Broken([0, 1]), horizon=50)
