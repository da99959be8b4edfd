"""Each score against differences of SciPy's log densities."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.parameters import by_path

FAMILIES = [
    (jb.Bernoulli, [0.3], 0, lambda x, p: stats.bernoulli.logpmf(x, p)),
    (lambda p: jb.ScaledBernoulli(p, 4), [0.3], 4, lambda x, p: np.log(p)),
    (jb.Poisson, [2.5], 4, stats.poisson.logpmf),
    (jb.Beta, [0.4, 30], 0.2, stats.beta.logpdf),
    (jb.Gaussian, [1, 2], -0.5, stats.norm.logpdf),
    (jb.LogNormal, [1, 0.5], 2, lambda x, mu, s: stats.lognorm.logpdf(x, s, scale=np.exp(mu))),
    (jb.Exponential, [2], 0.7, lambda x, mean: stats.expon.logpdf(x, scale=mean)),
    (lambda a: jb.Pareto(a, 2), [3], 5, lambda x, a: stats.pareto.logpdf(x, a, scale=2)),
    (jb.StudentT, [3, 1, 2], -4, stats.t.logpdf),
]


def slopes(function, values):
    steps = 1e-6 * np.eye(len(values))
    return [(function(*(values + step)) - function(*(values - step))) / 2e-6 for step in steps]


def test_each_family_scores_its_own_arm_and_no_other():
    parts = [make(*([value] for value in values)) for make, values, _, _ in FAMILIES]
    arms = jb.concatenate([*parts, jb.Discrete([[0, 1, 1]], [[0.5, 0.2, 0.3]])])
    score = jax.jit(lambda arm, x: arms.scores(arm, x))
    sizes = [len(values) for _, values, _, _ in FAMILIES] + [3]
    cases = [(x, slopes(lambda *v, x=x, f=f: f(x, *v), values)) for _, values, x, f in FAMILIES]
    cases.append((1, [-1, 1, 1]))  # of log((0.2 + 0.3) / the sum)
    for arm, (reward, own) in enumerate(cases):
        expected = np.concatenate([own if i == arm else [0] * n for i, n in enumerate(sizes)])
        found = in_order(arms, score(arm, float(reward)))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_beta_rewards_that_round_to_an_end_keep_a_score_of_mean_zero():
    draws = np.random.default_rng(0).beta(0.02, 0.05, 200_000).astype(np.float32)
    draws[draws < np.finfo(np.float32).tiny] = 0
    assert (draws == 0).any() and (draws == 1).any()
    arms = jb.Beta([0.02], [0.05])
    scores = jax.jit(jax.vmap(lambda x: arms.scores(jnp.int32(0), x)))(draws)
    for score in map(np.asarray, scores.values()):
        assert abs(score.mean(dtype=float)) < 4 * score.std() / len(draws) ** 0.5


@pytest.mark.parametrize("make, values, reward, log_density", FAMILIES)
def test_log_densities(make, values, reward, log_density):
    arm = make(*([value] for value in values)).at(0)
    found = jax.jit(type(arm).log_density)(arm, float(reward))
    np.testing.assert_allclose(found, log_density(reward, *values), atol=3e-5)


def test_a_shared_parameter_is_scored_by_every_arm():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = jax.jit(jb.Gaussian.scores)(jb.Gaussian([0, 1, 5], 2), jnp.int32(1), 5.0)
    assert found["mean"].tolist() == [0, 1, 0] and found["std"].tolist() == 1.5


def test_paths_say_what_has_a_score_and_what_is_data():
    arms = jb.concatenate(
        [jb.Pareto([2]), jb.concatenate([jb.Empirical([[1]]), jb.Uniform([0], 1)])]
    )
    assert arms.scored_paths() == {"parts[0].alpha"}
    assert arms.observed_paths() == {p for p in by_path(arms) if "parts[1].parts[0]." in p} != set()


def in_order(arms, values):
    return np.concatenate([values[path] for path in by_path(arms) if path in values], axis=None)


def test_sightings_are_zero_exactly_at_the_edges():
    parts = [jb.Bernoulli([0, 0.25, 1]), jb.Poisson([0]), jb.Gaussian([0, 0], [0, 1])]
    arms = jb.concatenate([*parts, jb.Discrete([0, 1], [[1, 0]])])
    seen = jax.jit(type(arms).sightings)(arms, jnp.full(7, 8.0))
    found = in_order(arms, seen)
    np.testing.assert_array_equal(found, [0, 2, 0, 0, 0, np.inf, 0, np.inf, 8, 0])
