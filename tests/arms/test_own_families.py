"""Users' own families, with public names alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import ndtri
from scipy import stats

import jaxbandits as jb
from jaxbandits import models
from tests.support import assert_within_error


class Revenue(jb.Family):
    p: jb.Parameter = jb.parameter(jb.Domain(0, 1), ndim=1)
    mu: jb.Parameter = jb.parameter(ndim=1)

    @property
    def means(self):
        return self.p * jnp.exp(self.mu + 0.5)

    def sample(self, stream):
        buys, size = stream.split()
        return (buys.uniform() < self.p) * jnp.exp(self.mu + size.normal())


class KnownRevenue(Revenue):
    moves_support = ()

    @property
    def support(self):
        return jb.Support(0, jnp.inf, discrete=True)

    def log_density(self, reward):
        bought = jnp.log(self.p) - (jnp.log(reward) - self.mu) ** 2 / 2
        return jnp.where(reward > 0, bought, jnp.log1p(-self.p))

    def quantile(self, u):
        return jnp.exp(self.mu + ndtri(jnp.maximum(1 - (1 - u) / self.p, 0)))


class Coin(jb.Family):
    """`shift` is one number for all the arms, so an array of them is a grid."""

    p: jb.Parameter = jb.parameter(jb.Domain(0, 1), ndim=1)
    shift: float = 0.0

    @property
    def means(self):
        return self.p + self.shift

    @property
    def support(self):
        return jb.Support(0, 1, discrete=True)

    def sample(self, stream):
        return stream.uniform() < self.means

    def quantile(self, u):
        return u > 1 - self.means


class Tail(jb.Pareto):
    def sample(self, stream):
        return self.quantile(stream.uniform())

    def quantile(self, u):
        return self.scale * (1 - u) ** (-1 / self.alpha)


def test_means_and_sample_are_enough_on_a_grid_with_a_shared_parameter():
    p = np.array([[0.1, 0.5], [0.9, 0.2], [1, 0]])
    arms = Revenue(p, 0.3)
    trace = jb.simulate(jb.RoundRobin(), arms, horizon=400, runs=64, trace=True).trace
    rewards = np.asarray(trace.reward).reshape(3, -1, 2)
    np.testing.assert_allclose(arms.means, p * np.exp(0.8), 1e-6)
    assert_within_error(rewards.mean(1), p * np.exp(0.8), stats.sem(rewards, 1))


def test_a_bool_reward_is_cast_and_a_plain_number_makes_a_grid():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        own, built_in = (
            jb.simulate(jb.KLUCB(), arms, horizon=40, runs=4).pulls
            for arms in (Coin([0.5, 0.25], [0, 0.25]), jb.Bernoulli([[0.5, 0.25], [0.75, 0.5]]))
        )
    np.testing.assert_array_equal(own, built_in)


def test_what_is_missing_is_named():
    arms = Revenue([0.1, 0.2], 0)
    for policy in (jb.KLUCB(), jb.IMED(models.Bounded()), jb.Thompson(models.Poisson())):
        with pytest.raises(ValueError, match="property `support`"):
            jb.simulate(policy, jb.concatenate([jb.Bernoulli([0.5]), arms]), horizon=5)
    with pytest.raises(ValueError, match="property `support`"):
        jb.theory.elimination_upper(arms, 100)
    with pytest.raises(NotImplementedError, match=r"quantile\(u\)"):
        jb.moment(arms, 2)
    with pytest.raises(NotImplementedError, match=r"quantile\(u\)"):
        jb.lower_bound(arms, models.MomentBound(9, 1))
    with pytest.raises(ValueError, match="from 0 to inf"):
        jb.simulate(jb.KLUCB(), KnownRevenue([0.1, 0.2], 0), horizon=5)
    assert arms.scored_paths() == set()


def test_a_density_gives_scores_once_it_says_what_moves_the_support():
    class Silent(KnownRevenue):
        def log_density(self, reward):
            return super().log_density(reward)

    arms, scores = KnownRevenue([0.5, 0.2], 1), jax.jit(KnownRevenue.scores)
    for reward, by_p, by_mu in [(0.0, -1.25, 0), (np.exp(3), 5, 2)]:
        found = scores(arms, 1, reward)
        np.testing.assert_allclose([*found["p"], found["mu"]], [0, by_p, by_mu], 1e-6)
    assert KnownRevenue([0, 0.25], 1).sightings(jnp.full(2, 8.0))["p"].tolist() == [0, 2]
    with pytest.raises(TypeError, match="moves_support must name"):
        Silent([0.5], 1).scored_paths()


@pytest.mark.slow
@pytest.mark.every_jax
def test_quantiles_give_moments_and_their_gradients():
    p, orders = np.array([1e-3, 0.1, 1]), np.array([[1], [2]])
    expected = p * np.exp(0.3 * orders + orders**2 / 2)
    np.testing.assert_allclose(jb.moment(KnownRevenue(p, 0.3), [1, 2]), expected, 2e-4)
    variance = jax.jit(jax.value_and_grad(lambda mu: KnownRevenue(p, mu).variances[1]))(0.3)
    np.testing.assert_allclose(
        variance, (expected[1, 1] - expected[0, 1] ** 2) * np.array([1, 2]), 1e-4
    )
    by_p, by_mu = jax.jit(jax.grad(lambda *x: jb.moment(KnownRevenue(*x), 2)[0], (0, 1)))(
        [0.1], 0.3
    )
    assert np.isnan(by_p) and by_mu == pytest.approx(2 * expected[1, 1], 1e-4)  # p moves a kink
    np.testing.assert_allclose(jb.moment(Tail([1.5, 2, 4]), 2), [np.inf, np.inf, 2], 1e-4)
    with pytest.raises(NotImplementedError, match="too heavy to integrate"):
        jb.moment(Tail([1.5, 2, 2.1]), 2)


@pytest.mark.slow
def test_quantiles_that_jump_give_the_lower_bound():
    class Wrong(Coin):
        def quantile(self, u):
            return u

    kl = stats.entropy([0.01, 0.99], [0.012, 0.988])
    np.testing.assert_allclose(
        jb.lower_bound(Coin([0.012, 0.01]), models.Bounded()), 0.002 / kl, 1e-3
    )
    with pytest.raises(ValueError, match="disagrees with its mean"):
        jb.lower_bound(Wrong([0.012, 0.01]), models.Bounded())


@pytest.mark.parametrize("parent", [jb.Bernoulli, jb.Gaussian, Coin])
def test_a_subclass_keeps_its_parents_law_unless_it_draws_differently(parent):
    class Same(parent):
        pass

    class Constant(parent):
        def sample(self, stream):
            return self.means

    def known(arms):
        return arms.are_coins, arms.normal_std is not None, arms.scored_paths()

    assert known(Same([0.5])) == known(parent([0.5]))
    assert Same([0.5]).variances == parent([0.5]).variances
    assert known(Constant([0.5])) == (False, False, set())
    with pytest.raises(NotImplementedError, match="not known beyond their means"):
        jb.moment(Constant([0.5]), 2)


def test_a_subclass_that_draws_differently_is_known_by_its_own_methods():
    class Flat(jb.Pareto):
        """Uniform from 0 to twice its parent's mean."""

        def sample(self, stream):
            return self.quantile(stream.uniform())

        def quantile(self, u):
            return 2 * self.means * u

    class Constant(Flat):
        def sample(self, stream):
            return self.means

    np.testing.assert_allclose(jb.moment(Flat([2]), 2), [16 / 3], 1e-3)
    with pytest.raises(NotImplementedError, match=r"quantile\(u\)"):
        jb.moment(Constant([2]), 2)


