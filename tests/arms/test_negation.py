import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.arms.negation import minimized


@pytest.mark.parametrize(
    ("outcomes", "means", "ends"),
    [
        (lambda: jb.Bernoulli([0.3, 0.1]), [0.7, 0.9], (0, 1)),
        (lambda: jb.Beta([1, 3], 1), [0.5, 0.25], (0, 1)),
        (lambda: jb.Empirical([[10, 20], [4]]), [-15, -4], (-20, -4)),
        (lambda: jb.concatenate([jb.Bernoulli([1]), jb.Poisson([3])]), [-1, -3], (-np.inf, 0)),
    ],
)
def test_the_least_outcome_is_the_greatest_reward(outcomes, means, ends):
    (rewards,) = minimized([outcomes()])
    np.testing.assert_allclose(rewards.means, means, rtol=1e-6)
    assert rewards.hull[:2] == ends


def test_instances_of_one_table_are_turned_alike():
    small, large = minimized([jb.Empirical([[0.25], [0.5]]), jb.Empirical([[1], [2], [3]])])
    assert (small.means.tolist(), large.means.tolist()) == ([-0.25, -0.5], [-1, -2, -3])


def test_a_harm_too_rare_for_float32_keeps_its_gap():
    np.testing.assert_allclose(minimized([jb.Bernoulli([1e-7, 2e-7])])[0].gaps, [0, 1e-7], 1e-6)


@pytest.mark.slow
def test_the_laws_of_negated_outcomes():
    [costs] = minimized([jb.Gaussian([1.0, 3.0], 2.0)])
    np.testing.assert_allclose(costs.atoms().mean, [-1, -3], rtol=1e-5)
    np.testing.assert_allclose(costs.variances, [4, 4], rtol=1e-5)
    np.testing.assert_allclose(costs.moments(np.array(2.0)), [5, 13], rtol=1e-4)
    np.testing.assert_allclose(costs.normal_std, [2, 2])
    np.testing.assert_allclose(costs.scores(np.int32(1), np.float32(-5))["arms.mean"], [0, 2 / 4])
    [shares] = minimized([jb.Uniform([0.0], 0.5)])
    np.testing.assert_allclose(shares.moments(np.array(2.0)), [7 / 12], rtol=1e-4)
    assert not minimized([jb.Beta([1.0], 2.0)])[0].scored_paths()  # 1 - x rounds small x away
    assert minimized([jb.concatenate([jb.Bernoulli([0.1])] * 2)])[0].are_coins
