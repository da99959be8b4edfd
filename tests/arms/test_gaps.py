"""Gaps keep the digits that were typed, and rounding neither makes one nor hides one."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.simulation.requests import job_for
from jaxbandits.sweeps.plan import Plan
from tests.cli.test_gradients import invoke
from tests.support import assert_within_error

FINE = jb.Gaussian([1e5 + 0.01, 1e5], 100)
FAR = jb.Gaussian([1e6 + 0.03, 1e6])


@pytest.mark.parametrize(
    "make, gaps",
    [
        (lambda: jb.ScaledBernoulli([0.9, 0.3], [1, 3]), [0, 0]),
        (lambda: jb.ScaledBernoulli(jnp.array([0.9, 0.3]), [1, 3]), [0, 0]),
        (lambda: jb.Bernoulli([0.1 + 0.2, 0.3]), [0, 0]),
        (lambda: jb.Pareto([1.1, 2], [1, 5.5]), [0, 0]),
        (lambda: jb.Empirical([[-0.1, -0.2, 0.3], [0]]), [0, 0]),
        (lambda: jb.Empirical(np.float32([[0.1, 0.7], [0.3, 0.5]])), [0, 0]),
        (lambda: jb.Empirical(np.float32([[-0.9, 1.1], [0.1, 0.1]])), [0, 0]),
        (lambda: jb.Discrete([[0, 1], [0, 3]], jnp.array([[0.1, 0.9], [0.7, 0.3]])), [0, 0]),
        (lambda: jb.Bernoulli(jnp.array([2e-7, 3e-7])), [1e-7, 0]),
        (lambda: jb.GeneralizedPareto(jnp.float32(1e7), [1, 1.5], 0), [0.5, 0]),
        (lambda: jb.Bernoulli([0.5, 0.5 + 1e-12]), [1e-12, 0]),
        (lambda: copy.deepcopy(FINE), [0, 0.01]),
        (lambda: jb.concatenate([jb.Gaussian(FINE.mean), jb.Poisson([1e5])]), [0, 0.01, 0.01]),
    ],
)
def test_gaps(make, gaps):
    np.testing.assert_allclose(make().gaps, gaps, 1e-4)


def test_the_best_gap_is_zero_in_compiled_code():
    rng = np.random.default_rng(0)
    p, value = rng.random((2, 1000, 1))
    arms = jb.ScaledBernoulli(p * [1, 1, 0.5], 2000 * value)
    for each in (arms, jb.Pareto(2 + p, value * [3, 3, 1])):
        gaps = np.asarray(jax.jit(lambda arms: arms.gaps)(each))
        assert (gaps[:, :2] == 0).all() and (gaps[:, 2] > 0).all()
    scale = rng.integers(1, 100, (1000, 2))
    tied = jb.ScaledBernoulli(scale / 100, scale[:, ::-1] / 10)
    assert not jax.jit(lambda arms: arms.gaps)(tied).any()
    assert jax.jit(lambda arms: arms.gaps)(jb.Gaussian([1e6 + 0.125, 1e6]))[1] == 0.125


def test_the_best_arm_is_named_and_equal_arms_have_no_regret():
    p, value = [[0.3, 0.1], [0.7, 0.7], [0.9, 0.3]], [[50, 50], [1999, 1999], [1, 3]]
    size = {"horizon": 2000, "runs": 4, "stop": jb.stopping.AtHorizon()}
    found = jb.simulate(jb.RoundRobin(), jb.ScaledBernoulli(p, value), **size)
    assert found.correct.all() and found.mean[:, -1].tolist() == [10_000, 0, 0]


def test_formulas_read_the_typed_gaps():
    bound = jb.theory.ucb1_upper(jb.ScaledBernoulli([0.3, 0.1], 0.3), 1000)
    assert bound == pytest.approx(8 * np.log(1000) / 0.06 + 0.06 * (1 + np.pi**2 / 3))
    assert jb.lower_bound(FINE, models.Gaussian(100)) == pytest.approx(2 * 100**2 / 0.01)
    assert jb.exact_regret(jb.RoundRobin(), FINE, horizon=1e4) == pytest.approx(50)


def test_samples_and_priors_at_a_far_offset():
    samples, model = 0.1 * np.random.default_rng(0).normal(size=2000), models.Gaussian(0.1)
    near, far = (jb.confidence_sequence(x + samples, model, at=[2000]) for x in (0, 1e6))
    np.testing.assert_allclose(far.lower - 1e6, near.lower, 1e-4)
    assert jb.klinf([1e6 + 0.01, 1e6 + 0.03], 1e6 + 0.04, model) == pytest.approx(0.02, 1e-5)
    assert jb.klinf(FAR, 1e6 + 0.04, model).tolist() == pytest.approx([0.005, 0.08], 1e-5)

    def means(offset):
        prior = {"prior": "Gaussian", "mean": offset, "std": 0.03}
        arms = {"family": "Gaussian", "n_arms": 2, "instances": 5, "mean": prior}
        return Plan.read(None, horizon=1, policies=["UCB"], arms=arms).instances[0][1].gaps

    np.testing.assert_allclose(means(1e6), means(0), atol=1e-6)


@pytest.mark.slow
@pytest.mark.every_jax
def test_formulas_of_concrete_arms_with_another_argument_traced():
    def bound(std):
        return jb.lower_bound(FAR, models.Gaussian(std))

    found = jax.jit(jax.value_and_grad(bound))(1.0)
    np.testing.assert_allclose(found, [2 / 0.03, 4 / 0.03], 1e-5)

    def fluid(arms):
        return jax.value_and_grad(lambda a: jb.fluid_regret(jb.UCB(a), arms, horizon=1e5))(2.0)

    np.testing.assert_allclose(fluid(FAR), fluid(jb.Gaussian([0.03, 0])), 1e-3)


class Featured(jb.Family):
    """In 64-bit mode its features would be other numbers."""

    theta: jb.Parameter = jb.parameter(ndim=1)

    @property
    def means(self):
        return self.theta * jax.random.normal(jax.random.key(3))

    def sample(self, stream):
        return jax.lax.select(stream.uniform() < 1, self.means, jnp.float32(0))


SHARES = jnp.array([0.9, 0.3])


class Shares(jb.Gaussian):
    @property
    def means(self):
        return self.mean * SHARES


class Counter(jb.Learner):
    def start(self, n_arms):
        return jnp.int32(0)

    def update(self, memory, arm, reward, stream):
        return jnp.argmin(jnp.arange(2) == arm)

    def select(self, memory, now):
        return memory, memory


def test_users_classes_that_were_written_for_32_bits():
    assert not Shares([1, 3]).gaps.any()
    arms = Featured([1, 2, 2])
    np.testing.assert_allclose(arms.gaps, arms.means.max() - arms.means, 1e-6)
    assert not job_for(jb.UCB(), arms, horizon=9, stop=jb.stopping.ZTest()).is_float64
    assert jb.simulate(Counter(), FAR, horizon=10).pulls.tolist() == [[5, 5]]


def test_a_range_that_float32_rounds_to_a_point():
    policy = jb.Rescaled(jb.Thompson(), 1e8, 1e8 + 1.1)
    job_for(policy, jb.Uniform(1e8, [1e8 + 1, 1e8 + 1.1]), horizon=9).check_assumptions()
    with pytest.raises(ValueError, match="needs rewards in"):
        job_for(policy, jb.Uniform(1e8, [1e8 + 1, 1e8 + 2]), horizon=9)


def test_regret_has_the_typed_gaps():
    stepped = jb.simulate(jb.RoundRobin(), FINE, horizon=1e4)
    assert stepped.mean[-1] == pytest.approx(50) and stepped.regret.dtype == np.float32
    leapt = jb.simulate(
        jb.RoundRobin(), jb.Bernoulli([0.5, 0.5000001]), horizon=1e12, method="leap"
    )
    assert leapt.mean[-1] == pytest.approx(50_000)


def test_a_far_offset_changes_no_run():
    policy, size = jb.Thompson(models.Gaussian()), {"horizon": 1000, "runs": 16}
    near, far = (jb.simulate(policy, arms, **size) for arms in (jb.Gaussian([0.03, 0]), FAR))
    assert (far.pulls != near.pulls).any(axis=-1).sum() <= 1  # a near tie may round either way
    assert_within_error(far.mean[-1], near.mean[-1], near.stderr[-1] / 4)


@pytest.mark.slow
@pytest.mark.every_jax
def test_inside_jit_concrete_arms_get_float64_and_traced_ones_nan():
    def regret(arms, key):
        return jb.simulate(jb.UCB(), arms, horizon=1000, runs=16, key=key).mean[..., -1]

    assert jax.jit(lambda key: regret(FAR, key))(0) == pytest.approx(float(regret(FAR, 0)))
    traced = jax.jit(regret)(jb.Gaussian([[1e6 + 0.03, 1e6], [1e6 + 0.5, 1e6], [1, 0], [1, 1]]), 0)
    assert np.isnan(traced).tolist() == [True, True, False, False]


@pytest.mark.slow
def test_gradients_at_a_far_offset_are_those_at_none():
    size = {"horizon": 300, "runs": 200}
    near, far = (jb.sensitivity(jb.UCB(), x, **size) for x in (jb.Gaussian([0.03, 0]), FAR))
    np.testing.assert_allclose(far.arms.mean, near.arms.mean, 1e-2)
    fluid = [jb.fluid_regret(jb.UCB(), x, horizon=1e4) for x in (jb.Gaussian([0.03, 0]), FAR)]
    np.testing.assert_allclose(*fluid, 1e-4)


@pytest.mark.slow
def test_a_bounded_index_near_the_top_drops_the_rival_at_its_first_failure():
    policy = jb.KLUCB(models.Bounded(), batch=0.01)
    found = jb.simulate(policy, jb.Bernoulli([1, 0.95]), horizon=1e6, runs=32)
    assert_within_error(found.mean[-1], 1, found.stderr[-1])


@pytest.mark.slow
def test_the_commands_keep_the_digits(tmp_path):
    options = ["--policy", "RoundRobin", "--horizon", "1e6", "--runs", "2", "--minimize"]
    _, (row,) = invoke(tmp_path, "compare", "--means", "2e-7,3e-7", *options)
    assert float(row["regret"]) == pytest.approx(0.05)
    regrets = []
    for offset in (0, 10**9):
        rows = "".join(f"{arm},{offset + x}\n" for arm, x in zip("AABB", (0, 8, 3, 9), strict=True))
        (file := tmp_path / "data.csv").write_text("arm,x\n" + rows)
        options = ["--data", str(file), "--arm", "arm", "--reward", "x", "--policy", "UCB"]
        _, (row,) = invoke(tmp_path, "compare", *options, "--horizon", "300", "--runs", "200")
        regrets.append((float(row["regret"]), float(row["stderr"])))
    assert_within_error(regrets[1][0], *regrets[0])


class Quadratic(jb.Family):
    theta: jb.Parameter = jb.parameter(ndim=2)

    @property
    def means(self):
        matrix, rows = jnp.diag(jnp.array([1.0, 2, 3])), self.theta.reshape(-1, 3)
        return jax.vmap(lambda row: jnp.sum((matrix @ row) ** 2))(rows).reshape(self.shape)

    def sample(self, stream):
        return stream.normal()


@pytest.mark.every_jax
def test_many_instances_of_a_family_with_a_matrix_product():
    """JAX 0.10.2 miscompiles such means."""
    theta = np.random.default_rng(0).random((40_000, 2, 3))
    means = ((theta * [1, 2, 3]) ** 2).sum(axis=-1)
    gaps = means.max(axis=-1, keepdims=True) - means
    for found in (Quadratic(theta).gaps, jax.jit(lambda arms: arms.gaps)(Quadratic(theta))):
        np.testing.assert_allclose(found, gaps, atol=1e-5)
