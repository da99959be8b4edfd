"""The characteristic time against references, closed forms and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from tests.models.test_own_models import Gamma
from tests.policies import plain_policies as plain
from tests.support import reference

ROWS = [row for row in reference("identification") if row["kind"] == "characteristic_time"]
PUBLISHED = {4: [0.417, 0.390, 0.136, 0.057], 5: [0.336, 0.251, 0.177, 0.132, 0.104]}


@pytest.mark.parametrize("row", [row for row in ROWS if "p" in row])
def test_the_coins_of_garivier_and_kaufmann(row):
    found = jb.characteristic_time(jb.Bernoulli(row["p"]))
    np.testing.assert_allclose(found.time, row["time"], 1e-5)
    np.testing.assert_allclose(found.weights, row["weights"], atol=2e-5)
    np.testing.assert_allclose(found.weights, PUBLISHED[len(row["p"])], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("row", [row for row in ROWS if "samples" in row])
def test_samples_and_the_slope_by_their_scale(row):
    def solve(scale):
        if row["bound"]:
            return jb.characteristic_time(arms, models.MomentBound(row["bound"] * scale, 1))
        return jb.characteristic_time(arms, models.Bounded(1 - scale, scale))

    arms = jb.Empirical(row["samples"])
    both = jax.jit(lambda scale: jax.jvp(solve, (scale,), (1.0,)))
    found, slopes = both(1.0)
    np.testing.assert_allclose(found.time, row["time"], 5e-3)
    np.testing.assert_allclose(found.weights, row["weights"], atol=0.03)
    difference = (both(1.11)[0].time - both(1.09)[0].time) / 0.02
    np.testing.assert_allclose(both(1.1)[1].time, difference, 5e-3)
    assert np.isnan(slopes.weights).all()


@pytest.mark.slow
def test_bounded_on_coins_has_the_gradient_of_bernoulli():
    def time(p, model):
        return jb.characteristic_time(jb.Bernoulli(p), model).time

    p, both = jnp.array([0.3, 0.8, 0.6]), jax.jit(jax.value_and_grad(time))
    for pair in zip(both(p, models.Bounded()), both(p, models.Bernoulli()), strict=True):
        np.testing.assert_allclose(*pair, 2e-3)
    with pytest.raises(TypeError, match="first derivatives only"):
        jax.eval_shape(jax.jacrev(jax.grad(time)), p, models.Bounded())


def plain_answer(means, name):
    weights, kl, a = plain.best_weights(means, name), plain.KL[name], means.argmax()
    u = (weights * means + weights[a] * means[a]) / (weights + weights[a])
    evidence = np.delete(weights[a] * kl(means[a], u) + weights * kl(means, u), a)
    return np.append(1 / evidence.min(), weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family, model, name",
    [(jb.Bernoulli, models.Bernoulli(), "Bernoulli"), (jb.Exponential, Gamma(1), "Exponential")],
    ids=["coins", "a user's model"],
)
def test_gradients_of_the_time_and_the_weights(family, model, name):
    def answer(means):
        return jnp.append(*jb.characteristic_time(family(means), model))

    means = np.array([0.3, 0.8, 0.6])
    steps = 1e-3 * np.eye(3)
    expected = [
        (plain_answer(means + h, name) - plain_answer(means - h, name)) / 2e-3 for h in steps
    ]
    np.testing.assert_allclose(jax.jit(jax.jacrev(answer))(means).T, expected, 2e-3, 1e-3)


def test_batches_ties_and_the_ends_of_the_range():
    p = np.float32([[1, 0, 0], [1e-6, 0, 3e-6], [1 - 2e-6, 1, 0.5], [0.5, 0.2, 0.5]])
    time, weights = jb.characteristic_time(jb.Bernoulli(p))
    expected = [plain_answer(means, "Bernoulli") for means in p[:2].astype(float)]
    np.testing.assert_allclose(np.c_[time, weights][:2], expected, 1e-3)
    np.testing.assert_allclose(time[2] * (1 - p[2, 0]), np.e, 1e-4)  # as for rare Poisson events
    assert time[3] == np.inf and weights[3].tolist() == [0.5, 0, 0.5]


def test_two_gaussians_under_vmap_on_a_grid_of_models():
    def solve(gap):
        return jb.characteristic_time(jb.Gaussian(jnp.array([0, gap])), models.Gaussian([1, 2]))

    time, weights = jax.jit(jax.vmap(solve))(jnp.array([0.1, -4, jnp.nan]))
    np.testing.assert_allclose(time, [[800, 3200], [0.5, 2], [np.nan, np.nan]], 1e-5)
    np.testing.assert_allclose(weights[:2], 0.5, 1e-5)


def test_one_arm_and_arms_outside_the_model():
    time, weights = jb.characteristic_time(jb.Bernoulli([0.3]))
    assert time == 0 and weights.tolist() == [1]
    with pytest.raises(ValueError, match=r"needs rewards in \[0, 1\]"):
        jb.characteristic_time(jb.Gaussian([0.3, 0.2]))
