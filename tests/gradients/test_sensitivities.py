import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from jaxbandits.gradients import estimators
from jaxbandits.gradients.sensitivities import batch_mean
from tests.support import STANDARD_ERRORS, assert_within_error, reference

ROWS = {row["policy"]: row for row in reference("exact")}
COINS = jb.Bernoulli([0.6, 0.4])
SIZE = {"horizon": 40, "runs": 100_000}


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS)
def test_matches_the_exact_gradients(name):
    row = ROWS[name]
    found = jb.sensitivity(getattr(jb, name)(**row["arguments"]), COINS, **SIZE)
    assert_within_error(found.regret, row["regret"], found.stderr)
    assert_within_error(found.arms.p, row["d_p"], found.arms_stderr.p)
    assert np.all(found.arms_stderr.p < 0.1)
    if "d_argument" in row:
        (slope,), (stderr,) = jax.tree.leaves(found.policy), jax.tree.leaves(found.policy_stderr)
        assert_within_error(slope, row["d_argument"], stderr)
        assert stderr <= (0.04 if name == "SoftElim" else 0.05)


@pytest.mark.slow
def test_two_standard_errors_cover_95_times_in_100():
    """Each of 500 equal instances has its own luck, as if under another key."""
    copies, row = 500, ROWS["SoftElim"]
    policy, arms = jb.SoftElim(np.full(copies, 0.6)), jb.Bernoulli(np.tile(row["p"], (copies, 1)))
    found = jb.sensitivity(policy, arms, horizon=40, runs=400)
    slopes = np.column_stack([found.policy.theta, found.arms.p]) * copies
    stderrs = np.column_stack([found.policy_stderr.theta, found.arms_stderr.p]) * copies
    covered = np.abs(slopes - [row["d_argument"], *row["d_p"]]) <= 2 * stderrs
    assert_within_error(covered.mean(axis=0), 0.9545, (0.9545 * 0.0455 / copies) ** 0.5)
    assert "1,460 more rows" in str(found)


@pytest.mark.slow
def test_a_deterministic_policy_gets_the_slope_of_its_smoothed_regret():
    found = jb.sensitivity(jb.UCB(2), COINS, **SIZE)
    exact = jax.grad(lambda inputs: jb.exact_regret(*inputs, horizon=40))((jb.UCB(2), COINS))
    assert_within_error(found.policy.alpha, exact[0].alpha, found.policy_stderr.alpha)
    ends = [jb.exact_regret(jb.UCB(alpha), COINS, horizon=40) for alpha in (1.7, 2.3)]
    assert found.policy.alpha == pytest.approx(float(ends[1] - ends[0]) / 0.6, rel=0.1)
    assert found.estimators == {"policy.alpha": "smoothed", "arms.p": "score"}
    assert "policy.alpha" in str(found) and "width 0.1" in str(found)


@pytest.mark.slow
def test_the_paired_estimator_is_the_slope_between_two_values():
    def exact(theta=0.6, p=(0.6, 0.4)):
        return float(jb.exact_regret(jb.SoftElim(theta), jb.Bernoulli(list(p)), horizon=40))

    def slope(regret, ends):
        return (regret(ends[1]) - regret(ends[0])) / (ends[1] - ends[0])

    step = np.array([-0.5, 0.5])
    expected = [
        slope(exact, 0.6 * np.exp(step)),
        slope(lambda p: exact(p=(p, 0.4)), special.expit(special.logit(0.6) + step)),
        slope(lambda p: exact(p=(0.6, p)), special.expit(special.logit(0.4) + step)),
    ]
    options = SIZE | {"estimator": "paired", "smoothing": 0.5}
    rows = list(jb.sensitivity(jb.SoftElim(0.6), COINS, **options).rows())
    assert {(row.estimator, row.note) for row in rows} == {("paired", "")}
    _, _, slopes, stderrs, *_ = zip(*rows, strict=True)
    assert_within_error(slopes, expected, stderrs)
    assert max(stderrs) < 0.03
    by_theta = jax.grad(lambda x: jb.expected_regret(jb.SoftElim(x), COINS, **options))(0.6)
    assert by_theta == pytest.approx(slopes[0], rel=1e-4)


@pytest.mark.slow
def test_paired_slopes_on_a_grid_at_an_edge_and_across_a_tie():
    """Equal shares lose 5 × the gap in 10 rounds, whatever the noise."""
    options = {"horizon": 10, "runs": 2, "estimator": "paired"}
    found = jb.sensitivity(jb.RoundRobin(), jb.Gaussian([[1, 0], [0, 3]], 1), **options)
    np.testing.assert_allclose(found.arms.mean, [[2.5, -2.5], [-2.5, 2.5]], rtol=1e-4)
    assert found.arms.std == 0
    with pytest.warns(UserWarning, match="the best arm changes"):
        found = jb.sensitivity(jb.RoundRobin(), jb.Bernoulli([0.5, 0.49, 0]), **options)
    assert [row.note[:8] for row in found.rows()] == ["the best", "the best", "no room "]
    assert np.isnan(found.arms.p[2])
    with pytest.raises(ValueError, match='"auto" or "paired"'):
        jb.expected_regret(jb.UCB(), COINS, horizon=10, estimator="score")


