"""A custom derivative taken twice is right, or refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.numerics import elementary
from jaxbandits.numerics.densities import log_gamma_function


def coins(p):
    return jb.Bernoulli(jnp.stack([0.6, p]))


def twice(function, outer=0, inner=0):
    return jax.grad(jax.grad(function, inner), outer)


class Coin(models.OneParameter):
    kl = models.Bernoulli.kl


def chance(a):
    return models.BetaPosterior(jnp.stack([a, 2.0]), jnp.ones(2)).probability_best()[0]


SMOOTH = {
    "exact by the arms": lambda x: jb.exact_regret(jb.UCB(), coins(x), horizon=8),
    "exact by a score": lambda x: jb.exact_regret(jb.SoftElim(x), coins(x), horizon=8),
    "fluid UCB": lambda x: jb.fluid_regret(jb.UCB(x), coins(x), horizon=1000),
    "fluid KLUCB": lambda x: jb.fluid_regret(jb.KLUCB(), coins(x), horizon=1000),
    "a closed inverse": lambda x: models.Poisson().kl_upper(x, x * x),
    "a general inverse": lambda x: Coin().kl_upper(x, x * x),
}


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", SMOOTH)
def test_it_is_the_curvature_of_the_values(name):
    with jax.enable_x64():
        found = jax.jit(twice(SMOOTH[name]))(0.3)
        values = [SMOOTH[name](jnp.float64(0.3 + h)) for h in (-1e-3, 0, 1e-3)]
    assert found == pytest.approx(np.diff(values, 2)[0] / 1e-6, rel=1e-3)


@pytest.mark.slow
def test_known_curvatures():
    assert twice(log_gamma_function)(0.3) == pytest.approx(special.polygamma(1, 0.3), rel=1e-5)
    assert jax.jit(twice(chance))(3.0) == pytest.approx(-4 / 5**3, rel=1e-3)  # of a / (a + 2)
    for own, right in ((elementary.log1p, jnp.log1p), (elementary.expm1, jnp.expm1)):
        for x in (0.1, 1e7 if right is jnp.log1p else -1e9):
            assert twice(own)(x) == pytest.approx(float(twice(right)(x)), rel=1e-5, abs=0)


@pytest.mark.parametrize("order", [(0, 0), (0, 1), (1, 0)])
def test_exact_regret_refuses_any_that_involves_a_step_function(order):
    with pytest.raises(TypeError, match="exact_regret has no second derivative"):
        twice(lambda x, p: jb.exact_regret(jb.UCB(x), coins(p), horizon=4), *order)(0.3, 0.4)


@pytest.mark.parametrize("transform", [twice, jax.hessian, lambda f: twice(jax.jit(f))])
def test_expected_regret_refuses_with_advice_that_works(transform):
    with pytest.raises(TypeError, match=r"no second derivative\. Take a difference"):
        transform(lambda x: jb.expected_regret(jb.SoftElim(x), coins(0.4), horizon=4, runs=8))(0.3)
