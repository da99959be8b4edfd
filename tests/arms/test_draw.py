"""`arms.draw`, for a user's own loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from tests.support import assert_within_error

KEYS = jax.random.split(jax.random.key(0), 4000)


class Logistic(jb.Family):
    centre: jb.Parameter = jb.parameter(ndim=1)

    @property
    def means(self):
        return self.centre

    def sample(self, stream):
        return self.centre + jax.random.logistic(stream.jax_key())


def draws(arms, arm):
    return np.asarray(jax.vmap(lambda key: arms.draw(key, arm))(KEYS), float)


LAWS = [
    (jb.concatenate([jb.Bernoulli([0.5]), jb.Gaussian([1], 2)]), stats.norm(1, 2)),
    (Logistic([0, 3]), stats.logistic(3)),
    (jb.Empirical([[9], [0, 1, 1, 1]]), stats.bernoulli(0.75)),
    (jb.Discrete([0, 1, 2], [[1, 0, 0], [0.25, 0.5, 0.25]]), stats.binom(2, 0.5)),
    (jb.Bernoulli([0.9, 0.3]), stats.bernoulli(0.3)),
    (jb.ScaledBernoulli([0.9, 0.3], 1), stats.bernoulli(0.3)),
    (jb.Poisson([1, 30]), stats.poisson(30)),
    (jb.Beta([1, 2], 5), stats.beta(2, 5)),
    (jb.Uniform(1, [2, 4]), stats.uniform(1, 3)),
    (jb.Exponential([1, 3]), stats.expon(0, 3)),
    (jb.Pareto([3, 1.5]), stats.pareto(1.5)),
    (jb.GeneralizedPareto(-1, [1, 2], 0.2), stats.genpareto(0.2, -1, 2)),
    (jb.StudentT([9, 3], 1, 2), stats.t(3, 1, 2)),
    (jb.LogNormal(0, [1, 0.5]), stats.lognorm(0.5)),
]


@pytest.mark.parametrize(("arms", "law"), LAWS, ids=[type(arms).__name__ for arms, _ in LAWS])
def test_rewards_follow_the_arms_law(arms, law):
    points = law.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    shares, expected = (draws(arms, 1)[:, None] <= points).mean(axis=0), law.cdf(points)
    assert_within_error(shares, expected, np.sqrt(expected * (1 - expected) / len(KEYS)))


def test_a_key_repeats_itself_and_arms_are_independent():
    arms = jb.Gaussian([0, 0])
    keys = 7, jax.random.key(7), jax.random.PRNGKey(7)
    assert len({float(arms.draw(key, 1)) for key in keys}) == 1
    assert arms.draw(7, 1) != arms.draw(8, 1)
    assert_within_error(np.corrcoef(draws(arms, 0), draws(arms, 1))[0, 1], 0, len(KEYS) ** -0.5)


def test_a_loop_may_trace_the_key_the_arm_and_the_parameters():
    def play(values):
        arms = jb.concatenate([jb.Gaussian(values, 0), jb.Empirical([[5, 5]])])
        return jax.lax.scan(lambda t, key: (t + 1, arms.draw(key, t % 3)), 0, KEYS[:4])[1]

    rewards = jax.jit(jax.vmap(play))(jnp.array([[1.0, 2], [3, 4]]))
    assert rewards.tolist() == [[1, 2, 5, 1], [3, 4, 5, 3]]
    assert jax.grad(lambda mean: jb.Gaussian(mean).draw(0, 1))(jnp.zeros(2)).tolist() == [0, 1]


def test_what_cannot_raise_under_a_trace_is_nan():
    rewards = jax.vmap(lambda arm: jb.Bernoulli([0, 1]).draw(0, arm))(jnp.arange(-1, 3))
    np.testing.assert_array_equal(rewards, [np.nan, 0, 1, np.nan])
    assert np.isnan(jax.jit(lambda p: jb.Bernoulli(p).draw(0, 0))(jnp.array([1.5])))


@pytest.mark.parametrize(
    ("p", "key", "arm", "message"),
    [
        ([0, 1], 0, 2, "from 0 to 1, not 2"),
        ([0, 1], 0, -1, "from 0 to 1, not -1"),
        ([0, 1], 0, 0.5, "one integer, not 0.5"),
        ([0, 1], 0, [0, 1], "one integer"),
        ([0, 1], KEYS[:2], 0, "a single JAX key"),
        ([[0, 1]] * 3, 0, 0, r"batch of shape \(3,\)"),
    ],
)
def test_refusals(p, key, arm, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.Bernoulli(p).draw(key, arm)


def test_a_family_may_draw_from_another_with_its_stream():
    class Doubled(Logistic):
        def sample(self, stream):
            return 2 * jb.Gaussian([0, self.centre / 2], 0).draw(1, stream)

    assert Doubled([1, 3]).draw(0, 1) == 3


def test_a_family_that_overrides_draw_is_refused():
    class Ignored(jb.Bernoulli):
        def draw(self, arm, stream):
            return 0.0

    with pytest.raises(TypeError, match=r"Ignored: .* override sample\(stream\)"):
        Ignored([0.5])


def test_noise_that_float32_would_lose_is_refused_and_drawn_in_64_bit_mode():
    far, keys = jb.Gaussian([1e8 + 0.25, 1e8]), jax.random.split(jax.random.key(0), 4000)
    for draw in (far.draw, jax.jit(lambda key, arm: far.draw(key, arm))):
        with pytest.raises(ValueError, match="float32 would round away"):
            draw(keys[0], 0)
    assert jb.Uniform([1e8], [1e8]).draw(0, 0) == 1e8
    with jax.enable_x64():
        wide = jb.Gaussian([1e8 + 0.25, 1e8])
        noise = np.asarray(jax.vmap(lambda key: wide.draw(key, 0))(keys)) - 1e8
    assert_within_error([noise.mean(), noise.std()], [0.25, 1], 4000**-0.5)
