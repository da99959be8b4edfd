"""`Gaussian(std=None)`, against independent float64 figures and its formulas."""

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from tests.support import assert_within_error, reference

UNKNOWN = models.Gaussian(std=None)
STUDENT, *REGRETS = reference("unknown_variance")


def summary_of(samples):
    arms = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    logged = arms, np.concatenate(samples).astype(float)
    return jax.lax.scan(
        lambda s, x: (UNKNOWN.record(s, *x), None), UNKNOWN.empty(len(samples)), logged
    )[0]


@jax.jit
def chances(summary):
    return UNKNOWN.posterior(summary, ()).probability_best()


@pytest.mark.parametrize("offset", [0, 1e5])
def test_the_probability_of_being_best_is_students(offset):
    samples = [np.add(each, offset) for each in STUDENT["samples"]]
    np.testing.assert_allclose(chances(summary_of(samples)), STUDENT["probability_best"], 0, 1e-4)


def test_arms_come_first_until_their_third_reward_and_are_even_while_nothing_varies():
    np.testing.assert_allclose(
        chances(summary_of([[0.1] * 9, [0.1] * 2, [0.1] * 2])), [0, 0.5, 0.5]
    )
    np.testing.assert_allclose(chances(summary_of([[0.1] * 7, [0.1] * 3, [0.1] * 3])), [1 / 3] * 3)


def test_the_index_of_an_arm_with_no_spread_uses_that_of_all_rewards():
    samples, threshold = [[0, 0, 0, 0], [1, 3, 0, 2, 2, 1], [5, 6, 5]], 2.0
    pulls, variances = (
        np.array([4, 6, 3]),
        [np.var(np.concatenate(samples)), *map(np.var, samples[1:])],
    )
    expected = list(map(np.mean, samples)) + np.sqrt(
        variances * np.expm1(2 * threshold / (pulls - 2))
    )
    np.testing.assert_allclose(
        jax.jit(UNKNOWN.upper)(summary_of(samples), threshold / pulls)[1], expected, 1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("row", REGRETS, ids=lambda row: row["policy"])
def test_regret_is_that_of_a_plain_simulation(row):
    policy, arms = getattr(jb, row["policy"])(UNKNOWN), jb.Gaussian(row["mean"], row["std"])
    result = jb.simulate(policy, arms, horizon=row["horizon"], runs=8000, engine="kernel")
    assert_within_error(result.mean[-1], *row["regret"], result.stderr[-1])


@pytest.mark.slow
def test_a_rule_waits_for_three_rewards_of_each_arm():
    rule = jb.stopping.ProbabilityBest(0.5, UNKNOWN)
    result = jb.simulate(jb.RoundRobin(), jb.Gaussian([0, 100]), horizon=20, runs=20, stop=rule)
    assert (result.stopped_at == 6).all()


@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_lower_bound_reads_each_arms_own_variance(offset):
    arms = jb.Gaussian(np.array([50, 50, 56, 1]) + offset, [15, 0.3, 15, 0])
    expected = sum(2 * 6 / np.log1p(36 / std**2) for std in (15, 0.3))
    np.testing.assert_allclose(jb.lower_bound(arms, UNKNOWN), expected, 1e-4)


def test_what_it_cannot_serve_is_refused():
    arms, message = jb.Gaussian([0, 1]), r"does not take models.Gaussian\(std=None\)"
    with pytest.raises(ValueError, match=message):
        jb.simulate(jb.IMED(UNKNOWN), arms, horizon=10)
    with pytest.raises(ValueError, match=message):
        jb.simulate(jb.RoundRobin(), arms, horizon=10, stop=jb.stopping.GLR(model=UNKNOWN))
    with pytest.raises(ValueError, match=message):
        jb.confidence_sequence([1.0, 2.0, 4.0], UNKNOWN)
