import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.simulation.requests import job_for
from tests.policies.test_conformance import WinStay
from tests.support import assert_within_error

ARMS, COINS = jb.Uniform([0, 0.1, 0.3], [1, 0.9, 0.5]), jb.Bernoulli([0.9, 0.6])
NAMES = ["pulls", "total", "mean", "variance"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        jb.UCB(),
        jb.UCBV(),
        jb.Thompson(),
        jb.KLUCB(batch=0.5),
        jb.Rescaled(jb.UCB(), -1, 2),
        WinStay(),
    ],
    ids=repr,
)
def test_observed_values_are_those_of_the_trace(policy):
    size = {"horizon": 400, "runs": 13, "save_at": [1, 2, 150]}
    result = jb.simulate(policy, ARMS, observe=NAMES, **size)
    plain = jb.simulate(policy, ARMS, trace=True, **size)
    np.testing.assert_array_equal(result.regret, plain.regret)
    arm, reward = np.asarray(plain.trace.arm), np.asarray(plain.trace.reward, float)
    for run, column, a in np.ndindex(13, 4, 3):
        own = reward[run, : result.t[column]][arm[run, : result.t[column]] == a]
        moments = (own.mean(), own.var()) if len(own) else (np.nan, np.nan)
        found = [result.observed[name][run, column, a] for name in NAMES]
        np.testing.assert_allclose(found, [len(own), own.sum(), *moments], 1e-4, 1e-7)
    assert result.observed["pulls"].dtype == np.int64 and plain.observed == {}


@pytest.mark.slow
def test_functions_of_a_run_on_a_grid_and_under_jit():
    policy, observe = (
        jb.EpsilonGreedy([0.2, 1]),
        {
            "share": lambda run: run.pulls / run.t,
            "pair": lambda run: (run.state.recorded, run.mean[0] > 0.5),
            "chances": "probabilities",
        },
    )

    def play():
        return jb.simulate(policy, COINS, horizon=50, runs=13, observe=observe)

    result = play()
    np.testing.assert_allclose(result.observed["share"][..., -1, :], result.pulls / 50, 1e-6)
    assert (result.observed["pair"][0] == result.t).all() and result.observed["pair"][
        1
    ].dtype == bool
    chances = result.observed["chances"]
    assert chances.shape == (2, 13, 50, 2) and (chances[1] == 0.5).all()
    assert set(chances[0].ravel().round(5)) <= set(np.float32([0.1, 0.5, 0.9]))
    jax.tree.map(np.testing.assert_allclose, jax.jit(play)().observed, result.observed)


def test_probabilities_are_those_of_the_next_round():
    seen = jb.simulate(jb.RoundRobin(), ARMS, horizon=7, observe="probabilities").observed
    assert seen["probabilities"][0].argmax(axis=-1).tolist() == [1, 2, 0, 1, 2, 0, 1]


def test_leaps_are_observed():
    size = {"horizon": 1e10, "runs": 200, "save_at": [1000], "method": "leap"}
    result = jb.simulate(jb.RoundRobin(), COINS, observe=NAMES, **size)
    pulls, total, mean, variance = map(result.observed.get, NAMES)
    assert (pulls == [[500], [5 * 10**9]]).all()
    np.testing.assert_allclose(total.sum(axis=-1), result.reward, 1e-6)
    np.testing.assert_allclose(variance, mean * (1 - mean), 1e-5)
    assert_within_error(mean[:, 0].mean(axis=0), [0.9, 0.6], np.sqrt(np.array([0.09, 0.24]) / 1e5))
    with pytest.raises(ValueError, match="keeps no state"):
        jb.simulate(jb.UCB(), COINS, observe=["probabilities"], **size)


def test_what_is_not_read_is_not_carried():
    def kept(policy, observe):
        required = job_for(policy, COINS, horizon=9, observe=observe).trace_info.required
        return {name for name, wanted in required._asdict().items() if wanted}

    assert kept(jb.UCB(), None) == set()
    assert kept(jb.UCB(), ["pulls", "mean"]) == {"total"}  # which its own memory holds
    assert kept(jb.Thompson(), {"most": lambda run: run.pulls.max()}) == {"arm_stats"}
    assert kept(jb.UCB(), ["variance"]) == {"arm_stats", "total", "variance"}


def test_a_new_lambda_with_the_same_formula_compiles_nothing(compilations):
    counts = []
    for _ in range(2):
        jb.simulate(jb.UCB(), COINS, horizon=9, observe={"top": lambda run: run.pulls.max() + 17})
        counts.append(compilations())
    assert counts[0] > 0 and counts[1] == 0


@pytest.mark.parametrize(
    "observe, error, message",
    [
        (["means"], ValueError, "'means' is no function, and not one of t, pulls"),
        ([lambda run: run.t], TypeError, "a name, as in"),
        (True, TypeError, "must list names"),
        ({"x": lambda run: None}, TypeError, "x must give arrays"),
        ({"x": lambda run: jnp.zeros(10**5)}, ValueError, "GiB.*observe less"),
    ],
)
def test_refusals(observe, error, message):
    with pytest.raises(error, match=message):
        jb.simulate(jb.UCB(), COINS, horizon=1000, runs=1000, observe=observe)
