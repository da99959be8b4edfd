"""The loop stays one kernel, and the forms that keep it so give exactly what JAX gives."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandits as jb
from jaxbandits.engine.lanes import across_lanes, one_kernel
from jaxbandits.numerics import backend

pytestmark = [
    pytest.mark.every_jax,
    pytest.mark.skipif(not backend.on_cpu(), reason="these forms are for the CPU"),
]

TEN_ARMS = jb.Bernoulli([0.1, 0.05, 0.05, 0.05, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01])
MARK = "xla_cpu_small_call"


def extremes(x, n):
    kinds = x, x > 0, x.clip(-9, 9).astype(jnp.int8), x.reshape(2, 3)
    found = [(each.argmax(0), each.argmin(-1)) for each in kinds]
    return found, x[:1].argmax(), jnp.full(3, -jnp.inf).argmax(), jnp.tile(x, 9).argmin()


def updates(x, n):
    at, table, flags = x.at[n], x.reshape(2, 3), x > 0
    return (
        (at.set(7), at.add(2), at.subtract(x[0]), at.multiply(3), at.min(0.5), at.max(0.5)),
        (at.set(7, mode="clip"), at.add(2, mode="drop"), at.set(7, wrap_negative_indices=False)),
        (x.at[n.astype(jnp.uint8)].set(7), jnp.arange(99).at[n.astype(jnp.int8)].add(1)),
        (table.at[n].set(x[:3]), table.at[:, n].add(x[:2]), table.at[n // 2, n % 4].set(7)),
        (table.at[n, 1:].set(7), x.at[2:4].set(7), flags.at[n].set(True)),
        lax.dynamic_update_slice(x, x[:1] + 1, (n,)),
    )


def reads(x, n):
    table = x.reshape(2, 3)
    return x[n], (x > 0)[n], table[n], table[:, n], table[n // 2, n], x[n.astype(jnp.uint8)]


def nested(x, n):
    def lower(y):
        return y.at[y.argmax()].add(-1)

    return (
        lax.fori_loop(0, n, lambda _, y: lower(y), x),
        lax.scan(lambda y, _: (lower(y), y.argmin()), x, length=3),
        lax.switch(jnp.int32(1), [jnp.negative, jax.jit(lower)], x),
    )


def left_alone(x, n):
    keys = jax.random.split(jax.random.key(0), 3)
    return (
        x.at[n].apply(jnp.negative),
        x.at[jnp.stack([n, n, 0])].add(1),
        lax.dynamic_update_slice(x, x[:2], (n,)),
        jnp.zeros(5000).at[n].set(x[0]),
        jax.random.key_data(keys.at[n].set(keys[n + 1])),
    )


@pytest.mark.parametrize("function", [extremes, updates, reads, nested, left_alone])
def test_ties_nan_and_any_index_behave_as_in_jax(function):
    random, pool = np.random.default_rng(0), [-np.inf, -1, -0.0, 0, 1, 1, np.inf, np.nan]
    places = np.resize(np.int32([*range(-8, 9), -(2**31), 255, 262]), 64)
    lanes = np.float32(random.choice(pool, (64, 6))), places

    def each(function):
        return jax.tree.map(lambda *x: np.stack(x), *map(jax.jit(function), *lanes))

    def same(found, expected):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert (np.signbit(found) == np.signbit(expected))[expected == 0].all()

    expected = each(function)
    in_step = jax.jit(lambda x: one_kernel(across_lanes(lambda lane: function(*lane)), x))
    jax.tree.map(same, in_step(lanes), expected)
    jax.tree.map(same, each(lambda *lane: one_kernel(function, *lane)), expected)


class Indexing(jb.Learner):
    def start(self, n_arms):
        return jnp.ones(n_arms), jnp.zeros(n_arms, int)

    def update(self, memory, arm, reward, stream):
        values, pulls = memory
        return values.at[arm].set((values[arm] + reward) / 2), pulls.at[arm].add(1)

    def select(self, memory, now):
        values, pulls = memory
        return memory, jnp.where(now.t % 4 == 0, jnp.argmin(pulls), jnp.argmax(values))


class Sorting(Indexing):
    def select(self, memory, now):
        return memory, jnp.argsort(memory[0])[-1]


def lowered(policy, runs):
    play = jax.jit(lambda: jb.simulate(policy, TEN_ARMS, horizon=1000, runs=runs).regret)
    return play.lower().as_text()


@pytest.mark.slow_after_first
@pytest.mark.parametrize("runs", [1, 64])
def test_a_learner_that_indexes_plays_as_in_numpy(runs):
    trace = jb.simulate(Indexing(), TEN_ARMS, horizon=60, runs=runs, trace=True).trace
    for arms, rewards in zip(np.asarray(trace.arm), np.asarray(trace.reward), strict=True):
        values, pulls = np.ones(10, np.float32), np.zeros(10)
        for t, (arm, reward) in enumerate(zip(arms, rewards, strict=True)):
            assert arm == (pulls.argmin() if t % 4 == 0 else values.argmax())
            values[arm], pulls[arm] = (values[arm] + reward) / 2, pulls[arm] + 1


BUILT_IN = [
    *(jb.RoundRobin(), jb.Greedy(), jb.ExploreThenCommit(), jb.EpsilonGreedy()),
    *(jb.DecayingEpsilonGreedy(), jb.SuccessiveElimination(), jb.UCB(), jb.MOSS(), jb.UCBTuned()),
    *(jb.UCBV(), jb.KLUCB(), jb.IMED(), jb.Thompson(), jb.BayesUCB(), jb.RobustUCB(1, 1)),
    *(jb.Boltzmann(0.1), jb.SoftElim(0.5), jb.TopTwo(), jb.TrackAndStop()),
    *(jb.SuccessiveRejects(), jb.SequentialHalving()),
]


@pytest.mark.parametrize(
    "policy, runs",
    [*((each, 64) for each in BUILT_IN), (Indexing(), 64), (Indexing(), 1)],
    ids=repr,
)
def test_the_loop_is_one_kernel(policy, runs, caplog):
    with caplog.at_level(logging.INFO, "jaxbandits"):
        assert lowered(policy, runs).count(MARK) == 2  # `begin` and `advance`
    assert "one kernel" not in caplog.text


def test_the_log_names_the_operation_that_does_not_fit(caplog):
    with caplog.at_level(logging.INFO, "jaxbandits"):
        lowered(Sorting(), 64)
    assert [message.split(": ")[-1] for message in caplog.messages] == ["sort"]
