"""W(leader, b) against plain float64 searches over u."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from jaxbandits import models
from jaxbandits.models.summaries import record_block
from jaxbandits.numerics.tally import Sum, Tally
from tests import plain_klinf
from tests.models.test_own_models import Gamma
from tests.policies.plain_policies import KL

RANDOM = np.random.default_rng(0)
MOST = 60
ONE_PARAMETER = [
    (models.Bernoulli(), "Bernoulli"),
    (models.Gaussian(0.5), "Gaussian"),
    (models.Poisson(), "Poisson"),
    (models.Exponential(), "Exponential"),
    (Gamma(1), "Exponential"),
]


@jax.jit
def _evidence(model, rewards, counts):
    def record(arm, summary):
        return record_block(model, summary, arm, rewards[arm], counts[arm])

    summary, found = model.evidence(jax.lax.fori_loop(0, 3, record, model.empty(3)))
    return found, model.unconverged(summary)


def evidence(model, samples, failures=0):
    rewards = np.array([np.pad(x, (0, MOST - len(x))) for x in samples], np.float32)
    found, failed = _evidence(model, rewards, np.array(list(map(len, samples)), np.int32))
    assert failed == failures
    return np.asarray(found)


def least(cost, low, high):
    options = {"xatol": 1e-6 * (high - low)}
    return optimize.minimize_scalar(cost, bounds=(low, high), options=options).fun


def plain_bounded(leader, rival):
    def weighed(x, u):
        return len(x) * plain_klinf.bounded_klinf(1 / len(x), x[None], np.array([u]))[0]

    return least(lambda u: weighed(1 - leader, 1 - u) + weighed(rival, u), 0, 1)


def plain_moment(leader, rival, epsilon):
    """Three rounds of a grid, each round the least of the last."""

    def weighed(x, u):
        x = np.tile(x, (len(u), 1))
        size = x.shape[1]
        return size * plain_klinf.moment_klinf(1 / size, x, abs(x) ** (1 + epsilon), u, epsilon)

    centre = 0
    for reach in (0.9, 0.1, 0.01):
        u = centre + np.linspace(-reach, reach, 21)
        cost = weighed(-leader, -u) + weighed(rival, u)
        centre = u[cost.argmin()]
    return cost.min()


@pytest.mark.parametrize("model, name", ONE_PARAMETER, ids=repr)
def test_one_parameter_models(model, name):
    samples = [RANDOM.beta(a, 2, n) for a, n in [(1, 7), (6, 60), (2, 25)]]
    a, kl = samples[1], KL[name]
    expected = [
        least(lambda u, b=b: len(a) * kl(a.mean(), u) + len(b) * kl(b.mean(), u), 0.01, 0.99)
        for b in samples[::2]
    ]
    np.testing.assert_allclose(evidence(model, samples), np.insert(expected, 1, np.inf), 2e-5)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "model",
    [*(model for model, _ in ONE_PARAMETER), models.Bounded(), models.MomentBound(1, 1)],
    ids=repr,
)
def test_ties_and_unpulled_arms_give_no_evidence(model):
    assert evidence(model, [[], [0.5], [0.25, 0.75]]).tolist() == [0, np.inf, 0]
    assert sorted(evidence(model, [[], [], []])) == [0, 0, np.inf]


def test_an_unpulled_arm_does_not_lead_negative_means():
    assert evidence(models.Gaussian(0.5), [[], [-1], [-3]]).tolist() == [0, np.inf, 4]


@pytest.mark.parametrize("model", [models.Bernoulli(), models.Bounded()], ids=repr)
@pytest.mark.parametrize(
    "pulls, rare",
    [
        ([10**7, 10**7, 3], [0, 9, 3]),
        ([16 * 10**6, 1, 10**6], [2, 1, 7]),
        ([1, 1, 10**7], [0, 1, 1]),
    ],
)
def test_coins_at_both_ends_of_the_range(model, pulls, rare):
    pulls, rare = np.array(pulls), np.array(rare)
    for wins in (rare, pulls - rare):
        summary = tally = Tally(jnp.array(pulls), Sum(jnp.array(wins, float), jnp.zeros(3)))
        if isinstance(model, models.Bounded):
            sums = np.zeros((3, 2, 64), np.float32)
            sums[:, 0, 0], sums[:, 0, -1], sums[:, 1, -1] = pulls - wins, wins, wins
            summary = model.empty(3)._replace(tally=tally, sums=Sum(sums, 0 * sums))
        mean, a = wins / pulls, np.argmax(wins / pulls)
        u = (wins + wins[a]) / (pulls + pulls[a])
        expected = pulls[a] * KL["Bernoulli"](mean[a], u) + pulls * KL["Bernoulli"](mean, u)
        expected[a] = np.inf
        summary, found = jax.jit(type(model).evidence)(model, summary)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-6)
        assert model.unconverged(summary) == 0


@pytest.mark.parametrize("shapes", [(6, 2, 1), (300, 200, 50), (0.3, 0.1, 0.05)])
def test_bounded_is_exact_on_the_edges_of_bins_and_cautious_between(shapes):
    samples = [RANDOM.beta(a, shapes[1], n) for a, n in zip(shapes, (60, 25, 7), strict=True)]
    model = models.Bounded(-1, 3)
    for units, slack in [([np.round(64 * x) / 64 for x in samples], 1e-4), (samples, 0.1)]:
        found = evidence(model, [4 * x - 1 for x in units])[1:]
        ratio = found / [plain_bounded(units[0], rival) for rival in units[1:]]
        assert (ratio < 1 + 1e-4).all() and (ratio > 1 - slack).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "samples",
    [[[0, 1, 2, 5], [0, 1, 1.5], [-1, 0.5]], [[0, 1, 12], [-9, 0, 4, 4], [1.5]]],
    ids=["in the class", "outside it"],
)
def test_moment_bound_is_exact_with_one_value_in_a_bin(samples):
    a, *rivals = (np.array(x) / 3 for x in samples)
    expected = [np.inf, *(plain_moment(a, b, 1) for b in rivals)]
    np.testing.assert_allclose(evidence(models.MomentBound(9, 1), samples), expected, 2e-4)


def test_klinf_outside_the_class_does_not_stick_at_its_last_solution():
    model, rewards = models.MomentBound(1, 1), np.array([0, -1 / 3, -4])
    summary = record_block(model, model.empty(1), jnp.int32(0), jnp.asarray(rewards), 3)
    for target in (-0.9, 0.5):
        summary, found = jax.jit(type(model).klinf)(model, summary, target)
        x = rewards[None]
        expected = plain_klinf.moment_klinf(1 / 3, x, x**2, np.array([target]), 1)
        np.testing.assert_allclose(found, expected, 1e-5)


def test_failed_solves_are_counted():
    evidence(models.Bounded(steps=1), [[0.2, 0.9, 1], [0.1, 0.6], [0.5, 0]], failures=2)


def test_a_model_with_its_own_klinf_is_refused():
    class Doubled(models.Gaussian):
        def kl_above(self, mean, target):
            return 2 * super().kl_above(mean, target)

    with pytest.raises(NotImplementedError, match="Doubled cannot weigh one arm against another"):
        evidence(Doubled(), [[1], [0], [0]])
