"""The forms that spare work in the kernel give what the plain formulas do."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import optimize, special

from jaxbandits.compiler import HostKernel, Kernel
from jaxbandits.numerics import backend, ranks
from jaxbandits.numerics.shortcuts import memoised, only_where
from jaxbandits.numerics.tally import Sum, Tally

LANES = 13


def by_kernel(function, *lanes):
    with backend.compiling_for(backend.KERNEL):
        kernel = Kernel(lambda _, x: function(*x), (), [x[0] for x in lanes])
    return HostKernel(kernel, 8).compile()((), list(lanes))


@pytest.mark.parametrize("size", [1, 7, 50])
def test_a_function_is_applied_where_it_is_needed(size):
    random = np.random.default_rng(size)
    values = random.integers(0, 99, (LANES, size), np.int32)
    needed = random.random((LANES, size)) < np.linspace(0, 1, LANES)[:, None]
    found = by_kernel(lambda m, x: only_where(m, jnp.add, (x, x[0]), -x), needed, values)
    np.testing.assert_array_equal(found, np.where(needed, values + values[:, :1], -values))


@pytest.mark.parametrize("size", [3, 50])
def test_a_memoised_function_follows_every_change(size):
    """Each lane skips some steps, and begins with the zeros that a blank memory holds."""
    random = np.random.default_rng(size)
    changes = random.integers(1, 9, (LANES, 40, size)) * (random.random((LANES, 40, size)) < 0.1)
    values, scales = (
        changes.cumsum(1, np.int32),
        np.tile(np.arange(40, dtype="i4") // 9, (LANES, 1)),
    )
    taken = random.random((LANES, 40)) < 0.7

    def step(inputs):
        x, scale, is_taken = inputs
        return lax.cond(
            is_taken, lambda: memoised(lambda x, y: (x * y + 5,), x, scale)[0], lambda: -x
        )

    found = by_kernel(lambda *x: lax.map(step, x), values, scales, taken)
    expected = np.where(taken[..., None], values * scales[..., None] + 5, -values)
    np.testing.assert_array_equal(found, expected)


def test_the_expanded_rank_is_within_rounding_of_the_root():
    pulls = np.repeat([1, 2, 10, 1e3, 1e6, 2e9], 6)
    wins = np.minimum(np.floor(pulls * np.tile([0, 1e-6, 0.01, 0.5, 0.99, 1], 6)), pulls - 1)
    wins[-1] -= 127  # to a float
    thresholds = np.append(0, np.geomspace(0.01, 60, 4 * LANES))

    def root(threshold, pulls, wins):
        def excess(rank):
            mean, losses = wins / pulls, pulls - wins
            on_wins = special.xlogy(wins, mean / -np.expm1(-rank)) if wins else 0
            return on_wins + losses * (rank + np.log1p(-mean)) - threshold

        least = -np.log1p(-wins / pulls)
        return optimize.brentq(excess, least, 200, xtol=1e-30, rtol=1e-12) if threshold else least

    tally = Tally(
        pulls.astype("i4"), Sum(wins.astype("f4"), (wins - wins.astype("f4")).astype("f4"))
    )
    found = by_kernel(lambda x: ranks.of_tally(tally, x), thresholds.astype("f4"))
    np.testing.assert_allclose(found, np.vectorize(root)(thresholds[:, None], pulls, wins), 2e-6)
