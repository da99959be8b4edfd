"""Stopping rules, against plain loops over unstopped runs and against reference values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import rel_entr

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.simulation.requests import job_for
from jaxbandits.stopping import GLR, AtHorizon, ProbabilityBest, Rule, ZTest
from tests.policies.test_conformance import WinStay
from tests.support import STANDARD_ERRORS, assert_within_error, reference

ARMS = jb.Bernoulli([0.35, 0.6, 0.45])
SIZE = {"horizon": 150, "runs": 70}


class Lead(Rule):
    """It declares no bar, and recommends the worst arm."""

    weight: float

    def statistic(self, stats):
        return self.weight * (stats.mean.max() - stats.mean.min()) * stats.pulls.min()

    def merit(self, stats):
        return -stats.mean


def z_statistic(pulls, wins):
    mean = wins / pulls
    noise, first = mean * (1 - mean) / pulls, mean.argmax()
    errors = np.sqrt(noise[first] + noise)
    return min((mean[first] - mean[b]) / errors[b] if errors[b] else 0 for b in {0, 1, 2} - {first})


def glr_statistic(pulls, wins):
    def cost(a, b):
        pooled = (wins[a] + wins[b]) / (pulls[a] + pulls[b])
        kl = rel_entr(mean, pooled) + rel_entr(1 - mean, 1 - pooled)
        return pulls[a] * kl[a] + pulls[b] * kl[b]

    mean = wins / pulls
    first = mean.argmax()
    return min(cost(first, b) for b in {0, 1, 2} - {first}) - np.log(2 * pulls.sum() * 2 / 0.3)


def chance_best(pulls, wins):
    x = np.linspace(0, 1, 401)[:, None]
    law = 1 + wins, 1 + pulls - wins
    density, below = stats.beta.pdf(x, *law), stats.beta.cdf(x, *law)
    others = np.stack([np.delete(below, a, 1).prod(1) for a in range(3)], 1)
    return integrate.simpson(density * others, x=x[:, 0], axis=0).max()


def lead_statistic(pulls, wins):
    return 0.5 * np.ptp(wins / pulls) * pulls.min()


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy, rule, statistic, bar, every, delay",
    [
        (jb.UCB(), ZTest(1.7), z_statistic, 1.7, 1, 0),
        (WinStay(), ZTest(1.7), z_statistic, 1.7, 1, 0),
        (jb.UCB(), GLR(0.3, offset=-3.5), glr_statistic, -3.5, 7, 11),
        (jb.ExploreThenCommit(20), ProbabilityBest(0.9), chance_best, 0.9, 30, 0),
        (jb.UCB(), Lead(0.5, bar=4.01), lead_statistic, 4.01, 1, [4, 4, 4]),
    ],
    ids=["z", "plain policy", "glr", "probability", "own rule, delays by arm"],
)
def test_a_stopped_run_is_the_start_of_the_whole_run(policy, rule, statistic, bar, every, delay):
    options = SIZE | {"feedback": jb.Feedback(every, delay), "trace": True}
    found = jb.simulate(policy, ARMS, stop=rule, observe="pulls", **options)
    arm, reward = map(np.asarray, jb.simulate(policy, ARMS, **options).trace)
    played = arm[..., None] == np.arange(3)
    pulls, wins = played.cumsum(1), (played * reward[..., None]).cumsum(1, float)
    for run in range(SIZE["runs"]):
        checks = [(t, t - np.max(delay) - 1) for t in range(every, 150, every)]
        checks.append((150, 149))  # the final analysis, if any reward is unread
        checks = [(t, seen) for t, seen in checks if seen >= 0 and pulls[run, seen].all()]
        above = (x for x in checks if statistic(pulls[run, x[1]], wins[run, x[1]]) > bar)
        end, seen = (stop := next(above, None)) or (150, checks[-1][1])
        assert (found.stopped_at[run], found.stopped[run]) == (end, bool(stop))
        expected = pulls[run, np.minimum(found.t, end) - 1]
        np.testing.assert_array_equal(found.observed["pulls"][run], expected)
        np.testing.assert_allclose(found.regret[run], expected @ [0.25, 0, 0.15], 1e-5)
        assert found.reward[run, -1] == reward[run, :end].sum() == found.trace.reward[run].sum()
        assert found.trace.arm[run].tolist() == arm[run, :end].tolist() + [-1] * (150 - end)
        merit = wins[run, seen] / pulls[run, seen] * (-1 if isinstance(rule, Lead) else 1)
        assert statistic is chance_best or merit[found.recommended[run]] == merit.max()
    assert 0.1 < found.stopped.mean() < 0.95
    np.testing.assert_array_equal(found.correct, found.recommended == 1)
    np.testing.assert_allclose(
        found.simple_regret, np.take([0.25, 0, 0.15], found.recommended), 1e-6
    )


def test_the_final_analysis_has_the_power_of_one_test_of_every_outcome():
    wins = np.arange(101) / 100
    a, b = np.meshgrid(wins, wins, indexing="ij")
    chance = np.outer(*(stats.binom.pmf(np.arange(101), 100, p) for p in (0.3, 0.5)))
    error = np.sqrt((a * (1 - a) + b * (1 - b)) / 100)
    power, runs = chance[(abs(a - b) > 1.96 * error) & (error > 0)].sum(), 20_000
    size = {"horizon": 200, "runs": runs, "feedback": jb.Feedback(200, 100)}
    found = jb.simulate(jb.RoundRobin(), jb.Bernoulli([0.3, 0.5]), stop=ZTest(), **size)
    assert_within_error(found.stopped.mean(), power, (power * (1 - power) / runs) ** 0.5)
    rule = jb.calibrate(jb.RoundRobin(), jb.Bernoulli([0.4, 0.4]), ZTest(), **size)
    assert abs(rule.z - 1.96) < 0.1  # one look, on a lattice of counts


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "feedback",
    [jb.Feedback(1000), jb.Feedback(at=[1]), jb.Feedback(delay=jb.Poisson([2000]), max_delay=3000)],
    ids=repr,
)
def test_the_winner_is_named_from_every_outcome(feedback):
    size = {"horizon": 999, "runs": 8, "feedback": feedback, "observe": "mean"}
    found = jb.simulate(jb.RoundRobin(), jb.Gaussian([0, 0.02]), stop=AtHorizon(), **size)
    np.testing.assert_array_equal(found.recommended, found.observed["mean"][:, -1].argmax(-1))


class Noisy(jb.Family):
    std: jb.Parameter = jb.parameter(ndim=1)

    @property
    def means(self):
        return 0

    def sample(self, stream):
        return self.std * stream.normal()


def test_a_default_std_is_refused_on_noisier_arms():
    def checked(model, arms):
        return job_for(jb.RoundRobin(), arms, horizon=10, stop=GLR(0.05, model))

    noisy = jb.Gaussian([0.1, 0], 5)
    for arms, spread in ((noisy, "5"), (Noisy([1, 5]), r"4\.")):
        with pytest.raises(ValueError, match=f"standard deviation of {spread}"):
            checked(models.Gaussian(), arms)
    with pytest.raises(ValueError, match="standard deviation of 5"):
        jb.lower_bound(noisy, models.Gaussian())
    with pytest.raises(ValueError, match="assumes a std of 1"):
        jb.confidence_sequence(np.tile([-5, 5], 20), models.Gaussian())
    assert checked(models.Gaussian(1), noisy).rule.model.std == 1
    assert checked(models.Gaussian(), Noisy([1, 1])).rule.model.std == 1


def test_an_invalid_cell_neither_stops_nor_names_an_arm():
    def play(p):
        return jb.simulate(jb.UCB(), jb.Bernoulli(p), horizon=100, runs=2, stop=ZTest(1.0))

    found = jax.jit(play)(jnp.array([[1.5, 0.5], [0.9, 0.1]]))
    assert found.stopped.tolist() == found.correct.tolist() == [[False] * 2, [True] * 2]
    assert found.recommended.tolist() == [[-1, -1], [0, 0]]


def _label(row):
    return "-".join(str(row[key]) for key in ("policy", "stop", "p", "every", "stop_arguments"))


@pytest.mark.slow
@pytest.mark.parametrize("row", reference("stopping"), ids=_label)
def test_reference_values(row):
    inner = [jb.Thompson()] if row["policy"] == "Allocation" else []
    found = jb.simulate(
        getattr(jb, row["policy"])(*inner, **row["arguments"]),
        jb.Bernoulli(row["p"]),
        horizon=row["horizon"],
        runs=1000 if row["stop"] == "GLR" else 4000,
        feedback=jb.Feedback(row["every"], row["delay"]),
        stop=getattr(jb.stopping, row["stop"])(**row["stop_arguments"]),
    )
    for name in ("regret", "stopped_at", "stopped", "correct"):
        values = np.asarray(
            found.regret[:, -1] if name == "regret" else getattr(found, name), float
        )
        expected, stderr = row[name]
        variance = values.var(ddof=1)
        if name in ("stopped", "correct"):  # a rare event may be missing from either sample
            variance = max(variance, expected * (1 - expected))
        assert_within_error(values.mean(), expected, stderr, np.sqrt(variance / len(values)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, null, apart",
    [
        (models.Bernoulli(), jb.Bernoulli([0.3, 0.3]), jb.Bernoulli([0.2, 0.7])),
        (models.Gaussian(2), jb.Gaussian([5, 5], 2), jb.Gaussian([5, 8], 2)),
        (models.Poisson(), jb.Poisson([3, 3]), jb.Poisson([3, 6])),
        (models.Exponential(), jb.Exponential([1, 1]), jb.Exponential([1, 4])),
        (models.Bounded(), jb.Beta([0.5, 5], [0.5, 5]), jb.Beta([1, 4], [4, 1])),
        (
            models.MomentBound(12, 0.7),
            jb.GeneralizedPareto(-1, [2, 2], 0.2),
            jb.GeneralizedPareto([-4, 2], [1, 1], 0.2),
        ),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_proved_threshold_errs_at_most_delta(model, null, apart):
    """Between equal means, any stop is an error."""
    options = {"horizon": 300, "runs": 64, "stop": GLR(0.2, model), "feedback": jb.Feedback(5)}
    assert jb.simulate(jb.RoundRobin(), null, **options).stopped.mean() <= 0.2
    found = jb.simulate(jb.RoundRobin(), apart, **options)
    assert found.stopped.mean() > 0.9 and found.correct.all()


@pytest.mark.slow
def test_grids_of_rules_meet_the_same_luck_also_under_jit():
    def stopped_at(z):
        return jb.simulate(jb.UCB(), ARMS, stop=ZTest(z), **SIZE).stopped_at

    each = [stopped_at(z) for z in (1.7, 2.5)]
    np.testing.assert_array_equal(stopped_at([1.7, 2.5]), each)
    np.testing.assert_array_equal(jax.jit(stopped_at)(2.5), each[1])
    assert (each[0] <= each[1]).all() and (each[0] < each[1]).any()


def test_a_far_horizon_changes_no_run_that_stops():
    near, far = (
        jb.simulate(jb.RoundRobin(), ARMS, horizon=horizon, runs=70, stop=ZTest(3))
        for horizon in (1e5, 2**31 - 1)
    )
    assert near.stopped.all()
    np.testing.assert_array_equal(near.stopped_at, far.stopped_at)
    np.testing.assert_array_equal(near.regret[:, -1], far.regret[:, -1])


def test_no_spread_never_stops_and_ties_are_fair():
    found = jb.simulate(
        jb.RoundRobin(), jb.Bernoulli([1, 0, 1]), horizon=30, runs=2000, stop=ZTest(0)
    )
    assert not found.stopped.any() and (found.stopped_at == 30).all() and found.correct.all()
    assert_within_error((found.recommended == 0).mean(), 0.5, 0.5 / 2000**0.5)


def test_one_arm_wins_at_once():
    found = jb.simulate(jb.RoundRobin(), jb.Bernoulli([0.5]), horizon=9, stop=GLR())
    assert (found.stopped_at, found.stopped, found.recommended, found.correct) == (1, 1, 0, 1)


def test_at_the_horizon_a_committed_arm_is_recommended_whatever_its_mean():
    found = jb.simulate(jb.ExploreThenCommit(1), ARMS, stop=AtHorizon(), observe="mean", **SIZE)
    assert not found.stopped.any()
    np.testing.assert_array_equal(found.recommended, found.pulls.argmax(-1))
    assert (found.recommended != found.observed["mean"][:, -1].argmax(-1)).any()


@pytest.mark.slow
def test_a_calibrated_rule_meets_its_rate_on_fresh_runs():
    null, runs = jb.Bernoulli([[0.3] * 3, [0.6] * 3]), 8000
    options = {"horizon": 600, "runs": runs, "feedback": jb.Feedback(60, 10)}
    rule = jb.calibrate(jb.UCB(), null, ZTest(), rate=0.1, key=1, **options)
    same, fresh = (jb.simulate(jb.UCB(), null, stop=rule, key=k, **options) for k in (1, 2))
    assert rule.z.shape == (2,)
    assert (same.stopped.mean(-1) <= 0.1).all()
    assert_within_error(same.stopped.mean(-1), 0.1, 2 / runs)  # a few runs tie
    assert (abs(fresh.stopped.mean(-1) - 0.1) < STANDARD_ERRORS * (2 * 0.09 / runs) ** 0.5).all()


class Constant(Rule):
    value: float = 1.0
    bar: float = 2.0

    def statistic(self, stats):
        return self.value


class Undefined(Rule):
    def statistic(self, stats):
        return jnp.log(-stats.t)


class Each(Rule):
    def statistic(self, stats):
        return stats.mean


def test_a_statistic_that_ties_or_is_nan_warns():
    with pytest.warns(UserWarning, match="nearest rate below 0.5 is 0"):
        assert jb.calibrate(jb.UCB(), ARMS, Constant(1, 7), rate=0.5, **SIZE).bar == 1
    with pytest.warns(RuntimeWarning, match="Undefined's statistic was NaN"):
        jb.simulate(jb.UCB(), ARMS, horizon=9, stop=Undefined())


def test_a_subclass_s_own_bar_wins_over_its_parent_s():
    class Stricter(Constant):
        bar = 7.0

    assert (Stricter().bar, Stricter(3).value, Stricter(3, 4).bar, Constant().bar) == (7, 3, 4, 2)


def test_a_modelled_rule_refuses_an_override_that_it_would_not_use():
    class Mine(GLR):
        def statistic(self, stats):
            return stats.t

    with pytest.raises(TypeError, match="override evaluate"):
        Mine()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"stop": ZTest}, "stop must be a rule"),
        ({"stop": ZTest(), "method": "leap"}, "only with feedback"),
        ({"stop": GLR(model=models.Exponential())}, "the rule GLR: models.Exponential needs"),
        ({"stop": Each()}, r"one number, not shape \(3,\)"),
    ],
)
def test_simulate_refuses(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.simulate(jb.UCB(), ARMS, horizon=9, **options)


@pytest.mark.parametrize(
    "arms, rule, options, message",
    [
        (ARMS, AtHorizon(), {}, "a rule that can stop"),
        (jb.Bernoulli([0.5]), ZTest(), {}, "at least two arms"),
        (ARMS, ZTest(), {"rate": 5}, "between 0 and 1"),
        (ARMS, ZTest(), {"rate": 0.001}, "at least 1,000 runs"),
        (ARMS, ZTest(), {"horizon": 2}, "no refresh follows a recorded reward of every arm"),
    ],
)
def test_calibrate_refuses(arms, rule, options, message):
    with pytest.raises(ValueError, match=message):
        jb.calibrate(jb.UCB(), arms, rule, **SIZE | options)
