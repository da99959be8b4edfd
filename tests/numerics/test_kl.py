import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.numerics import elementary, kl
from jaxbandits.numerics.tally import Tally
from tests.policies import plain_policies as plain
from tests.support import assert_within_error


@pytest.mark.parametrize(
    "p, q, expected", [(0, 0.5, 0.693147), (0, 0.001, 0.00100050), (1, 1, 0), (0.5, 1, np.inf)]
)
def test_kl_at_the_ends(p, q, expected):
    assert kl.bernoulli(jnp.float32(p), jnp.float32(q)) == pytest.approx(expected, rel=1e-6)


def test_kl_does_not_cancel():
    assert kl.bernoulli(jnp.float32(0.5), jnp.float32(0.5001)) == pytest.approx(2e-8, rel=0.01)
    p, q = np.meshgrid(*[np.float32([1e-9, 1e-3, 0.1, 0.13, 0.5, 0.501, 0.9, 0.9999])] * 2)
    expected = plain.KL["Bernoulli"](p.astype(float), q.astype(float))
    np.testing.assert_allclose(jax.jit(kl.bernoulli)(p, q), expected, rtol=1e-5)


def test_kl_has_a_gradient_at_zero():
    assert jax.grad(kl.bernoulli, 1)(0.0, 0.5) == pytest.approx(2)


@pytest.mark.parametrize("name", ["Bernoulli", "Poisson", "Exponential"])
@pytest.mark.parametrize("x64, tolerance", [(False, 2e-6), (True, 1e-9)])
def test_upper_inverts_kl(name, x64, tolerance):
    means = np.concatenate([[0, 1], np.geomspace(1e-5, 0.5, 30), 1 - np.geomspace(1e-6, 0.5, 30)])
    means = means[name == "Exponential" :] * (1 if name == "Bernoulli" else 30)
    mean, level = np.meshgrid(np.float32(means), np.float32(np.geomspace(1e-9, 10, 60)))
    expected = plain.kl_upper(name, mean.astype(float), level.astype(float))
    with jax.enable_x64(x64):
        upper = jax.jit(getattr(kl, f"{name.lower()}_upper"))
        found = upper(jnp.asarray(mean, float), jnp.asarray(level, float))
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-9)
        np.testing.assert_array_equal(upper(jnp.asarray(mean, float), 0 * found), mean)


def test_both_sides_of_a_bernoulli_interval():
    upper = kl.bernoulli_upper(jnp.float32(0.5), jnp.float32(0.1))
    np.testing.assert_allclose([1 - upper, upper], [0.287121, 0.712879], atol=1e-6)


def test_upper_is_differentiated_implicitly():
    def solve(mean, level):
        return plain.kl_upper("Bernoulli", np.array(mean), level)

    by_mean = (solve(0.3 + 1e-5, 0.2) - solve(0.3 - 1e-5, 0.2)) / 2e-5
    by_level = (solve(0.3, 0.2 + 1e-5) - solve(0.3, 0.2 - 1e-5)) / 2e-5
    found = jax.jit(jax.grad(kl.bernoulli_upper, (0, 1)))(0.3, 0.2)
    np.testing.assert_allclose(found, [by_mean, by_level], rtol=1e-4)


def test_elementary_functions_are_accurate():
    x = np.float32(np.geomspace(1e-12, 0.99, 2000) * [[1], [-1]]).ravel()
    np.testing.assert_allclose(jax.jit(elementary.log1p)(x), np.log1p(x, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(jax.jit(elementary.expm1)(x), np.expm1(x, dtype=float), rtol=1e-6)
    grid = (np.arange(2**23) + 0.5) * 2.0**-22 - 1
    found = jax.jit(elementary.normal_quantile)(np.float32(grid))
    np.testing.assert_allclose(found, 2**0.5 * special.erfinv(grid), rtol=1e-6)


def after(policy, rewards, rounds):
    """The memory and the round after arm 0 has paid these rewards, with t set to `rounds`."""
    state, _ = policy.init(jax.random.key(0), 2, 1000)
    state, _ = jax.lax.scan(lambda s, r: (policy.record(s, 0, r), None), state, jnp.array(rewards))
    return state.memory, state._replace(chosen=jnp.int32(rounds)).round


def test_an_index_is_never_stale():
    _, scores = jb.UCB().scores(*after(jb.UCB(), [0.4], 100))
    assert scores[0] == pytest.approx(3.43485, abs=1e-5)


def test_gaussian_klucb_uses_the_standard_deviation():
    policy = jb.KLUCB(models.Gaussian(0.5))
    _, scores = policy.scores(*after(policy, [0.5] * 10, 100))
    assert scores[0] == pytest.approx(0.97985, abs=1e-5)


def test_fractional_rewards_move_a_beta_posterior():
    memory, _ = after(jb.Thompson(), [0.3] * 1000, 1000)
    assert_within_error((1 + memory.total.value[0]) / 1002, 0.3, np.sqrt(0.21 / 1000))


@pytest.mark.parametrize("offset", [1e4, 4e6])
def test_variance_survives_a_large_mean(offset):
    rewards = np.float32(np.random.default_rng(0).normal(offset, 1, 5000) + 2 * np.eye(5000)[0])
    tally, _ = jax.lax.scan(lambda t, r: (t.record(1, r), None), Tally.empty(2, True), rewards)
    assert tally.variance[1] == pytest.approx(rewards.var(dtype=float), rel=1e-5)


def test_lower_bounds_of_one_parameter_models():
    coins = jb.Bernoulli([[0.9, 0.8], [0.5, 0.5], [1, 0.5]])
    found = jb.lower_bound(coins, models.Bernoulli()) * np.log(20_000)
    np.testing.assert_allclose(found, [22.3, 0, 0], atol=0.01)  # Garivier and Cappé's 223 pulls
    found = jb.lower_bound(jb.Gaussian([1, 0.5, 0]), models.Gaussian([1, 2]))
    np.testing.assert_allclose(found, [6, 24], rtol=1e-6)
    for name in ("Poisson", "Exponential"):
        found = jb.lower_bound(getattr(jb, name)([3, 1]), getattr(models, name)())
        assert found == pytest.approx(2 / plain.KL[name](1.0, 3.0), rel=1e-5)