@pytest.mark.parametrize("parent, given", [(jb.Discrete, ([[1]], 1)), (jb.Empirical, ([[1]],))])
def test_tables_of_rewards_are_not_trusted_with_another_sampler(parent, given):
    class Other(parent):
        def sampler(self):
            return jb.Gaussian(self.means).sampler()

    assert jb.moment(parent(*given), 2) == 1 and not Other(*given).scored_paths()
    with pytest.raises(NotImplementedError, match="not known beyond their means"):
        jb.moment(Other(*given), 2)


def test_slips_name_the_field_and_what_it_takes():
    class Counted(Revenue):
        items: int = 1

    with pytest.raises(TypeError, match=r"Slip: p: parameter takes .*Domain\(0, 1\)"):
        type("Slip", (Revenue,), {"p": jb.parameter((0, 1))})
    with pytest.raises(TypeError, match="Slip: means must be a property"):
        type("Slip", (Revenue,), {"means": lambda self: self.p})
    with pytest.raises(TypeError, match=r"items takes one whole number, not \[1, 2\]"):
        Counted([0.5], 0, [1, 2])
    assert Counted([0.5], 0, 3).at(0).items == 3


def test_masked_values_are_left_out_of_data_and_refused_elsewhere():
    masked = np.ma.masked_equal([[1, 1, -999], [0, 0.5, 1]], -999)
    for given in (masked, list(masked)):
        assert jb.Empirical(given).means.tolist() == [1, 0.5]
        with pytest.raises(TypeError, match="mean must not be a masked array"):
            jb.Gaussian(given)


def test_arms_that_spread_their_streams_share_no_number():
    class Summed(jb.Family):
        mean: jb.Parameter = jb.parameter(ndim=1)

        @property
        def means(self):
            return self.mean

        def sample(self, stream):
            return self.mean + stream.spread((4,)).normal().sum() / 2

    trace = jb.simulate(jb.RoundRobin(), Summed([0, 0]), horizon=4000, trace=True).trace
    assert abs(np.corrcoef(np.reshape(trace.reward, (-1, 2)).T)[0, 1]) < 4 / 2000**0.5
