import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from tests.support import assert_within_error

COINS = jb.Bernoulli([0.6, 0.4])
SIZE = {"horizon": 40, "runs": 100_000}


def regret(inputs, key=0):
    return jb.expected_regret(*inputs, key=key, **SIZE)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [jb.SoftElim(0.6), jb.UCB()])
def test_the_value_is_simulates_and_the_gradient_is_sensitivitys(policy):
    value, slopes = jax.value_and_grad(regret)((policy, COINS), 3)
    assert value == regret((policy, COINS), 3)
    assert value == np.float32(jb.simulate(policy, COINS, key=3, **SIZE).mean[-1])
    found = jb.sensitivity(policy, COINS, key=3, **SIZE)
    pairs = zip(jax.tree.leaves(slopes), jax.tree.leaves((found.policy, found.arms)), strict=True)
    for slope, expected in pairs:
        np.testing.assert_allclose(slope, expected, rtol=1e-4)


class Die(jb.Policy):
    """Pulls the second arm with probability `chance`, in a way that is opaque from outside."""

    chance: float = 0.3

    def init(self, key, n_arms, horizon):
        return self.step(key, 0.0)

    def step(self, key, reward):
        key, draw = jax.random.split(key)
        return key, (jax.random.uniform(draw) < self.chance).astype(int)


@pytest.mark.slow
def test_a_users_policy_under_jit_and_vmap():
    """Its regret is 10 × chance × gap. An invalid mean gives NaN, and spoils only itself."""

    def loss(chance, p, key):
        return jb.expected_regret(Die(chance), jb.Bernoulli(p), horizon=10, runs=256, key=key)

    p = jnp.tile(jnp.array([0.6, 0.4]), (41, 1)).at[-1, 0].set(1.2)
    batched = jax.jit(jax.vmap(jax.grad(loss, (0, 1)), (None, 0, 0)))
    slopes = np.column_stack(batched(0.3, p, jax.random.split(jax.random.key(0), 41)))
    assert np.isnan(slopes[-1]).all()
    mean, stderr = jb.Estimate.over_runs(slopes[:-1])
    assert_within_error(mean, [2, 3, -3], stderr)
    assert np.all(stderr < 0.1)


def test_only_a_parameter_that_is_differentiated_is_warned_of():
    arms = jb.Bernoulli([0.6, 0])
    assert np.isfinite(jax.grad(lambda policy: regret((policy, arms)))(jb.UCB()).alpha)
    with pytest.warns(UserWarning, match="by p: at the edge"):
        assert np.isnan(jax.grad(lambda arms: regret((jb.UCB(), arms)))(arms).p[1])


@pytest.mark.parametrize(("width", "error"), [(0, ValueError), ("wide", TypeError)])
def test_a_bad_width_is_refused(width, error):
    with pytest.raises(error, match="smoothing"):
        jb.expected_regret(jb.UCB(), COINS, horizon=5, smoothing=width)
