import jax
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb

FAMILIES = [
    (jb.Beta([2, 0.3], [5, 2]), [stats.beta(2, 5), stats.beta(0.3, 2)]),
    (jb.Uniform([-1], 3), [stats.uniform(-1, 4)]),
    (jb.Gaussian([0, 5], 2), [stats.norm(0, 2), stats.norm(5, 2)]),
    (jb.Exponential([3]), [stats.expon(scale=3)]),
    (jb.Pareto([3], 2), [stats.pareto(3, scale=2)]),
    (jb.GeneralizedPareto(-1, 2, [0.2, 0, -1]), [stats.genpareto(c, -1, 2) for c in (0.2, 0, -1)]),
    (jb.StudentT([3, 500], [1, 0], 2), [stats.t(3, 1, 2), stats.t(500, 0, 2)]),
    (jb.LogNormal([0.5], 0.7), [stats.lognorm(0.7, scale=np.exp(0.5))]),
    (jb.Poisson([0.5, 30]), [stats.poisson(0.5), stats.poisson(30)]),
    (jb.Bernoulli([0.3]), [stats.bernoulli(0.3)]),
    (jb.ScaledBernoulli([0.25], -2), [stats.rv_discrete(values=([-2, 0], [0.25, 0.75]))]),
    (jb.Discrete([[-1, 4]], [0.5, 0.5]), [stats.rv_discrete(values=([-1, 4], [0.5, 0.5]))]),
]
ARMS = jb.concatenate([arms for arms, _ in FAMILIES])
LAWS = [law for _, laws in FAMILIES for law in laws]


@pytest.mark.slow
def test_every_family_matches_scipy():
    expected = [[law.expect(lambda x, p=p: abs(x) ** p) for law in LAWS] for p in (1.1, 2.0)]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        np.testing.assert_allclose(jb.moment(ARMS, [1.1, 2.0]), expected, rtol=5e-5)


def test_every_family_has_atoms_with_its_mean_and_variance():
    values, weights = (np.asarray(part, float) for part in jax.jit(type(ARMS).atoms)(ARMS))
    mean = (values * weights).sum(-1)
    np.testing.assert_allclose(mean, [law.mean() for law in LAWS], rtol=1e-5, atol=1e-6)
    variance = ((values - mean[:, None]) ** 2 * weights).sum(-1)
    np.testing.assert_allclose(variance, [law.var() for law in LAWS], rtol=1e-4)


def test_variances_are_centred_and_infinite_for_heavy_tails():
    far = [jb.Gaussian([3000], 0.5), jb.Empirical([[3000, 3001]]), jb.Discrete([[3000, 3001]], 0.5)]
    heavy = [jb.Pareto([2]), jb.GeneralizedPareto([0], 1, 0.6), jb.StudentT([1.5])]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = jax.jit(lambda arms: arms.variances)(jb.concatenate([ARMS, *far, *heavy]))
    np.testing.assert_allclose(found, [law.var() for law in LAWS] + [0.25] * 3 + [np.inf] * 3, 1e-5)


def test_extreme_parameters_and_infinite_moments():
    arms = jb.concatenate(
        [
            jb.Pareto([2, 2.01]),
            jb.GeneralizedPareto(1, 1, [0.5, 0.499]),
            jb.StudentT([2, 2.01], 3),
            jb.Beta([0.001, 1e7], [0.001, 1e7]),
            jb.Poisson([0, 1e7]),
        ]
    )
    pareto = stats.genpareto(0.499, 1).moment(2)
    expected = [np.inf, 201, np.inf, pareto, np.inf, 210, 1.001 / 2.004, 0.25, 0, 1e14]
    np.testing.assert_allclose(jb.moment(arms, 2), expected, rtol=1e-4)


def test_empirical_arms_of_different_lengths():
    np.testing.assert_allclose(jb.moment(jb.Empirical([[1, -2, 3], [4]]), 2), [14 / 3, 16], 1e-6)


def test_a_bad_order_is_refused():
    with pytest.raises(ValueError, match="order must be"):
        jb.moment(jb.Bernoulli([0.5]), -1)
