"""`Allocation`, and estimates of the means after adaptive sampling."""

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from tests.policies.test_conformance import WinStay
from tests.policies.test_probabilities import Noisy, shares, state_after_record
from tests.support import assert_within_error

ARMS = jb.Bernoulli([0.6, 0.5, 0.3])
WEIGHTED = ["weighted_mean", "weighted_stderr"]


@pytest.mark.parametrize("power", [1, 0.5, 0])
def test_probabilities_follow_the_formula(power):
    policy = jb.Allocation(jb.EpsilonGreedy(0.3), burn_in=6, floor=0.05, power=power)
    state, inner = state_after_record(policy, jax.random.key(0)), np.array([0.45, 0.45, 0.1])
    expected = 0.05 + 0.85 * inner**power / np.sum(inner**power)
    np.testing.assert_allclose(policy.probabilities(state), expected, 1e-5)
    assert policy.probabilities(state._replace(chosen=state.chosen - 1)).tolist() == [0, 0, 1]
    assert policy.power == power


def test_floors_nest_and_need_no_probabilities():
    inner = jb.Allocation(Noisy(), floor=0.2)
    state = state_after_record(inner, jax.random.key(0))
    gaussian = np.asarray(jb.Thompson(models.Gaussian()).probabilities(state))
    expected = 0.1 + 0.7 * (0.2 + 0.4 * gaussian)
    assert_within_error(
        shares(jb.Allocation(inner, floor=0.1), state), expected, (0.25 / 20_000) ** 0.5
    )


@pytest.mark.parametrize(
    "inner",
    [
        jb.SuccessiveElimination(),
        jb.ExploreThenCommit(),
        jb.Rescaled(jb.KLUCB(batch=0.1), 0, 2),
        WinStay(),
    ],
    ids=repr,
)
def test_a_policy_with_a_plan_is_refused(inner):
    with pytest.raises(TypeError, match="follows a plan of its own"):
        jb.Allocation(inner)


def test_its_own_and_its_policys_checks():
    with pytest.raises(ValueError, match=r"floor must be at most 1/3 on these arms, not 0\.4"):
        jb.simulate(jb.Allocation(jb.UCB(), floor=0.4), ARMS, horizon=9)
    assert np.isnan(
        jax.jit(lambda p: jb.simulate(p, ARMS, horizon=9).regret)(
            jb.Allocation(jb.UCB(), floor=0.4)
        )
    ).all()
    with pytest.raises(ValueError, match="power must be"):
        jb.Allocation(jb.UCB(), power=-1)
    with pytest.raises(ValueError, match=r"needs rewards in \[0, 1\]"):
        jb.simulate(jb.Allocation(jb.Thompson()), jb.Gaussian([1, 0]), horizon=9)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("feedback", [jb.Feedback(), jb.Feedback(5, 8)], ids=repr)
def test_weighted_estimates_follow_their_formula(feedback):
    policy, arms = jb.Allocation(jb.Boltzmann(0.3), 6, 0.05), jb.Gaussian([100.5, 100, 99])
    result = jb.simulate(
        policy,
        arms,
        horizon=60,
        runs=13,
        trace=True,
        feedback=feedback,
        observe=[*WEIGHTED, "probabilities"],
    )
    played = np.asarray(result.trace.arm)[..., None] == np.arange(3)
    rewards = np.asarray(result.trace.reward, float)[..., None]
    e = np.roll(result.observed["probabilities"], 1, axis=1).astype(float)
    e[:, :6] = 1 / 3
    counts, totals = (x.cumsum(axis=1) - x for x in (played * 1, played * rewards))
    m = totals / np.maximum(counts, 1)
    scores, h = m + played * (rewards - m) / e, np.sqrt(e) * (counts > 0)
    mean = (h * scores).sum(axis=1) / h.sum(axis=1)
    stderr = np.sqrt((h**2 * (scores - mean[:, None]) ** 2).sum(axis=1)) / h.sum(axis=1)
    np.testing.assert_allclose(
        [result.observed[name][:, -1] for name in WEIGHTED], [mean, stderr], 1e-4
    )


def test_an_offset_moves_weighted_means_and_nothing_else():
    def estimates(offset):
        arms, feedback = jb.Gaussian([offset, offset + 0.3]), jb.Feedback(20, 40)
        observe = {"m": "mean", "w": "weighted_mean", "s": "weighted_stderr"}  # and no warning
        size = {"horizon": 400, "runs": 13, "feedback": feedback, "observe": observe}
        seen = jb.simulate(jb.EpsilonGreedy(1), arms, **size).observed
        return seen["w"][:, -1] - offset, seen["s"][:, -1]

    np.testing.assert_allclose(estimates(120), estimates(0), atol=1e-4)


def test_an_allocations_draws_do_not_depend_on_what_it_wraps():
    def pulls(policy):
        return jb.simulate(jb.Allocation(policy, floor=0.2), ARMS, horizon=60, runs=4).pulls

    np.testing.assert_array_equal(pulls(jb.Greedy()), pulls(jb.Rescaled(jb.Greedy(), 0, 1)))


def test_a_recorded_log_counts_as_rounds_played():
    policy = jb.Allocation(jb.Thompson(), burn_in=4, floor=0.1)

    @jax.jit
    def after_the_log():
        def record(state, _):
            return policy.record(policy.record(state, 0, 1.0), 1, 0.0), None

        state = policy.init(jax.random.key(0), 2, 1000)[0]
        return policy.probabilities(jax.lax.scan(record, state, length=50)[0])

    np.testing.assert_allclose(after_the_log(), [0.9, 0.1], atol=1e-4)


def test_a_probability_of_zero_gives_nan_with_the_reason():
    with pytest.warns(UserWarning, match="once UCB has given it probability 0"):
        result = jb.simulate(jb.UCB(), ARMS, horizon=30, observe=WEIGHTED)
    assert np.isnan(result.observed["weighted_mean"][:, -1]).all()


def test_greedys_bias_is_that_of_nie_and_others():
    """The expected values are from an independent rerun of 200,000, of like standard errors."""
    result = jb.simulate(
        jb.Greedy(), jb.Gaussian([1, 0.75]), horizon=16, runs=200_000, save_at=[8], observe="mean"
    )
    bias = jb.Estimate.over_runs(result.observed["mean"] - [1, 0.75], 0)
    assert_within_error(bias.mean, [[-0.274, -0.301], [-0.313, -0.356]], bias.stderr, bias.stderr)
    assert_within_error(
        bias.mean.mean(axis=1), [-0.29, -0.32], bias.stderr.mean() * 200**0.5 / 2**0.5
    )


@pytest.mark.slow
def test_weighted_intervals_cover_under_thompson_with_a_floor():
    policy, arms, runs = (
        jb.Allocation(jb.Thompson(models.Gaussian()), 30, 0.05),
        jb.Gaussian([1, 0.9, 0.7]),
        2000,
    )
    seen = jb.simulate(
        policy, arms, horizon=1000, runs=runs, save_at=[1000], observe=[*WEIGHTED, "mean"]
    ).observed
    errors = seen["weighted_mean"][:, -1] - np.asarray(arms.means)
    covered = np.abs(errors) <= 1.96 * seen["weighted_stderr"][:, -1]
    assert_within_error(covered.mean(axis=0), 0.95, np.sqrt(0.95 * 0.05 / runs))
    assert (
        np.abs(errors.mean(axis=0)) < np.abs(seen["mean"][:, -1].mean(axis=0) - arms.means)
    ).all()
