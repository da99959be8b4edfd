"""Each posterior against SciPy's laws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.models.priors import has_density
from jaxbandits.numerics.streams import Stream, key_words
from jaxbandits.numerics.tally import Sum, Tally
from tests.support import assert_within_error, reference

best = jax.jit(lambda posterior: posterior.probability_best())


def tally(pulls, totals):
    return Tally(jnp.asarray(pulls), Sum(jnp.asarray(totals, float), jnp.zeros(len(pulls))))


def slopes(function, values):
    steps = 1e-6 * np.eye(len(values))
    return [(function(*(values + step)) - function(*(values - step))) / 2e-6 for step in steps]


def beta_below(x, a, b):
    left, right = special.betainc(a, b, special.expit(x)), special.betainc(b, a, special.expit(-x))
    return np.where(x < 0, left, 1 - right)


# The distribution function of a draw, and a centre and a width for a fine grid.
LAWS = {
    models.BetaPosterior: (beta_below, lambda a, b: (np.log(a / b), (1 / a + 1 / b) ** 0.5)),
    models.GammaPosterior: (
        lambda x, a, rate: special.gammainc(a, rate * np.exp(x)),
        lambda a, rate: (np.log(a / rate), a**-0.5),
    ),
    models.InverseGammaPosterior: (
        lambda x, a, rate: special.gammaincc(a, rate * np.exp(-x)),
        lambda a, rate: (np.log(rate / a), a**-0.5),
    ),
    models.NormalPosterior: (
        lambda x, total, n, std: special.ndtr((x - total / n) * n**0.5 / std),
        lambda total, n, std: (total / n, std / n**0.5),
    ),
}
CASES = [
    (models.BetaPosterior, [5e8, 500_020_000, 400], [5e8, 5e8, 410]),
    (models.BetaPosterior, [1e8, 100_009_000, 0.1], [9e8, 9e8, 0.1]),
    (models.BetaPosterior, [0.1, 0.1, 1.1], [0.1, 1e9, 30.1]),
    (models.BetaPosterior, [1e9, 3e8, 5], [0.1, 1.1, 0.1]),
    (models.BetaPosterior, [1, 3, 0.5], [1e9, 1e9, 1e8]),
    (models.GammaPosterior, [0.5, 3.5, 7e8], [1, 4, 1e9]),
    (models.GammaPosterior, [3e9, 2_700_050_000, 0.1], [1e9, 9e8, 0.1]),
    (models.InverseGammaPosterior, [1, 1e6, 0.1], [2e-8, 0.03, 1e-9]),
    (models.NormalPosterior, [3000, 3000.5 * 2**20, 6002], [1, 2**20, 2], [1, 1, 1]),
    (models.NormalPosterior, [0, 4e4, -100], [1e9, 1e9, 1], [1, 1, 1]),
]


@pytest.mark.parametrize("case", CASES)
def test_probability_best_matches_a_fine_sum_over_distribution_functions(case):
    kind, *given = case
    given = np.array(given, np.float32)
    (below, place), exact = LAWS[kind], given.astype(float)[..., None]
    centre, width = place(*exact)
    x = np.unique(centre + width * np.sinh(np.linspace(-4.5, 4.5, 3001)))
    cdf = below(x, *exact)
    middle = (cdf[:, 1:] + cdf[:, :-1]) / 2
    expected = [np.diff(cdf[a]) @ np.delete(middle, a, 0).prod(0) for a in range(3)]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        np.testing.assert_allclose(best(kind(*jnp.asarray(given))), expected, atol=2e-5)


def test_probability_best_matches_the_reference():
    rows = [row for row in reference("identification") if row["kind"] == "probability_best"]
    for row in rows:
        summary = tally(np.add(row["wins"], row["losses"]), row["wins"])
        found = best(models.Bernoulli().posterior(summary, (1.0, 1.0)))
        np.testing.assert_allclose(found, row["probabilities"], atol=2e-5)
    assert rows


@pytest.mark.slow
def test_probability_best_of_many_arms_and_its_gradient():
    """The largest of Beta(a, 1) draws is each arm's in proportion to its a."""
    a = jnp.ones(2000).at[0].set(1000)
    np.testing.assert_allclose(best(models.BetaPosterior(a, a * 0 + 1)), a / 2999, rtol=1e-4)
    slope = jax.grad(lambda a: best(models.BetaPosterior(a, jnp.ones(2)))[0])(jnp.array([1.0, 3]))
    np.testing.assert_allclose(slope, [3 / 16, -1 / 16], atol=1e-4)


