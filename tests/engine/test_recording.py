import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb

ARMS = jb.Bernoulli([0.8, 0.55, 0.25])
HORIZON = 3_000  # these are the sizes of the one_run study, whose programs they share
LATE = slice(3, None)  # every arm has been pulled


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def log_t(seen):
    return np.log(seen.t[LATE, None])


def test_ucb_has_the_mean_plus_and_minus_its_bonus_and_pulls_the_largest():
    seen = jb.record_indices(jb.UCB(), ARMS, horizon=HORIZON, key=3)
    played = jb.simulate(jb.UCB(), ARMS, horizon=HORIZON, key=3, trace=True)
    np.testing.assert_array_equal(seen.arm, played.trace.arm[0])
    np.testing.assert_array_equal(seen.pulls.sum(axis=1), seen.t)
    assert seen.mean[-1, 1] == seen.reward[:-1][seen.arm[:-1] == 1].mean(dtype=float)
    bonus = np.sqrt(2 * log_t(seen) / seen.pulls[LATE])
    np.testing.assert_allclose(seen.upper[LATE], seen.mean[LATE] + bonus, atol=1e-6)
    np.testing.assert_allclose(seen.lower[LATE], seen.mean[LATE] - bonus, atol=1e-6)
    np.testing.assert_allclose(seen.index[seen.t, seen.arm], seen.index.max(axis=1), rtol=1e-6)
    assert np.isnan(seen.mean[0]).all()
    np.testing.assert_array_equal([seen.lower[0], seen.upper[0]], [[-np.inf] * 3, [np.inf] * 3])


def test_klucb_has_both_roots_of_its_equation():
    seen = jb.record_indices(jb.KLUCB(), ARMS, horizon=HORIZON)
    mean, level = seen.mean[LATE], log_t(seen) / seen.pulls[LATE]
    mixed = (mean > 0) & (mean < 1) & (seen.pulls[LATE] > 5)
    assert np.all((seen.lower[LATE] < mean) & (mean < seen.upper[LATE]), where=mixed)
    for end in (seen.lower, seen.upper):
        np.testing.assert_allclose(kl(mean, end[LATE])[mixed], level[mixed], rtol=1e-3)


def test_an_arm_is_eliminated_in_the_first_pass_in_which_the_tubes_part():
    seen = jb.record_indices(jb.SuccessiveElimination(), ARMS, horizon=HORIZON)
    radius = np.sqrt(2 * np.log(HORIZON) / seen.pulls[LATE])
    np.testing.assert_allclose(seen.upper[LATE] - seen.lower[LATE], 2 * radius, rtol=1e-5)
    parted = (seen.upper[:, 2] < seen.lower.max(axis=1)) & (seen.t % 3 == 0)
    dropped = parted.argmax()
    np.testing.assert_array_equal(seen.active[:, 2], seen.t < dropped)
    assert dropped > 0
    assert 2 not in seen.arm[dropped:]


@pytest.mark.slow
def test_rescaled_bayes_ucb_has_both_quantiles_in_the_units_of_the_arms():
    arms = jb.Discrete([10, 30], [[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]])
    seen = jb.record_indices(jb.Rescaled(jb.BayesUCB(), 10, 30), arms, horizon=200)
    wins = (seen.pulls * (seen.mean - 10) / 20)[LATE]
    posterior, tail = (
        stats.beta(1 + wins, 1 + seen.pulls[LATE] - wins),
        1 / (seen.t[LATE, None] + 1),
    )
    np.testing.assert_allclose(seen.lower[LATE], 10 + 20 * posterior.ppf(tail), rtol=1e-5)
    np.testing.assert_allclose(seen.upper[LATE], 10 + 20 * posterior.isf(tail), rtol=1e-5)


def test_imed_has_its_own_index_and_no_interval():
    seen = jb.record_indices(jb.IMED(), ARMS, horizon=200)
    mean, pulls = seen.mean[LATE], seen.pulls[LATE]
    index = pulls * kl(mean, mean.max(axis=1, keepdims=True)) + np.log(pulls)
    finite = np.isfinite(index)
    np.testing.assert_allclose(seen.index[LATE][finite], index[finite], rtol=1e-4, atol=1e-5)
    assert np.isnan([seen.lower, seen.upper]).all()
    assert jb.plots.indices(seen).get_ylim()[1] < 100


@pytest.mark.parametrize(
    ("policy", "horizon", "error", "message"),
    [
        (jb.Thompson(), 10, TypeError, "needs a policy with an index"),
        (jb.UCB([1, 2]), 10, ValueError, r"one run, not a grid of shape \(2,\)"),
        (jb.UCB(), 1e9, ValueError, "3,000,000,000 here"),
        (jb.UCB(), 0, ValueError, "horizon"),
    ],
)
def test_refusals(policy, horizon, error, message):
    with pytest.raises(error, match=message):
        jb.record_indices(policy, ARMS, horizon=horizon)


@pytest.mark.slow
def test_a_bounded_model_on_two_point_rewards_has_the_bernoulli_interval():
    arms = jb.Discrete([-1, 3], [[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]])
    seen = jb.record_indices(jb.KLUCB(jb.models.Bounded(-1, 3)), arms, horizon=200)
    mean, lower, upper = ((values[LATE] + 1) / 4 for values in (seen.mean, seen.lower, seen.upper))
    mixed = (mean > 0) & (mean < 1) & (seen.pulls[LATE] > 5)
    assert np.all((lower < mean) & (mean < upper), where=mixed)
    for end in (lower, upper):
        level = log_t(seen) / seen.pulls[LATE]
        np.testing.assert_allclose(kl(mean, end)[mixed], level[mixed], rtol=1e-2)
