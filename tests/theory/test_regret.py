"""Each bound against a number worked by hand. The studies' tests set simulations beside them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import jaxbandits as jb
from jaxbandits import theory

COINS = jb.Bernoulli([0.9, 0.6])
GAUSSIANS = jb.Gaussian([2.5, 0.0])
MODEL = jb.models.Bernoulli()


@pytest.fixture(autouse=True)
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.mark.parametrize(
    ("bound", "arguments", "expected"),
    [
        (theory.round_robin_regret, (COINS, [1, 2, 3, 1_000]), [0, 0.3, 0.3, 150]),
        (theory.greedy_lower, (COINS, [1, 2, 3, 1_000]), [0, 0, 0.018, 17.964]),
        (theory.epsilon_greedy_lower, (COINS, 1_000, 0.2), 30),
        (theory.explore_first_upper, (COINS, 1_000, 200), 200 + 525.6522),
        (theory.explore_first_upper, (COINS, 1_000), 120 + 678.6140),  # the default is 120 passes
        (theory.explore_first_gaussian_regret, (GAUSSIANS, 10_000, [5, 7]), [13.464, 17.536]),
        (theory.explore_first_gaussian_upper, (GAUSSIANS, 10_000, 7), 17.5 + 0.44373),
        (theory.elimination_upper, (COINS, 1_000), 3 + 736.8272),
        (theory.ucb1_pulls_upper, (COINS, 1_000), [np.inf, 614.0227 + 4.289868]),
        (theory.ucb1_upper, (COINS, 1_000), 185.4938),
        (theory.asymptotic_pulls, (COINS, 1_000, MODEL), [np.inf, 6.907755 / 0.3112387]),
        (theory.asymptotic_regret, (COINS, 1_000, MODEL), 6.658319),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_worked_values(bound, arguments, expected):
    np.testing.assert_allclose(bound(*arguments), expected, rtol=4e-5)


def test_the_klucb_bound_is_the_least_over_its_free_point():
    def kl(p, q):
        return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)

    log_log_t = np.log(np.log(1e5))
    least = optimize.minimize_scalar(
        lambda x: (np.log(1e5) + 3 * log_log_t) / kl(x, 0.9) + 1 / kl(x, 0.6), bounds=(0.6, 0.9)
    )
    pulls = least.fun + 4 * np.e * log_log_t + 4
    np.testing.assert_allclose(theory.klucb_pulls_upper(COINS, 1e5), [np.inf, pulls], rtol=1e-3)
    np.testing.assert_allclose(theory.klucb_upper(COINS, 1e5), 0.3 * pulls, rtol=1e-3)


def test_the_klucb_bound_covers_the_sum_of_the_deviation_inequality():
    """On coins that pay 1 and 0 for certain, its other terms all but vanish."""
    t = np.arange(2, 1e6)
    threshold = np.log(t) + 3 * np.log(np.maximum(np.log(t), 1))
    chances = np.minimum(1, np.e * np.ceil(threshold * np.log(t)) * np.exp(-threshold))
    at = np.geomspace(1, len(t), 50).astype(int) - 1
    bound = theory.klucb_pulls_upper(jb.Bernoulli([1, 0]), t[at] + 1)[:, 1]
    assert np.all(1 + chances.cumsum()[at] <= bound)


@pytest.mark.parametrize("bound", [theory.elimination_upper, theory.ucb1_upper, theory.klucb_upper])
def test_instances_and_horizons_broadcast_and_tied_arms_cost_nothing(bound):
    arms, horizons = jb.Bernoulli([[0.9, 0.6], [0.5, 0.5]]), np.array([[1], [1e5]])
    values = bound(arms, horizons)
    assert values.shape == (2, 2)
    assert values[1, 0] > values[0, 0] > 0
    np.testing.assert_array_equal(values[:, 1], 3 if bound is theory.elimination_upper else 0)


@pytest.mark.parametrize(
    ("bound", "arguments", "message"),
    [
        (theory.ucb1_upper, (GAUSSIANS, 10), r"rewards in \[0, 1\].*-inf"),
        (theory.klucb_upper, (GAUSSIANS, 10), r"rewards in \[0, 1\]"),
        (theory.elimination_upper, (GAUSSIANS, 10), r"rewards in \[0, 1\]"),
        (theory.explore_first_upper, (GAUSSIANS, 10), r"rewards in \[0, 1\]"),
        (theory.ucb1_upper, (COINS, 0), "horizon must be a whole number, at least 1, not 0"),
        (theory.round_robin_regret, (COINS, 10.5), "horizon.*10.5"),
        (theory.epsilon_greedy_lower, (COINS, 10, -1), "epsilon.*-1"),
        (theory.greedy_lower, (GAUSSIANS, 10), "two Bernoulli arms"),
        (theory.explore_first_gaussian_upper, (GAUSSIANS, 10, 6), "half the horizon"),
        (theory.explore_first_gaussian_upper, (jb.Gaussian([1, 0], 2), 10, 2), "std is 2"),
        (theory.asymptotic_regret, (GAUSSIANS, 10, MODEL), r"rewards in \[0, 1\]"),
        (theory.asymptotic_pulls, (COINS, 10, jb.models.MomentBound(0.5, 1)), "0.9, above"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_concrete_input_outside_the_assumptions_is_refused(bound, arguments, message):
    with pytest.raises(ValueError, match=message):
        bound(*arguments)


def test_a_traced_input_outside_the_assumptions_gives_nan():
    def bounds(p, value, horizon):
        arms = jb.ScaledBernoulli(jnp.stack([p, 0.6]), value)
        upper = [theory.ucb1_upper, theory.klucb_upper, theory.elimination_upper]
        values = [bound(arms, horizon) for bound in [*upper, theory.explore_first_upper]]
        return jnp.stack([*values, theory.asymptotic_regret(arms, horizon, MODEL)])

    cases = jnp.array([[0.9, 1, 1_000], [1.2, 1, 1_000], [0.9, 2, 1_000], [0.9, 1, 0]])
    values = jax.jit(jax.vmap(bounds))(*cases.T)
    np.testing.assert_allclose(values[0, 0], 185.4938, rtol=1e-5)
    assert np.isfinite(values[0]).all()
    assert np.isnan(values[1:]).all()


def test_a_bound_has_its_gradient():
    slope = jax.jit(jax.grad(theory.elimination_upper))(COINS, 1_000).p
    np.testing.assert_allclose(slope, np.array([-1, 1]) * 32 * np.log(1_000) / 0.09, rtol=1e-5)
