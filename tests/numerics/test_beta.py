import jax
import numpy as np
import pytest
from scipy import stats

from jaxbandits.numerics.beta import upper_rank


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-8)])
def test_the_quantile_matches_scipy_from_one_pull_to_a_billion(dtype, tolerance):
    rng = np.random.default_rng(0)
    wins, losses = np.floor(np.exp(20 * rng.random((2, 5_000)) ** 2)) - 1
    wins[::3] += rng.random(len(wins[::3]))
    pulls = np.maximum(wins + losses, 1)
    t = np.minimum(np.ceil(pulls * np.exp(20 * rng.random(len(pulls)) ** 3)), 2**31)
    a, b, tail = (value.astype(dtype) for value in (1 + wins, 1 + losses, 1 / (t + 1)))
    with jax.enable_x64(dtype == np.float64):
        quantile = -np.expm1(-np.float64(jax.jit(upper_rank)(a, b, tail)))
    expected = stats.beta.isf(tail.astype(float), a.astype(float), b.astype(float))
    np.testing.assert_allclose(quantile, expected, rtol=tolerance)
