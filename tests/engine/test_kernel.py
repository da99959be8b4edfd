"""The kernel plays XLA's runs: in the host's vectors, and as a card's threads run on the CPU."""

import logging

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models, stopping
from jaxbandits.compiler import DoesNotFit, Kernel
from jaxbandits.engine.execution import compiling, tiles, tracing
from jaxbandits.numerics.programs import Recent
from jaxbandits.simulation.requests import job_for
from tests.engine import cards
from tests.policies.test_conformance import ARMS, Optimist, WinStay
from tests.policies.test_probabilities import Noisy


class Scatters(jb.Learner):
    def start(self, n_arms):
        return jnp.ones(n_arms)

    def update(self, memory, arm, reward, stream):
        return memory.at[arm].set((memory[arm] + reward) / 2)

    def select(self, memory, now):
        return memory, jnp.argmax(memory + now.stream.spread(memory.shape).uniform())


def assert_engines_agree(policy, arms, **options):
    def play(engine):
        return jb.simulate(policy, arms, engine=engine, **options)

    plain, on_host = play("xla"), play("kernel")
    with cards.pretended():
        on_card = play("kernel")
    for name, fused in {"host": on_host, "card": on_card}.items():
        same = np.ones(plain.unconverged.shape, bool)
        for one, other in zip(*map(jax.tree.leaves, (fused, plain)), strict=True):
            if one is not fused.t and one is not fused.arm_means:
                close = np.isclose(one, other, 1e-4, 1e-5, equal_nan=True)
                same &= close.reshape(*same.shape, -1).all(axis=-1)
        assert (~same).sum() <= 1, name  # the two may round one near tie differently


FAMILIES = [jb.Empirical([np.linspace(0, 1, 200)]), jb.Beta([2], [[2], [3]]), jb.Poisson([0.5])]
FAMILIES += [jb.Discrete([[0, 1, 3]], [[0.6, 0.3, 0.1]]), jb.Gaussian([0.4])]
OBSERVED = {"variance": "variance", "led": lambda run: run.mean[0] > 0.5}
LATE = jb.Feedback(2, jb.Poisson([3]), max_delay=40)
TRIAL = jb.Allocation(jb.Thompson(), burn_in=4, floor=0.1)
QUICK = {
    "jax.random": (WinStay(), ARMS, {"trace": True}),
    "stretches": (jb.ExploreThenCommit(5), ARMS, {"runs": 150}),
}
SLOW = {
    "a user's index": (Optimist(), ARMS, {}),
    "a user's draws": (Noisy(), ARMS, {}),
    "a user's learner": (Scatters(), ARMS, {}),
    "KLUCB": (jb.KLUCB(), ARMS, {"trace": True}),
    "bins": (jb.KLUCB(models.MomentBound(2, 1), batch=0.1), jb.Beta([3, 2], [2, 2]), {}),
    "many arms": (jb.Thompson(), jb.Bernoulli(np.linspace(0.1, 0.9, 40)), {}),
    "families": (jb.UCB([[0.5], [2]]), jb.concatenate(FAMILIES), {"runs": 7, "observe": OBSERVED}),
    "late, stopped": (jb.UCB(), ARMS, {"feedback": jb.Feedback(4, 3), "stop": stopping.ZTest(1)}),
    "random delays": (jb.UCB(), ARMS, {"feedback": LATE}),
    "Allocation": (TRIAL, ARMS, {"observe": ["weighted_mean"]}),
    "identification": (jb.TopTwo(), ARMS, {"stop": stopping.GLR(delta=0.5)}),
    "leaps": (jb.UCB(), ARMS, {"method": "leap", "horizon": 10**5}),
    "float64": (jb.UCB(), jb.Gaussian([1e8 + 1, 1e8]), {}),
}


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
)
def test_it_plays_the_xla_engines_runs(name):
    policy, arms, options = (QUICK | SLOW)[name]
    assert_engines_agree(policy, arms, **{"horizon": 150, "runs": 35, **options})


@pytest.mark.slow
def test_gradients():
    def slopes(engine):
        found = jb.sensitivity(jb.SoftElim(0.6), ARMS, engine=engine, horizon=40, runs=64)
        return [found.policy.theta, *found.arms.p]

    expected = slopes("xla")
    np.testing.assert_allclose(slopes("kernel"), expected, 1e-3)
    with cards.pretended():
        np.testing.assert_allclose(slopes("kernel"), expected, 1e-3)


def test_drafted_brief_and_tuned_code_play_the_same_runs(monkeypatch):
    def play(slight, brief):
        monkeypatch.setattr(compiling, "_compiled", Recent())
        monkeypatch.setattr(tiles, "_SLIGHT_WORK", slight)
        monkeypatch.setattr(tiles, "_BRIEF_WORK", brief)
        return jb.simulate(jb.KLUCB(), jb.Beta([3, 2, 2], 2), horizon=300, runs=35, trace=True)

    chex.assert_trees_all_equal(play(0, 0), play(0, np.inf), play(np.inf, np.inf))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", ["stretches", "KLUCB", "late, stopped", "Allocation", "leaps"])
def test_another_number_of_arms_needs_no_round_traced_for_its_shapes(name, monkeypatch):
    policy, _, options = (QUICK | SLOW)[name]

    def traced(*counts):
        monkeypatch.setattr(tracing, "_known", Recent())
        monkeypatch.setattr(tracing, "_kinds", Recent())
        arms = (jb.Bernoulli(np.linspace(0.1, 0.9, count)) for count in counts)
        return [job_for(policy, x, **{"horizon": 150, **options}).trace_info for x in arms][-1]

    assert traced(2, 3) == traced(3)


@pytest.mark.every_jax
def test_a_callers_jit_reaches_it_with_no_callback():
    def regret(means):
        return jb.simulate(jb.UCB(), jb.Bernoulli(means), horizon=150, runs=35).regret

    means = np.array([[0.5, 0.25], [0.125, 0.75]], np.float32)
    traced = jax.jit(jax.vmap(regret)).trace(means)
    assert "ffi_call" in str(traced.jaxpr) and "callback" not in str(traced.jaxpr)
    np.testing.assert_array_equal(traced.lower().compile()(means), list(map(regret, means)))


class Halved(jb.IndexPolicy):
    def index(self, stats):
        return stats.mean.astype(jnp.float16).astype(float)


def test_auto_survives_a_failure_of_the_compiler(monkeypatch):
    def fail(*_):
        raise RecursionError("too deep")

    monkeypatch.setattr(Kernel, "written", fail)
    with pytest.warns(RuntimeWarning, match="XLA plays in place of the kernel.*too deep"):
        assert jb.simulate(jb.RoundRobin(), jb.Bernoulli([0.5] * 21), horizon=21).pulls.min() == 1


def test_what_does_not_fit_says_why_and_auto_plays_it(caplog):
    with caplog.at_level(logging.INFO, "jaxbandits"):
        assert jb.simulate(Halved(), ARMS, horizon=9).pulls.sum() == 9
    assert "float16" in caplog.text
    with pytest.raises(DoesNotFit, match=r'^engine="kernel" cannot play this: it uses the type'):
        jb.simulate(Halved(), ARMS, horizon=9, engine="kernel")
    with pytest.raises(ValueError, match="engine must be"):
        jb.simulate(jb.UCB(), ARMS, horizon=9, engine="gpu")
