"""The tuned path against plain float64, on the same rewards, decision by decision."""

import math
from fractions import Fraction
from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import models
from tests.policies import plain_policies as plain
from tests.support import assert_within_error

COINS = jb.Bernoulli([0.55, 0.5, 0.2])
TEN_COINS = jb.Bernoulli([0.1, 0.05, 0.05, 0.05, 0.02, 0.02, 0.02, 0.01, 0.01, 0.01])
MODELS = {
    "Gaussian": (models.Gaussian(0.5), jb.Gaussian([-1.0, -1.2, -2.0], 0.5)),
    "Poisson": (models.Poisson(), jb.Poisson([1.0, 0.8, 0.1])),
    "Exponential": (models.Exponential(), jb.Exponential([3.0, 2.5, 0.5])),
}
INDICES = {
    "greedy": (jb.Greedy(), COINS, lambda h: h.mean),
    "ucb": (jb.UCB(), TEN_COINS, plain.ucb),
    "ucb, 70 arms": (jb.UCB(0.1), jb.Bernoulli(np.arange(70) / 99), partial(plain.ucb, alpha=0.1)),
    "klucb, 213 arms": (jb.KLUCB(), jb.Bernoulli(np.arange(213) / 999), plain.klucb),
    "rescaled": (
        jb.Rescaled(jb.UCB(), -4, 6),
        jb.Uniform([-4, 0, 1], [6, 3, 1.5]),
        partial(plain.ucb, alpha=200),
    ),
    "klucb": (jb.KLUCB(), TEN_COINS, plain.klucb),
    "klucb, scaled": (jb.KLUCB(scale=0.4), TEN_COINS, partial(plain.klucb, scale=0.4)),
    "klucb++": (
        jb.KLUCB(threshold="plus-plus"),
        COINS,
        partial(plain.klucb, threshold="plus-plus"),
    ),
    "imed": (jb.IMED(), COINS, plain.imed),
    "moss": (jb.MOSS(), COINS, plain.moss),
    "tuned": (jb.UCBTuned(), COINS, plain.ucb_tuned),
    "ucb-v": (jb.UCBV(), jb.Uniform([0.1, 0.4, 0.0], [1.0, 0.6, 0.5]), plain.ucb_v),
    **{
        f"klucb, {name}, {threshold}": (
            jb.KLUCB(model, threshold),
            arms,
            partial(plain.klucb, model=name, threshold=threshold),
        )
        for (name, (model, arms)), threshold in zip(
            MODELS.items(), ("horizon", "plus", "proved"), strict=True
        )
    },
    **{
        f"imed, {name}": (jb.IMED(model), arms, partial(plain.imed, model=name))
        for name, (model, arms) in MODELS.items()
    },
}


def played(policy, arms, horizon=400, runs=32):
    result = jb.simulate(policy, arms, horizon=horizon, runs=runs, trace=True)
    return result, plain.history(result.trace, arms.n_arms)


def chosen(values, h):
    return np.take_along_axis(values, h.arm[..., None], -1)[..., 0]


def best_within_rounding(index, h):
    scores = np.where(h.pulls == 0, np.inf, index)
    best = scores.max(axis=-1)
    return np.isclose(chosen(scores, h), best, rtol=5e-6, atol=1e-6), scores == best[..., None]


def assert_drawn_from(probabilities, h, noise=0.0):
    """Over rounds picked from the past, an arm's surprises are a martingale of known variance."""
    surprise = (h.arm[..., None] == np.arange(h.n.shape[-1])) - probabilities
    variance = probabilities * (1 - probabilities) * (1 + noise)
    for rounds in (np.ones_like(h.n), h.n <= 3, h.n == h.n.max(axis=-1, keepdims=True)):
        total, spread = ((x * rounds).sum(axis=(0, 1)) for x in (surprise, variance))
        assert_within_error(total, 0, np.sqrt(spread))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", INDICES)
def test_each_choice_has_the_largest_index(name):
    policy, arms, index = INDICES[name]
    _, h = played(policy, arms)
    best, tied = best_within_rounding(index(h), h)
    assert best.all()
    if name in ("greedy", "ucb", "ucb, 70 arms", "klucb", "tuned"):
        assert_drawn_from(tied / tied.sum(axis=-1, keepdims=True), h)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", ["Bernoulli", "Exponential"])
def test_med_has_the_stated_probabilities(name):
    model, arms = MODELS.get(name, (models.Bernoulli(), COINS))
    _, h = played(jb.MED(model), arms, runs=256)
    assert_drawn_from(plain.med(h, name), h)


