import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandits as jb
from jaxbandits.engine.collecting import collect
from jaxbandits.engine.lanes import across_lanes, one_kernel
from jaxbandits.gradients import estimators, scores
from jaxbandits.numerics import backend
from tests.engine import programs

FUNCTIONS = {
    "broadcasts": lambda x, n: jnp.where(x > x.mean(), x * n, jnp.arange(23.0)),
    "long reductions": lambda x, n: (x.max(), x.min(), (x > 2).any(), (x > -2).all(), x.sum()),
    "matrices": lambda x, n: (x[:20].reshape(4, 5).T @ x[:4], jnp.outer(x, x).sum(axis=0)),
    "large results": lambda x, n: (
        jnp.outer(x[:9], x).max(axis=0),
        jnp.outer(x, x[:9]).min(axis=1),
    ),
    "indexing": lambda x, n: (x[n], x.at[n].add(1), lax.dynamic_update_slice(x, x[:2], (3,))),
    "ragged loop": lambda x, n: lax.fori_loop(0, n, lambda i, y: (y[1] + i, y[0] * x), (x, 0 * x)),
    "late batching": lambda x, n: lax.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, c[2], c[2] + x[0]), (0, 0.0, 1.0)
    ),
    "loop under vmap": lambda x, n: jax.vmap(
        lambda y, z: lax.while_loop(lambda c: c[0] < n + y, lambda c: (c[0] + 1, c[1] * 2), (0, z))
    )(x[:3], jnp.ones(3)),
    "branches": lambda x, n: lax.cond(n > 4, jnp.sort, jnp.cumsum, x),
    "custom rules": lambda x, n: (
        jax.nn.relu(x),
        jax.grad(lambda y: jax.nn.logsumexp(y) * y[0])(x),
    ),
    "constants": lambda x, n: jnp.ones(2),
}


@pytest.mark.every_jax
@pytest.mark.parametrize("name", FUNCTIONS)
def test_across_lanes_is_vmap(name):
    random = np.random.default_rng(0)
    lanes = np.float32(random.normal(size=(23, 23))), random.integers(0, 9, 23, np.int32)

    def function(lane):
        return FUNCTIONS[name](*lane)

    found = jax.jit(lambda lanes: one_kernel(across_lanes(function), lanes))(lanes)
    expected = jax.jit(jax.vmap(function))(lanes)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, 1e-5, 1e-5), found, expected)


@pytest.mark.every_jax
@pytest.mark.parametrize("slow_share", [0, 0.05, 0.6])
def test_on_a_gpu_the_last_lanes_to_stop_go_on_alone(slow_share):
    random = np.random.default_rng(0)
    tables = random.integers(0, 9, (4096, 2, 128), np.int32)
    steps = np.where(
        random.random((4096, 2)) < slow_share, random.integers(0, 9, (4096, 2)), 1
    ).astype(np.int32)

    def summed(table, steps):
        return lax.while_loop(
            lambda c: c[0] < steps, lambda c: (c[0] + 1, c[1] + table.sum()), (0, 0)
        )[1]

    with backend.compiling_for("gpu"):
        batched = jax.jit(across_lanes(lambda lane: jax.vmap(summed)(*lane)))
        assert "2x128x512x" in batched.lower((tables, steps)).as_text()
        np.testing.assert_array_equal(batched((tables, steps)), steps * tables.sum(axis=-1))


def test_one_kernel_survives_dead_inputs_and_large_reductions():
    def loop(x, dead, rounds):
        return lax.fori_loop(0, rounds, lambda _, x: x + jnp.float32(0 * dead) + x.max(), x)

    def doubled(x):
        return one_kernel(loop, x, jnp.int32(x[0]), jnp.int32(x[0]) + 2)

    for shape in [(100, 300), (2, 5000)]:
        assert (jax.jit(jax.vmap(doubled))(jnp.ones(shape)) == 8).all()


@pytest.mark.slow_after_first
@pytest.mark.parametrize("seed", range(24))
def test_generated_programs_and_their_gradients(seed):
    function, lanes = programs.generated(seed), programs.lanes(seed)
    found = jax.jit(lambda x, s: one_kernel(across_lanes(lambda lane: function(lane, s)), x))
    expected = jax.jit(jax.vmap(function, (0, None)))(lanes, 0.7)
    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, 1e-3, 1e-4), found(lanes, 0.7), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("arms", [jb.Gaussian([1, 0]), jb.Poisson([2, 1])], ids=repr)
def test_gradients_are_the_same_at_full_tile_width(arms):
    def sums(runs):
        job = estimators.checked_job(jb.UCB(), arms, 30, runs, 0)
        paths = [f"arms.{path}" for path in arms.scored_paths()]
        final = collect(scores.scoring(job, paths, np.zeros((runs, scores.STOPS), "f"))).final
        return jax.tree.map(lambda x: x[:12], final)

    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, 1e-3, 1e-3), sums(13), sums(12))
    assert np.isfinite(jb.sensitivity(jb.UCB(), arms, horizon=30, runs=13).arms.mean).all()