@pytest.mark.slow
def test_thompsons_prior():
    inputs = (jb.Thompson(), COINS)
    found = jb.sensitivity(*inputs, **SIZE)
    exact = jax.grad(lambda inputs: jb.exact_regret(*inputs, horizon=40))(inputs)[0]
    stderr = np.array(found.policy_stderr.prior)
    assert_within_error(np.array(found.policy.prior), np.array(exact.prior), stderr)
    assert STANDARD_ERRORS * stderr[0] < exact.prior[0]  # so a zero would be told apart


@pytest.mark.slow
def test_a_moving_support_and_a_whole_number():
    """On Uniform(0, 2) and Uniform(0, 1), n = 1 picks wrongly 1 time in 4, and n = 2, 7 in 48."""
    policy, arms = jb.ExploreThenCommit(1), jb.Uniform(0, [2, 1])
    found = jb.sensitivity(policy, arms, horizon=12, runs=20_000, smoothing=0.2)
    by_high = jax.grad(lambda h: (h[0] - h[1]) / 2 * (1 + 10 * h[1] / (2 * h[0])))
    assert_within_error(found.arms.high, by_high(jnp.array([2.0, 1])), found.arms_stderr.high)
    step = (2 + 8 * 7 / 48) / 2 - (1 + 10 / 4) / 2
    assert_within_error(found.policy.pulls_per_arm, step, found.policy_stderr.pulls_per_arm)
    assert found.estimators["policy.pulls_per_arm"] == "difference"


@pytest.mark.slow
def test_edges_give_nan_with_the_reason():
    with pytest.warns(UserWarning, match="arms.p: at the edge"):
        found = jb.sensitivity(jb.Greedy(), jb.Bernoulli([0.6, 0]), **SIZE)
    assert np.isfinite(found.arms.p[0]) and np.isnan(found.arms.p[1])
    assert "(1) at the edge" in str(found)
    with pytest.warns(UserWarning, match="policy.epsilon: at the edge"):
        assert np.isnan(jb.sensitivity(jb.EpsilonGreedy(0), COINS, **SIZE).policy.epsilon)
    found = jb.sensitivity(jb.UCB(0), COINS, **SIZE)
    assert np.isnan(found.policy.alpha) and "no room to smooth" in str(found)


def test_a_rare_outcome_is_warned_of():
    with pytest.warns(UserWarning, match="fewer than 10 times"):
        jb.sensitivity(jb.Greedy(), jb.Bernoulli([0.6, 1e-7]), **SIZE)


def test_tied_arms_have_a_finite_gradient():
    found = jb.sensitivity(jb.Greedy(), jb.Bernoulli([0.5, 0.5]), **SIZE)
    assert_within_error(found.arms.p, 0, found.arms_stderr.p)


def test_cells_that_share_luck_do_not_shrink_the_standard_error():
    draws = np.random.default_rng(0).normal(size=400)
    twice = [jnp.stack([draws, draws])]
    assert batch_mean(twice, (), (), 1)[1] == pytest.approx(draws.std(ddof=1) / 20)
    assert batch_mean(twice, (), (2,), 1)[1] == pytest.approx(draws.std(ddof=1) / 800**0.5)


@pytest.mark.parametrize(
    ("policy", "arms", "expected"),
    [
        (jb.Rescaled(jb.SoftElim(1), 0, 2), COINS, "score smoothed smoothed score"),
        (jb.KLUCB(jb.models.Gaussian()), jb.Pareto([2, 3]), "smoothed smoothed score smoothed"),
        (jb.Thompson(jb.models.Gaussian()), jb.Poisson([1, 2]), "score score score score"),
        (jb.Thompson(jb.models.Bounded()), COINS, "smoothed smoothed score"),
        (jb.Greedy(), jb.ScaledBernoulli([0.5], 2), "score smoothed"),
        (jb.Greedy(), jb.Discrete([[0, 1]], [[0.5, 0.5]]), "smoothed score"),
        (jb.Greedy(), jb.GeneralizedPareto([0], 1, 0.1), "smoothed smoothed smoothed"),
        (jb.Greedy(), jb.Empirical([[0.5, 2]]), "none none none none"),
    ],
)
def test_only_parameters_with_a_fixed_support_are_scored(policy, arms, expected):
    assert " ".join(estimators.plan(policy, arms).values()) == expected
