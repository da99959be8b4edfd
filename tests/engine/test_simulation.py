import dataclasses
import os
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.engine.execution.executor import Task, execute
from jaxbandits.engine.execution.tiles import choose_tiling
from jaxbandits.simulation.requests import job_for
from tests.support import ROOT, assert_within_error

COINS = jb.Bernoulli([0.9, 0.6])


def assert_same(one, other):
    jax.tree.map(np.testing.assert_array_equal, one, other)


def test_result_shapes_and_summaries():
    result = jb.simulate(jb.UCB(), COINS, horizon=1e5, runs=1e2)
    assert result.t[0] == 1 and result.t[-1] == 100_000 and 90 <= len(result.t) <= 110
    assert result.regret.shape == result.reward.shape == (100, len(result.t))
    for counts in (result.t, result.pulls):
        assert isinstance(counts, np.ndarray) and counts.dtype == np.int64
    regret = np.asarray(result.regret, float)
    np.testing.assert_allclose(result.mean, regret.mean(axis=0))
    np.testing.assert_allclose(result.stderr, stats.sem(regret), atol=1e-12)
    np.testing.assert_allclose(
        result.quantile([0.5, 1]), [np.median(regret, 0), regret.max(0)], 1e-6
    )


def test_difference_is_paired():
    one, other = (jb.simulate(jb.UCB(alpha), COINS, horizon=500, runs=200) for alpha in (2, 1.9))
    gap = np.asarray(one.regret, float) - np.asarray(other.regret)
    difference = one.difference(other)
    np.testing.assert_allclose(difference.mean, gap.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(difference.stderr, stats.sem(gap), atol=1e-6)
    assert difference.stderr[-1] < one.stderr[-1] / 2
    with pytest.raises(ValueError, match="same horizon"):
        one.difference(jb.simulate(jb.UCB(), COINS, horizon=501, runs=200))


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "policy, arms, method",
    [
        (jb.Thompson(), COINS, "step"),
        (jb.KLUCB(batch=0.1), jb.Uniform([0, 0.1], 1), "step"),
        (jb.UCB(), COINS, "leap"),
    ],
)
def test_outcomes_do_not_depend_on_runs_save_at_or_pauses(policy, arms, method, monkeypatch):
    options = {"horizon": 1500, "method": method}
    whole = jb.simulate(policy, arms, runs=100, **options)
    monkeypatch.setattr("jaxbandits.engine.execution.executor._CALL_SECONDS", 0)
    monkeypatch.setattr("jaxbandits.engine.execution.executor.cores", lambda: 1)
    assert_same(jb.simulate(policy, arms, runs=100, **options), whole)
    part = jb.simulate(policy, arms, runs=70, save_at=np.arange(1490, 0, -10), **options)
    assert part.t.tolist() == list(range(10, 1501, 10))
    assert_same(part.pulls, whole.pulls[:70])
    assert_same(part.reward[:, -1], whole.reward[:70, -1])
    assert_same(part.regret[:, np.isin(part.t, whole.t)], whole.regret[:70, whole.t % 10 == 0])


def test_a_grid_shares_luck_across_parameters_and_not_across_instances():
    policy, arms = jb.UCB(jnp.array([0.5, 2, 0.5])[:, None]), jb.Bernoulli([[0.9, 0.6]] * 2)
    grid = jb.simulate(policy, arms, horizon=300, runs=100)
    assert grid.pulls.shape == (3, 2, 100, 2) and grid.mean.shape == (3, 2, len(grid.t))
    assert_same(grid.regret[0], grid.regret[2])
    assert_same(grid.pulls[1, 0], jb.simulate(jb.UCB(2), COINS, horizon=300, runs=100).pulls)
    assert_within_error(np.corrcoef(grid.reward[1, :, :, -1])[0, 1], 0, 100**-0.5)
    job = job_for(jb.UCB(2), COINS, horizon=300, runs=100, instances=np.array(1))
    for width in (None, 1):
        pulls = np.zeros((100, 2))
        for block in execute([Task(job, np.arange(60, 100), choose_tiling(job, width))]):
            pulls[block.lanes] = block.report.final.pulls
        assert_same(pulls[60:], grid.pulls[1, 1, 60:])


def test_a_parameter_for_each_arm_is_not_a_grid():
    class Biased(jb.IndexPolicy):
        bias: jax.Array = jb.parameter(ndim=1)

        def index(self, stats):
            return self.bias

    result = jb.simulate(Biased([[0, 1], [1, 0]]), COINS, horizon=10)
    assert result.pulls.tolist() == [[[1, 9]], [[9, 1]]]


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_new_values_do_not_recompile(compilations, engine):
    def count(alpha, means, **options):
        jb.simulate(jb.UCB(alpha), jb.Bernoulli(means), engine=engine, **options)
        return compilations()

    assert count(2, np.linspace(0.1, 0.9, 19), horizon=300, runs=100) > 0
    assert count(0.7, np.linspace(0.4, 0.2, 19), horizon=400, runs=90, key=5) == 0


