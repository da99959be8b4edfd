"""`Trial` and `ByLook`, against adaptr's output, a plain implementation and closed forms."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.policies.counts import BernoulliCounts
from jaxbandits.stopping import GLR, AtHorizon, ProbabilityBest, ZTest
from jaxbandits.stopping.trial import OUTCOMES, clipped_shares
from tests.stopping import plain_trial as plain
from tests.support import ROOT, assert_within_error

ADAPTR = json.loads((ROOT / "experiments" / "adaptr_results.json").read_text())  # adaptr 1.4.0
THREE = jb.Bernoulli([0.3, 0.3, 0.4])
O_BRIEN_FLEMING = [3.471, 2.454, 2.004]


def over_runs(values):
    return jb.Estimate.over_runs(np.asarray(values), 0)


def size_of(row):
    feedback = jb.Feedback(row["every"], row["delay"])
    return {"horizon": row["horizon"], "feedback": feedback, "runs": 4000}


@pytest.mark.slow_after_first
@pytest.mark.parametrize(("row", "method"), [(0, None), (1, None), (2, None), (3, "step")])
def test_the_figures_are_adaptrs(row, method):
    row = ADAPTR[row]
    trial, arms = jb.Trial(**row["trial"]), jb.Bernoulli(row["p"])
    result = jb.simulate(trial, arms, method=method, save_at=[], engine="kernel", **size_of(row))
    for name in "stopped_at", "stopped", "pulls", "active":
        (mean, stderr), (expected, error) = (
            over_runs(getattr(result, name)),
            np.transpose(row[name]),
        )
        assert_within_error(mean, expected, stderr, error)
    assert ((result.outcome != "horizon") == result.stopped).all()
    assert np.take_along_axis(result.active, result.recommended[:, None], 1).all()
    assert (result.control_beaten == (trial.control == 0) & ~result.active[:, 0]).all()


@pytest.mark.slow_after_first
@pytest.mark.parametrize("control", [1, None])
def test_a_look_decides_as_the_plain_rules_do(control):
    rules = {"superiority": 0.95, "equivalence": (0.15, 0.7)}
    rules |= {} if control is None else {"futility": (0.02, 0.8)}
    trial, rng, outcomes = jb.Trial(control, **rules), np.random.default_rng(0), set()

    @jax.jit
    def look(pulls, wins):
        ties = jb.Stream((jnp.uint32(0), jnp.uint32(0)), jnp.uint32(0))
        return trial.look(BernoulliCounts(pulls, wins).tally, trial.first_status(3), ties)

    for _ in range(60):
        pulls = rng.integers(0, 120, 3)
        wins = rng.binomial(pulls, rng.choice([0.3, 0.4, 0.55], 3))
        laws = [stats.beta(1 + s, 1 + n - s) for s, n in zip(wins, pulls, strict=True)]
        active, leader, outcome = plain.look(laws, control, **rules)
        status = look(pulls, wins.astype(float))
        assert np.flatnonzero(status.active).tolist() == active
        assert (OUTCOMES[status.outcome], status.control) == (
            outcome,
            -1 if leader is None else leader,
        )
        np.testing.assert_allclose(
            status.shares[status.active], plain.best([laws[a] for a in active]), 0, 2e-4
        )
        outcomes.add(outcome)
    assert len(outcomes) == (3 if control is None else 4)


def test_a_least_share_clips_until_none_falls_below_it():
    among = jnp.ones(3, bool)
    for best, expected in (
        ([0.1, 0.3, 0.6], [0.15, 0.2833, 0.5667]),
        ([0, 0.16, 0.84], [0.15, 0.15, 0.7]),
    ):
        np.testing.assert_allclose(
            clipped_shares(jnp.array(best), 1.0, among, 1.0, 0.15), expected, 1e-3
        )


def test_a_callers_loop_looks_when_it_chooses_after_new_outcomes():
    trial = jb.Trial(control=0, control_share="sqrt", power=0)
    state, _ = jax.jit(trial.init, static_argnums=(1, 2))(jax.random.key(0), 3, 500)
    chances, root = jax.jit(trial.probabilities), 2**0.5
    np.testing.assert_allclose(chances(state), np.array([root, 1, 1]) / (root + 2), 1e-6)
    arms, rewards = np.tile([0, 1, 2], 40), np.tile([1.0, 0, 1, 0, 0, 0], 20)
    state = jax.lax.scan(lambda s, x: (trial.record(s, *x), None), state, (arms, rewards))[0]
    np.testing.assert_allclose(chances(state), [0.5, 0, 0.5])


@pytest.mark.slow
def test_two_sure_winners_become_the_control_equally_often():
    row = ADAPTR[1]
    result = jb.simulate(jb.Trial(**row["trial"]), jb.Bernoulli([0, 1, 1]), **size_of(row))
    assert result.control_beaten.all()
    assert_within_error(*over_runs(result.recommended == 1)[:1], 0.5, 0.5 / 4000**0.5)


@pytest.mark.slow
def test_a_trial_of_unknown_variance_is_the_same_at_any_offset_and_scale():
    def played(offset, scale):
        model, bound = models.Gaussian(std=None), (0.2 * scale, 0.9)
        arms = jb.Gaussian(offset + scale * np.array([0, 0, 0.5]), scale * np.array([1, 0.3, 2]))
        trial, feedback = jb.Trial(0, futility=bound, model=model), jb.Feedback(4, 2)
        return jb.simulate(trial, arms, horizon=103, runs=300, feedback=feedback)

    near, far = played(0, 1), played(-1e9, 8)
    assert set(near.outcome) == {"superiority", "futility", "horizon"}
    assert np.mean(near.stopped_at == far.stopped_at) > 0.97
    assert near.pulls.min() >= 3


@pytest.mark.slow
def test_a_calibrated_trial_meets_its_rate_on_fresh_runs():
    row, null = ADAPTR[1], jb.Bernoulli([0.3] * 3)
    trial = jb.calibrate(jb.Trial(**row["trial"]), null, rate=0.1, **size_of(row))
    assert trial.inferiority is None
    fresh = jb.simulate(trial, null, key=1, **size_of(row)).control_beaten
    assert_within_error(fresh.mean(), 0.1, (2 * 0.09 / 4000) ** 0.5)


@pytest.mark.slow
def test_a_grid_of_trials_by_look_is_calibrated_by_one_factor_each():
    size = {"horizon": 300, "runs": 4000, "feedback": jb.Feedback(100)}
    null, tails = jb.Bernoulli([0.4, 0.4]), np.array([0, 0.002, 0.02])
    trial = jb.calibrate(jb.Trial(superiority=jb.ByLook(1 - tails), power=[0, 1]), null, **size)
    factors = (1 - trial.superiority.values[:, 1:]) / tails[1:]
    np.testing.assert_allclose(factors[:, 0], factors[:, 1], 1e-3)
    fresh = jb.simulate(trial, null, key=1, **size)
    assert fresh.stopped_at.min() == 200
    assert_within_error(fresh.stopped.mean(-1), 0.05, (2 * 0.0475 / 4000) ** 0.5)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("method", ["leap", "step"])
def test_o_brien_and_flemings_bounds_stop_5_percent_and_calibration_finds_them(method):
    every, arms = (
        (10**10, jb.Bernoulli([0.5] * 2)) if method == "leap" else (400, jb.Gaussian([0, 0]))
    )
    size = {"horizon": 3 * every, "runs": 20_000, "feedback": jb.Feedback(every), "method": method}
    rule = ZTest(jb.ByLook(O_BRIEN_FLEMING))
    result = jb.simulate(jb.RoundRobin(), arms, stop=rule, save_at=[], **size)
    error = (0.0475 / 20_000) ** 0.5
    assert_within_error(result.stopped.mean(), 0.05, error)
    assert_within_error(np.mean(result.stopped_at == every), 0.00052, (0.00052 / 20_000) ** 0.5)
    found = jb.calibrate(jb.RoundRobin(), arms, ZTest(jb.ByLook([1, 2**-0.5, 3**-0.5])), **size)
    # The rate falls by 0.06 as all the bounds grow by a fraction of 0.25.
    assert_within_error(found.z.values / np.array(O_BRIEN_FLEMING), 1, error * 0.25 / 0.06)


@pytest.mark.slow
def test_the_final_analysis_is_a_look_after_that_of_the_last_refresh():
    def stops(levels):
        rule, feedback = ProbabilityBest(jb.ByLook(levels)), jb.Feedback(10, 15)
        return jb.simulate(
            jb.RoundRobin(), THREE, horizon=30, runs=500, feedback=feedback, stop=rule
        )

    first, last, final = (stops(1 - np.eye(3)[look]) for look in range(3))
    assert [set(x.stopped_at) for x in (first, last, final)] == [{20}, {30}, {30}]
    assert all(x.stopped.all() for x in (first, last, final))
    never = stops([1, 1, 1])
    assert not never.stopped.any()
    assert (never.recommended == final.recommended).all()
    assert (never.recommended != last.recommended).any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (jb.ExploreThenCommit(25), AtHorizon()),
        (jb.EpsilonGreedy(0.5), GLR(0.3, threshold="heuristic")),
    ],
    ids=["committing", "stopping"],
)
def test_leaps_with_a_rule_have_the_law_of_steps(policy, rule):
    size = {"horizon": 437, "runs": 6000, "feedback": jb.Feedback(40, 55), "save_at": [90, 130]}
    arms = jb.Bernoulli([0.3, 0.35, 0.5])
    steps, leaps = (
        jb.simulate(policy, arms, stop=rule, method=x, **size) for x in ("step", "leap")
    )
    for name in "regret", "reward", "pulls", "stopped_at", "stopped", "correct":
        one, other = (over_runs(getattr(x, name)) for x in (steps, leaps))
        assert_within_error(one.mean, other.mean, one.stderr, other.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"control": 3}, "control must be an arm, from 0 to 2, not 3"),
        ({"control": -1}, "control, the number of an arm, must be a whole number"),
        ({"min_share": 0.34}, "3 shares of at least 0.34 come to more than 1"),
        ({"control": 0, "control_share": 0.7, "min_share": 0.2}, "beside the control's 0.7"),
        ({"control": 0, "control_share": "sqrt", "min_share": 0.3}, "beside the control's 0.41"),
        ({"control": 0, "control_share": 1}, "control_share must be a finite number, above 0"),
        ({"control": 0, "control_share": "root"}, 'must be a number or "sqrt"'),
        ({"control_share": 0.5}, "control_share needs a control"),
        ({"futility": (0.05, 0.9)}, "futility needs a control"),
        ({"superiority": 0.9, "inferiority": 0.9}, "superiority, 0.9, must be above inferiority"),
        ({"superiority": jb.ByLook([1, 0.4])}, "0.4, must be above inferiority, 0.6, which is"),
        ({"superiority": 0.6}, "could drop all 3 arms"),
        ({"equivalence": 0.05}, r"must be \(margin, probability\)"),
        ({"equivalence": (0.9, 5)}, "equivalence's probability must be"),
        ({"equivalence": (0, 0.9)}, "equivalence's margin must be"),
        ({"superiority": jb.ByLook([0.99] * 4)}, "4 values, but there are 5 looks"),
        ({"power": jb.ByLook([1]), "inferiority": jb.ByLook([0, 0])}, "they have 1 and 2"),
        ({"model": models.Bounded()}, "cannot integrate DirichletPosterior"),
        ({"prior": (0, 1)}, "Trial: a Beta prior"),
    ],
)
def test_a_bad_trial_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(jb.Trial(**arguments), THREE, horizon=500, feedback=jb.Feedback(100, 100))


def test_a_trial_is_refused_where_its_stops_would_be_lost():
    with pytest.raises(TypeError, match="cannot be played inside Rescaled"):
        jb.simulate(jb.Rescaled(jb.Trial(), 0, 2), THREE, horizon=10)
    with pytest.raises(ValueError, match="takes no other stopping rule"):
        jb.simulate(jb.Trial(), THREE, horizon=10, stop=ZTest())
    with pytest.raises(TypeError, match="may stop early"):
        jb.sensitivity(jb.Trial(), THREE, horizon=10, runs=4)
    with pytest.raises(TypeError, match="UCB takes no ByLook"):
        jb.simulate(jb.UCB(jb.ByLook([1, 2])), THREE, horizon=2)
    with pytest.raises(ValueError, match="only with feedback"):
        jb.simulate(jb.Trial(), THREE, horizon=10, method="leap")
