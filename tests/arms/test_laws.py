"""What every arm family must do: its law against SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.numerics.streams import Stream
from tests.support import assert_within_error

DRAWS = 200_000


def atoms(values, probs):
    return stats.rv_discrete(values=(values, probs))


FAMILIES = [
    (jb.Bernoulli([0, 0.3, 1]), [stats.bernoulli(p) for p in (0, 0.3, 1)]),
    (jb.ScaledBernoulli(0.2, [3, -2]), [atoms([0, 3], [0.8, 0.2]), atoms([-2, 0], [0.2, 0.8])]),
    (jb.Beta([0.5, 1, 40], [2, 1, 3]), [stats.beta(0.5, 2), stats.beta(1, 1), stats.beta(40, 3)]),
    (jb.Uniform([-1, 2], 5), [stats.uniform(-1, 6), stats.uniform(2, 3)]),
    (jb.Gaussian([0, 3], [1, 0.2]), [stats.norm(), stats.norm(3, 0.2)]),
    (jb.Exponential([0.1, 4]), [stats.expon(scale=0.1), stats.expon(scale=4)]),
    (
        jb.Poisson([0.02, 3, 9.9, 10, 47.3, 1e6]),
        [stats.poisson(m) for m in (0.02, 3, 9.9, 10, 47.3, 1e6)],
    ),
    (
        jb.Discrete([5, -1, 2, 9, 4], [[0.1, 0.4, 0.2, 0, 0.3], [0, 0, 1, 0, 0]]),
        [atoms([5, -1, 2, 4], [0.1, 0.4, 0.2, 0.3]), atoms([2], [1])],
    ),
    (
        jb.Empirical([[1, 1, 4], [7], range(10)]),
        [atoms([1, 4], [2 / 3, 1 / 3]), atoms([7], [1]), stats.randint(0, 10)],
    ),
    (jb.Pareto([1.2, 5], 2), [stats.pareto(1.2, scale=2), stats.pareto(5, scale=2)]),
    (
        jb.GeneralizedPareto(-1, 2, [-0.5, 0, 0.7]),
        [stats.genpareto(xi, -1, 2) for xi in (-0.5, 0, 0.7)],
    ),
    (jb.StudentT([1.5, 30], 1, 2), [stats.t(1.5, 1, 2), stats.t(30, 1, 2)]),
    (jb.LogNormal([0, 1], [1, 0.3]), [stats.lognorm(1), stats.lognorm(0.3, scale=np.e)]),
    (
        jb.concatenate([jb.Gaussian([1, 2]), jb.Empirical([[3, 5]]), jb.Exponential([2])]),
        [stats.norm(1), stats.norm(2), atoms([3, 5], [0.5, 0.5]), stats.expon(scale=2)],
    ),
]


def rewards(arms, rounds=DRAWS // 64):
    """[K, draws], through the engine."""
    trace = jb.simulate(
        jb.RoundRobin(), arms, horizon=rounds * arms.n_arms, runs=64, trace=True
    ).trace
    return np.asarray(trace.reward, float).reshape(-1, arms.n_arms).T


def test_every_public_family_is_covered():
    public = {kind for kind in (getattr(jb, name) for name in jb.__all__) if isinstance(kind, type)}
    families = {kind for kind in public if issubclass(kind, jb.Arms)}
    assert families - {type(arms) for arms, _ in FAMILIES} == {jb.Arms, jb.Family}


@pytest.mark.slow_after_first
@pytest.mark.parametrize("arms, laws", FAMILIES, ids=[type(a).__name__ for a, _ in FAMILIES])
def test_family_conforms(arms, laws):
    means = np.array([law.mean() for law in laws])
    assert arms.n_arms == len(laws)
    np.testing.assert_allclose(arms.means, means, rtol=1e-6)
    np.testing.assert_allclose(arms.gaps, means.max() - means, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(np.transpose(arms.support[:2]), [law.support() for law in laws])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        drawn = rewards(arms)
    for sample, law in zip(drawn, laws, strict=True):
        assert law.support()[0] <= sample.min() and sample.max() <= law.support()[1]
        cuts = np.unique(law.ppf([1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999]))
        below = law.cdf(cuts)
        error = np.sqrt(np.maximum(below * (1 - below), 0) / DRAWS)
        assert_within_error((sample[:, None] <= cuts).mean(axis=0), below, error, rounding=1e-9)
    ranks = stats.rankdata(drawn[drawn.std(axis=1) > 0], axis=1)
    pairs = np.corrcoef([*ranks[:, 1:], ranks[0, :-1]])  # between arms, and between pulls
    assert_within_error(pairs[np.triu_indices_from(pairs, 1)], 0, DRAWS**-0.5)


def test_beta_at_extreme_parameters():
    drawn = rewards(jb.Beta([1e-3, 1e7, 1e7], [1e-3, 1e7, 1e5]))
    for sample, law in zip(drawn, map(stats.beta, [1e-3, 1e7, 1e7], [1e-3, 1e7, 1e5]), strict=True):
        squares = (sample - law.mean()) ** 2
        assert_within_error(sample.mean(), law.mean(), stats.sem(sample), rounding=1e-7)
        assert_within_error(squares.mean(), law.var(), stats.sem(squares))


@jax.tree_util.register_dataclass
class Fixed(Stream):
    """A stream whose 64 bits are its key."""

    def bits(self):
        return self.key


def at_quantile(arms, u):
    """The reward when the 64 random bits, as a fraction, are u."""
    high, low = np.divmod(np.floor(np.asarray(u) * 2.0**64), 2.0**32)
    key = jnp.asarray(high.astype(np.uint32)), jnp.asarray(low.astype(np.uint32))
    draw = jax.vmap(lambda key: arms.sampler().sample_arm(jnp.int32(0), Fixed(key, 0)))
    return np.asarray(jax.jit(draw)(key), float)


@pytest.mark.parametrize(
    "arms", [jb.Bernoulli([1e-9]), jb.Poisson([1e-9]), jb.Discrete([[0, 1, 0]], [0.5, 1e-9, 0.5])]
)
def test_a_rare_event_keeps_its_probability(arms):
    assert at_quantile(arms, [0.999e-9, 1.001e-9]).tolist() == [1, 0]


def test_a_certain_event_always_happens():
    assert at_quantile(jb.Bernoulli([1.0]), [1 - 2.0**-52]) == 1


def test_pareto_keeps_the_tail_that_carries_its_mean():
    u = np.geomspace(2.0**-64, 1 - 1e-12, 20_000)
    assert np.trapezoid(at_quantile(jb.Pareto([1.2]), u), u) == pytest.approx(6, abs=0.01)


def test_instances_of_empirical_and_mixed_arms_keep_their_own_rewards():
    observed = jb.Empirical([[[1, 1], [2]], [[3], [4, 4, 4]]])
    arms = jb.concatenate([observed, jb.Discrete([[[5, 0]], [[6, 0]]], [1, 0]), jb.Bernoulli([1])])
    trace = jb.simulate(jb.RoundRobin(), arms, horizon=4, trace=True).trace
    assert trace.reward[:, 0].tolist() == [[1, 2, 5, 1], [3, 4, 6, 1]]
    assert observed.samples[1][1].tolist() == [4, 4, 4]


def test_gaps_of_tied_arms_have_a_finite_gradient():
    gradient = jax.grad(lambda p: jb.Bernoulli(p).gaps[2])(jnp.array([0.5, 0.5, 0.1]))
    assert gradient.tolist() == [0.5, 0.5, -1]


def test_the_gradient_of_regret_survives_long_horizons():
    regret = jax.value_and_grad(lambda p: jb.Bernoulli(p).regret(jnp.array([1e12, 8])))
    value, gradient = regret(jnp.array([0.75, 0.5]))
    assert value == 2 and gradient.tolist() == [8, -8]
