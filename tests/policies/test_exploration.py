"""Exploration sampling, down to the far tails."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.numerics.tally import Sum, Tally
from jaxbandits.policies.base import NO_DRAWS, Round
from tests.support import assert_within_error, reference


def shares_of(policy):
    def shares(total, pulls):
        tally = Tally(pulls.astype(int), Sum(total.astype(float), jnp.zeros(len(pulls))))
        return policy.choice(tally, Round(0, 1, NO_DRAWS))[1].probabilities

    compiled = jax.jit(shares)
    return lambda *counts: compiled(*np.array(counts, float))


def plain_shares(log_density):
    """From each arm's log density on an even grid, [K, n], wholly in logarithms."""
    masses = log_density - special.logsumexp(log_density, axis=1, keepdims=True)
    upto = np.logaddexp.accumulate(masses, axis=1)
    below = upto + np.log1p(-np.exp(masses - upto) / 2)
    best = special.logsumexp(masses - below + below.sum(axis=0), axis=1)
    rest = [special.logsumexp(np.delete(best, arm)) for arm in range(len(best))]
    return special.softmax(best + rest)


COINS = shares_of(jb.ExplorationSampling())


@pytest.mark.slow
def test_reference_shares():
    (row,) = (row for row in reference("logs") if len(row["trials"]) == 3)
    found = COINS(row["successes"], row["trials"])
    np.testing.assert_allclose(found, row["exploration_shares"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wins", "pulls"),
    [
        ([300, 200, 205], [1000] * 3),
        ([1002, 9000, 1000], [10_000] * 3),  # the rivals' chances are near 1e-3200
        ([20, 500, 480], [20, 10_000, 10_000]),  # a wide leader, whose rivals meet each other
        ([5000, 0, 460], [10_000, 20, 1100]),  # a wide rival
    ],
)
def test_far_tails(wins, pulls):
    grid = np.linspace(0, 1, 200_001)[1:-1, None]
    expected = plain_shares(
        stats.beta.logpdf(grid, np.add(wins, 1), np.subtract(pulls, wins) + 1).T
    )
    assert expected.max() == pytest.approx(0.5)
    np.testing.assert_allclose(COINS(wins, pulls), expected, rtol=5e-3, atol=1e-6)


@pytest.mark.slow
def test_gaussian_tails_and_unpulled_arms():
    shares = shares_of(jb.ExplorationSampling(models.Gaussian(2)))
    means, pulls = np.array([100, 104, 100.5]), np.array([30, 60, 45])
    grid = np.linspace(95, 109, 50_001)[:, None]
    expected = plain_shares(stats.norm.logpdf(grid, means, 2 / np.sqrt(pulls)).T)
    np.testing.assert_allclose(shares(means * pulls, pulls), expected, rtol=5e-3)
    np.testing.assert_array_equal(shares([5, 0, 9], [3, 0, 3]), [0, 1, 0])


@pytest.mark.slow
def test_it_leaps_in_the_kernel():
    """The second batch follows the shares after the first, in which the leader becomes certain."""
    every = 3000
    result = jb.simulate(
        jb.ExplorationSampling(),
        jb.Bernoulli([0.5, 0.3, 0.3]),
        horizon=2 * every,
        runs=64,
        save_at=[every],
        feedback=jb.Feedback(every),
        observe=["pulls", "total"],
        method="leap",
        engine="kernel",
    )
    pulls, total = result.observed["pulls"], result.observed["total"]
    shares = np.array(list(map(COINS, total[:, 0], pulls[:, 0])), float)
    spread = np.sqrt(every * shares * (1 - shares) + 1)
    assert_within_error(pulls[:, 1] - pulls[:, 0], every * shares, spread)
    assert np.allclose(shares[:, 0], 0.5) and shares[:, 1].std() > 0.1
