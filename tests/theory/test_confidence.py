import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from tests import plain_klinf


@pytest.mark.slow
def test_heavy_tailed_intervals_miss_no_more_often_than_stated():
    # Pareto(1.8) has no variance. Its mean is 2.25, and the bound is its exact moment of order 1.5.
    samples = 1 + np.random.default_rng(0).pareto(1.8, (200, 100))
    found = jb.confidence_sequence(samples, jb.models.MomentBound(6, 0.5), delta=0.2)
    assert found.n.tolist() == list(range(1, 101))
    assert np.mean(((found.lower > 2.25) | (found.upper < 2.25)).any(axis=-1)) <= 0.2

    x, weights = samples[:8] / 6 ** (2 / 3), np.full((8, 100), 0.01)
    level = (np.log(2 / 0.2) + 2 * np.log(101) + 1) / 100
    for sign, end in [(1, found.upper), (-1, found.lower)]:
        expected = sign * plain_klinf.moment_upper(weights, sign * x, x**1.5, level, 0.5)
        np.testing.assert_allclose(end[:8, -1] / 6 ** (2 / 3), expected, atol=1e-4)


def bernoulli_kl(mean, other):
    return special.kl_div(mean, other) + special.kl_div(1 - mean, 1 - other)


@pytest.mark.parametrize(
    ("model", "dimension", "kl"),
    [
        (jb.models.Bounded(1, 2), 1, lambda mean, other: bernoulli_kl(mean - 1, other - 1)),
        (jb.models.Gaussian(2), 2, lambda mean, other: (mean - other) ** 2 / 8),
        (jb.models.Poisson(), 2, special.kl_div),
    ],
)
def test_each_end_meets_the_anytime_threshold(model, dimension, kl):
    samples, n = np.tile([1.0, 1, 1, 2], 100), np.array([40, 400])
    found = jb.confidence_sequence(samples, model, at=n)
    assert np.all((found.lower < 1.25) & (found.upper > 1.25))
    for end in (found.lower, found.upper):
        threshold = np.log(2 / 0.05) + dimension * np.log(1 + n) + 1
        np.testing.assert_allclose(n * kl(1.25, np.asarray(end, float)), threshold, rtol=1e-3)


@pytest.mark.parametrize("options", [{"delta": 0}, {"delta": 1.5}, {"at": [3]}, {"at": [1.5]}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        jb.confidence_sequence([0, 1], jb.models.Bounded(), **options)