@pytest.mark.slow
@pytest.mark.every_jax
def test_inside_jit_and_vmap():
    @jax.jit
    @jax.vmap
    def traced(p, key):
        return jb.simulate(jb.KLUCB(), jb.Bernoulli(p), horizon=200, runs=70, key=key, trace=True)

    result = traced(jnp.array([[0.9, 0.6], [0.9, 1.2]]), jnp.array([4, 4]))
    direct = jb.simulate(jb.KLUCB(), COINS, horizon=200, runs=70, key=4, trace=True)
    first = jax.tree.map(lambda field: field[0], result)
    np.testing.assert_allclose(first.regret, direct.regret, 1e-6)  # traced gaps are float32's
    assert_same(dataclasses.replace(first, regret=direct.regret), direct)
    assert np.isnan(result.regret[1]).all() and np.isnan(result.reward[1]).all()


def test_arms_outside_the_model_give_nan_under_a_trace():
    def regret(high):
        return jb.simulate(jb.IMED(), jb.Uniform([0, 0.5], high[:, None]), horizon=9).mean[:, -1]

    assert np.isnan(jax.jit(regret)(jnp.array([1, 1.5]))).tolist() == [False, True]


def test_differentiating_the_simulation_is_refused():
    with pytest.raises(TypeError, match="expected_regret"):
        jax.grad(lambda a: jb.simulate(jb.UCB(a), COINS, horizon=10).mean[-1])(2.0)


def test_a_nan_index_is_an_error():
    class Broken(jb.IndexPolicy):
        def index(self, stats):
            return jnp.sqrt(5 - stats.pulls)

    with pytest.raises(ValueError, match="Broken chose no valid arm"):
        jb.simulate(Broken(), COINS, horizon=30, runs=20)


def test_ties_are_fair_afresh_each_round():
    trace = jb.simulate(
        jb.Greedy(), jb.Bernoulli([0, 0, 0]), horizon=400, runs=32, trace=True
    ).trace
    arm = np.asarray(trace.arm)[:, 3:]
    pairs = np.bincount((3 * arm[:, :-1:2] + arm[:, 1::2]).ravel())
    assert_within_error(pairs / pairs.sum(), 1 / 9, np.sqrt(8 / 81 / pairs.sum()))


def test_equal_arms_cost_nothing():
    assert not jb.simulate(jb.UCB(), jb.Bernoulli([0.5, 0.5]), horizon=300, runs=100).regret.any()


def test_sums_neither_drift_nor_stall():
    result = jb.simulate(jb.RoundRobin(), jb.Bernoulli([1.0, 0.9]), horizon=4e7)
    assert result.pulls.tolist() == [[20_000_000, 20_000_000]]
    assert result.regret[0, -1] == pytest.approx(2e6, rel=1e-6)
    assert_within_error(result.reward[0, -1], 38e6, np.sqrt(2e7 * 0.09), rounding=1e-7)


def test_degenerate_sizes():
    lone = jb.simulate(jb.UCB(), jb.Bernoulli([0.3]), horizon=1)
    assert lone.pulls.tolist() == [[1]] and lone.mean == 0 and np.isnan(lone.stderr).all()
    short = jb.simulate(jb.UCB(), jb.Bernoulli([0.1] * 5), horizon=3, runs=50_000)
    assert short.pulls.max() == 1
    assert_within_error(short.pulls.mean(axis=0), 0.6, np.sqrt(0.24 / 50_000))


def test_float64_is_used_when_enabled():
    with jax.enable_x64():
        result = jb.simulate(jb.Thompson(), jb.Bernoulli([0.9, 0.6]), horizon=100, runs=100)
    assert result.regret.dtype == np.float64
    np.testing.assert_allclose(np.asarray(result.regret)[:, -1], 0.3 * result.pulls[:, 1], 1e-12)


def test_progress_counts_every_round(capsys):
    amounts = []
    jb.simulate(jb.UCB(), COINS, horizon=5000, runs=100, progress=amounts.append)
    assert len(amounts) > 1 and sum(amounts) == 500_000 and not capsys.readouterr().err
    jb.simulate(jb.UCB(), COINS, horizon=5000, runs=100, progress=True)
    assert "100%" in capsys.readouterr().err


def test_ctrl_c_stops_a_call_that_would_take_days():
    amounts = []

    def interrupt(amount):
        amounts.append(amount)
        if len(amounts) == 5:
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            jb.simulate(jb.UCB(), COINS, horizon=2e9, runs=10_000, progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.slow
def test_global_state_is_untouched():
    script = """
import sys, jax, numpy as np
from jax._src import xla_bridge
settings, generator = dict(jax.config.values), np.random.get_state()[1].copy()
import jaxbandits as jb
jb.simulate, jb.KLUCB, jb.sensitivity, jb.theory
assert not xla_bridge.backends_are_initialized()
for method in ("step", "leap"):
    jb.simulate(jb.UCB(), jb.Bernoulli([0.9, 0.6]), horizon=10, method=method)
assert not {"pandas", "matplotlib"} & set(sys.modules)
import matplotlib
matplotlib.use("svg")
[getattr(module, name) for module in (jb, jb.plots) for name in module.__all__]
assert matplotlib.get_backend() == "svg" and (np.random.get_state()[1] == generator).all()
assert {name: jax.config.values[name] for name in settings} == settings
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