@pytest.mark.parametrize("model", [models.Gaussian(), models.Poisson(), models.Exponential()])
def test_improper_arms_share_the_chance_and_add_no_slope(model):
    summary, prior = tally([0, 4, 0], [0, 9, 0]), model.default_prior()
    assert best(model.posterior(summary, prior)).tolist() == [0.5, 0, 0.5]
    draws = jnp.array([jnp.inf, 0.3, jnp.inf])
    density = jax.value_and_grad(lambda p: model.posterior(summary, p).log_density(draws)[0])
    assert np.all(np.array(jax.tree.leaves(jax.jit(density)(prior))) == 0)


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (
            models.Bernoulli(),
            lambda a, b, x: (
                stats.beta.logpdf(special.expit(x), a + 2, b + 3) + stats.logistic.logpdf(x)
            ),
        ),
        (
            models.Gaussian(2),
            lambda s, m, n, x: stats.norm.logpdf(x, (m * n + 2) / (n + 5), s / (n + 5) ** 0.5),
        ),
        (models.Poisson(), lambda a, b, x: stats.loggamma.logpdf(x + np.log(b + 5), a + 2)),
        (models.Exponential(), lambda a, b, x: stats.loggamma.logpdf(np.log(b + 2) - x, a + 5)),
    ],
)
@pytest.mark.parametrize("draw", [0.0, -0.3])
def test_log_density_and_its_slopes(model, law, draw):
    """The arm has 5 pulls that paid 2 in all."""

    def density(inputs):
        model, prior, draw = inputs
        return model.posterior(tally([5], [2]), prior).log_density(draw)[0]

    inputs = (model, (0.7, 1.5), draw)
    value, found = jax.jit(jax.value_and_grad(density))(inputs)
    values = np.array(jax.tree.leaves(inputs), float)
    np.testing.assert_allclose(value, law(*values), atol=1e-5)
    np.testing.assert_allclose(jax.tree.leaves(found), slopes(law, values), rtol=1e-4, atol=1e-6)
    assert has_density(model)


def test_draws_are_largest_as_often_as_probability_best_says():
    posterior = models.Exponential().posterior(tally([2, 9, 1], [3, 10, 0.5]), (0.0, 0.0))
    draws = jax.jit(jax.vmap(lambda t: posterior.draw(Stream(key_words(0), t))))(jnp.arange(20_000))
    chances = np.asarray(best(posterior))
    error = np.sqrt(chances * (1 - chances) / len(draws))
    assert_within_error(np.bincount(np.argmax(draws, 1)) / len(draws), chances, error)


def test_a_posterior_that_only_draws_says_so():
    class Negated(models.BetaPosterior):
        def draw(self, stream):
            return -super().draw(stream)

    class Worst(models.Bernoulli):
        def posterior(self, summary, prior):
            beta = super().posterior(summary, prior)
            return Negated(beta.a, beta.b)

    for model in (models.Bounded(0, [1, 2]), Worst(), models.MomentBound(1, 1)):
        assert not has_density(model)
    with pytest.raises(NotImplementedError, match=r"models\.Bounded has no probability_best"):
        models.Bounded().posterior(models.Bounded().empty(2), ()).probability_best()
    summary, stream = tally([90, 90], [80, 10]), Stream(key_words(0), 0)
    assert Worst().posterior(summary, (1.0, 1.0)).draw(stream).argmax() == 1
    assert jb.Thompson(Worst()).prior == (1, 1)
    with pytest.raises(NotImplementedError, match=r"Negated .* no probability_best"):
        Negated(jnp.ones(2), jnp.ones(2)).probability_best()
    with pytest.raises(NotImplementedError, match=r"Negated .* no log_density"):
        Negated(jnp.ones(2), jnp.ones(2)).log_density(jnp.zeros(2))


def test_a_posterior_with_its_own_draw_may_build_on_its_parent_s_density():
    class Shifted(models.NormalPosterior):
        def draw(self, stream):
            return super().draw(stream) + 1

        def log_density(self, draws):
            return super().log_density(draws - 1)

    found = Shifted(jnp.zeros(1), jnp.ones(1), jnp.ones(())).log_density(jnp.ones(1))
    np.testing.assert_allclose(found, stats.norm.logpdf(0), 1e-6)