@pytest.mark.filterwarnings("ignore:an arm has E")
def test_robust_ucb_cuts_each_reward_at_its_own_level():
    """The second bound is far too small, so that rewards with near levels are merged."""
    arms = jb.StudentT(2.5, [0.5, 0.3, 0], 2)
    result = jb.simulate(jb.RobustUCB([9, 0.7], 0.7), arms, horizon=1_000, runs=4, trace=True)
    for cell, (bound, allowed) in enumerate([(9, 1e-5), (0.7, 0.03)]):
        trace = jax.tree.map(lambda x: x[cell], result.trace)  # noqa: B023
        h = plain.history(trace, 3)
        index = np.where(h.pulls == 0, 1e9, plain.robust_ucb(trace, 3, bound, 0.7))
        assert (index.max(axis=-1) - chosen(index, h)).max() <= allowed


@pytest.mark.parametrize("batch", [0.1, 1.5])
def test_batched_klucb_chooses_once_a_stretch(batch):
    _, h = played(jb.KLUCB(batch=batch), COINS, horizon=2500, runs=4)
    best, _ = best_within_rounding(plain.klucb(h), h)
    for arm, pulls, is_best in zip(h.arm, chosen(h.pulls, h), best, strict=True):
        t = 0
        while t < h.horizon:
            length = max(1, math.ceil(Fraction(str(batch)) * int(pulls[t])))
            assert is_best[t] and (arm[t : t + length] == arm[t]).all()
            t += length


def test_elimination_drops_the_same_arms():
    result, h = played(jb.SuccessiveElimination(0.1), COINS)
    assert len(np.unique(result.pulls[:, 2])) > 5
    for arms, rewards in zip(h.arm, np.asarray(result.trace.reward), strict=True):
        assert list(arms) == plain.elimination(rewards, 3, 0.1)


@pytest.mark.parametrize("given, passes", [(5, 5), (None, 48)])  # ⌈(400/3)^(2/3) log(400)^(1/3)⌉
def test_explore_first_commits_for_good(given, passes):
    _, h = played(jb.ExploreThenCommit(given), COINS)
    assert (h.arm[:, : 3 * passes] == np.arange(3 * passes) % 3).all()
    assert (h.arm[:, 3 * passes :] == h.arm[:, [3 * passes]]).all()
    assert best_within_rounding(h.mean, h)[0][:, 3 * passes].all()


def test_explore_first_from_a_known_gap():
    assert jb.ExploreThenCommit.from_gap(2.5, 10_000).pulls_per_arm == 7
    assert jb.ExploreThenCommit.from_gap([5, 0.01], 10_000, std=2).pulls_per_arm.tolist() == [7, 1]
    with pytest.raises(ValueError, match=r"gap must be .* not 0"):
        jb.ExploreThenCommit.from_gap(0, 100)


ROUNDS = np.arange(1, 401)[:, None]


@pytest.mark.parametrize(
    "policy, epsilon",
    [
        (jb.EpsilonGreedy(0.3), 0.3),
        (jb.DecayingEpsilonGreedy(0.8), np.minimum(1, 0.8 * np.cbrt(3 * np.log(ROUNDS) / ROUNDS))),
    ],
)
def test_epsilon_greedy_has_the_stated_probabilities(policy, epsilon):
    _, h = played(policy, COINS, runs=256)
    _, tied = best_within_rounding(h.mean, h)
    assert_drawn_from(epsilon / 3 + (1 - epsilon) * tied / tied.sum(axis=-1, keepdims=True), h)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "model, arms, prior, posterior",
    [
        (models.Bernoulli(), COINS, (0.5, 2), lambda n, s: stats.beta(0.5 + s, 2 + n - s)),
        (
            *MODELS["Gaussian"],
            (-1, 2),
            lambda n, s: stats.norm((s - 2) / (n + 2), 0.5 / (n + 2) ** 0.5),
        ),
        (*MODELS["Poisson"], None, lambda n, s: stats.gamma(0.5 + s, scale=1 / n)),
        (*MODELS["Exponential"], None, lambda n, s: stats.invgamma(n, scale=s)),
    ],
    ids=["Bernoulli", *MODELS],
)
def test_thompson_matches_the_posterior_chance_of_being_best(model, arms, prior, posterior):
    _, h = played(jb.Thompson(model, prior), arms, horizon=40, runs=512)
    waiting = (h.pulls == 0) & (prior is None)
    law = posterior(np.where(waiting, 1, h.pulls), np.where(waiting, 1, h.total))
    random, draws = np.random.default_rng(0), 30
    chance = np.zeros(h.n.shape)
    for _ in range(draws):
        sample = np.where(
            waiting, 1e30 * (1 + random.random(h.n.shape)), law.rvs(random_state=random)
        )
        chance += (sample == sample.max(axis=-1, keepdims=True)) / draws
    assert_drawn_from(chance, h, noise=2 / (draws - 1))
