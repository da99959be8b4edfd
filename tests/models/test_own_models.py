"""Users' own models, and what a subclass keeps of a built-in one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import rel_entr
from scipy import optimize, special

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.models.priors import has_density
from jaxbandits.models.summaries import keeps_tally, record_block
from tests import plain_klinf


class Gamma(models.OneParameter):
    shape: jb.Parameter = jb.parameter(jb.Domain(0, open=True), assumption=True)

    def kl(self, mean, other):
        return self.shape * (mean / other - 1 - jnp.log(mean / other))

    def posterior(self, summary, prior):
        shape, rate = self.shape * summary.pulls, self.shape * summary.total.value
        return models.InverseGammaPosterior(shape, rate)


class Normal(models.OneParameter):
    std: float

    def kl(self, mean, other):
        return ((other - mean) / self.std) ** 2 / 2


class Coin(models.OneParameter):
    def kl(self, mean, other):
        return rel_entr(mean, other) + rel_entr(1 - mean, 1 - other)


@jax.jit
def ends(model, mean, level):
    return jnp.stack([model.kl_lower(mean, level), model.kl_upper(mean, level)])


def test_kl_alone_is_inverted_at_any_sign_and_scale():
    mean = jnp.array([-3e9, -1, -1e-9, 0, 0, 1e-20, 2, 3000])
    std = jnp.array([1e9, 5, 3e-9, 1e-12, 1e12, 1, 1, 0.01])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        np.testing.assert_allclose(ends(Normal(std), mean, 0.5), [mean - std, mean + std], 1e-6)
    found = ends(Coin(), jnp.array([0, 0.5, 1]), 0.1)
    expected = [[0, 0.287121, np.exp(-0.1)], [-np.expm1(-0.1), 0.712879, 1]]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_general_inverse_is_differentiated_implicitly():
    slopes = jax.jit(jax.grad(lambda *x: ends(*x)[0], (0, 1, 2)))(Normal(3), -1.0, 2.0)
    np.testing.assert_allclose(jax.tree.leaves(slopes), [-2, 1, -1.5], 1e-5)


@pytest.mark.parametrize(
    ("model", "kl"),
    [
        (models.Bernoulli(), lambda p, q: special.kl_div(p, q) + special.kl_div(1 - p, 1 - q)),
        (models.Poisson(), special.kl_div),
        (models.Exponential(), lambda p, q: special.kl_div(q, p) / q),
    ],
)
def test_lower_ends_in_closed_form(model, kl):
    mean, level = np.array([1e-6, 0.01, 0.5, 0.5, 1]), np.array([1e-5, 0.1, 1e-6, 9, 0.3])
    expected = [
        np.exp(optimize.brentq(lambda u, p=p, c=c: kl(p, np.exp(u)) - c, -99, np.log(p)))
        for p, c in zip(mean, level, strict=True)
    ]
    np.testing.assert_allclose(ends(model, mean, level)[0], expected, 1e-5)
    edges = ends(model, jnp.array([0, 0, 0.5, 0.5, 1]), jnp.array([0, 1, 0, jnp.inf, jnp.inf]))
    assert edges[0].tolist() == [0, 0, 0.5, 0, 0]


@pytest.mark.slow
def test_a_model_with_kl_and_a_posterior_works_everywhere():
    arms = jb.Exponential([1, 0.5])
    for kind in (jb.KLUCB, jb.IMED, jb.Thompson):
        own, built_in = (
            jb.simulate(kind(model), arms, horizon=60, runs=16).pulls
            for model in (Gamma(1), models.Exponential())
        )
        np.testing.assert_array_equal(own, built_in)
    np.testing.assert_allclose(jb.lower_bound(arms, Gamma(2)), 0.25 / (np.log(2) - 0.5), 1e-5)
    np.testing.assert_allclose(jb.klinf([-3, -1], 1, Normal(3)), 0.5, 1e-6)
    assert has_density(Gamma([1, 2]))
    with pytest.raises(ValueError, match="no posterior"):
        jb.Thompson(Normal(1))


def test_a_subclass_loses_the_shortcuts_of_what_it_overrides():
    class Flipped(models.Bernoulli):
        def record(self, summary, arm, reward):
            return super().record(summary, arm, 1 - reward)

    class Steeper(models.Gaussian):
        def kl(self, mean, other):
            return 4 * super().kl(mean, other)

    model = Flipped()
    summary = record_block(model, model.empty(1), jnp.int32(0), jnp.array([0.0, 0, 1, 0]), 3)
    assert (summary.pulls, summary.total.value) == (3, 2)
    assert not keeps_tally(model) and keeps_tally(Steeper())
    np.testing.assert_allclose(ends(Steeper(), 0.0, 2.0), [-1, 1], 1e-6)


def test_super_inverts_the_kl_of_the_parent():
    class Steeper(models.Gaussian):
        def kl(self, mean, other):
            return 4 * super().kl(mean, other)

    class Capped(Steeper):
        def kl_upper(self, mean, level):
            return jnp.minimum(super().kl_upper(mean, level), 9)

    class Solved(models.Gaussian):
        def kl(self, mean, other):
            return 4 * super().kl(mean, other)

        def kl_upper(self, mean, level):
            return super().kl_upper(mean, level / 4)

    for model in (Capped(), Solved()):
        np.testing.assert_allclose(ends(model, 0.0, 2.0), [-1, 1], 1e-6)


def test_a_subclass_of_bernoulli_plays_by_its_own_kl():
    class Flat(models.Bernoulli):
        def kl(self, mean, other):
            return (other - mean) ** 2 / 2

    own, built_in = (
        jb.simulate(jb.KLUCB(model), jb.Bernoulli([0.9, 0.2]), horizon=100, runs=8).pulls
        for model in (Flat(), models.Gaussian(1))
    )
    np.testing.assert_allclose(own.mean(0), built_in.mean(0), atol=0.5)


def test_lower_ends_from_bins():
    rewards, weights, level = np.array([-0.5, 0, 0.25, 1]), np.full((1, 4), 0.25), np.array([0.3])

    @jax.jit
    def lower(model):
        summary = record_block(model, model.empty(1), jnp.int32(0), jnp.asarray(rewards), 4)
        return model.lower(model.upper(summary, level)[0], level)

    bounded = 3 - 4 * plain_klinf.bounded_upper(weights, (3 - rewards[None]) / 4, level)
    np.testing.assert_allclose(lower(models.Bounded(-1, 3)), bounded, 1e-4)
    heavy = -plain_klinf.moment_upper(weights, -rewards[None], rewards[None] ** 2, level, 1)
    np.testing.assert_allclose(lower(models.MomentBound(1, 1)), heavy, 1e-4)


def test_what_each_model_assumes():
    kinds = [models.Bernoulli(), models.Bounded(), models.Bounded(0, 2), models.Gaussian()]
    assert [model.assumptions.unit_range for model in kinds] == [True, True, False, False]
    assert [model.assumptions.parametric for model in kinds] == [False, False, False, True]
    assert not jax.jit(lambda model: model.assumptions.unit_range)(models.Bounded())
    lows = [[domain.low for domain in model.prior_domains()] for model in kinds]
    assert lows == [[0, 0], [], [], [-np.inf, 0]]
