import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.leaps.rules import Leap, next_leap
from jaxbandits.numerics import counts
from jaxbandits.numerics.streams import Stream, key_words
from jaxbandits.policies.base import Round
from jaxbandits.policies.counts import BernoulliCounts
from tests.support import assert_within_error, reference

DRAWS = 200_000


def assert_same_law(one, other):
    """Two samples' distribution functions agree, from the first percentile to the last."""
    one, other = np.asarray(one), np.asarray(other)
    levels = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
    cuts = np.quantile(np.concatenate([one, other]), levels, method="lower") * (1 + 1e-6)
    below = [(sample[:, None] <= cuts).mean(axis=0) for sample in (one, other)]
    assert_within_error(*below, *(np.sqrt(p * (1 - p) / len(one)) for p in below))


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        jb.UCB(0.5),
        jb.KLUCB(),
        jb.KLUCB(threshold="plus"),
        jb.KLUCB(batch=0.3),
        jb.OptimisticGittins(),
        jb.ExploreThenCommit(7),
        jb.SuccessiveElimination(0.2),
    ],
    ids=repr,
)
def test_leaps_have_the_law_of_steps(policy):
    arms, options = jb.Bernoulli([0.6, 0.75, 0.2]), {"horizon": 1500, "save_at": [11, 700, 710]}
    leapt = jb.simulate(policy, arms, runs=3000, method="leap", **options)
    stepped = jb.simulate(policy, arms, runs=3000, key=1, **options)
    for result in (leapt, stepped):
        assert (np.diff(result.reward) >= 0).all() and (
            np.diff(result.reward) <= [689, 10, 790]
        ).all()
    for view in (lambda r: r.pulls, lambda r: r.regret, lambda r: np.diff(r.reward, prepend=0)):
        for columns in zip(view(leapt).T, view(stepped).T, strict=True):
            assert_same_law(*columns)


@pytest.mark.slow
@pytest.mark.parametrize("row", [r for r in reference("exact") if r["policy"].endswith("UCB")])
def test_leaps_have_the_exact_mean(row):
    policy, arms = getattr(jb, row["policy"])(**row["arguments"]), jb.Bernoulli(row["p"])
    result = jb.simulate(policy, arms, horizon=row["horizon"], runs=40_000, method="leap")
    for exact in (row["regret"], float(jb.exact_regret(policy, arms, horizon=row["horizon"]))):
        assert_within_error(result.mean[-1], exact, result.stderr[-1])


@pytest.mark.slow
def test_a_trillion_rounds_are_counted_exactly():
    arms = jb.Bernoulli([0.9, 0.8, 0.0])
    turns = jb.simulate(jb.RoundRobin(), arms, horizon=1e12, method="leap")
    assert turns.pulls.tolist() == [[333_333_333_334, 333_333_333_333, 333_333_333_333]]
    result = jb.simulate(jb.KLUCB(), arms, horizon=1e12, runs=2, method="leap")
    assert result.t[-1] == 10**12 and result.pulls.sum(axis=-1).tolist() == [10**12] * 2
    # An arm that never pays has index 1 - t^(-1/N), so it is pulled until that is below 0.9.
    assert all(pulls in (12, 13) for pulls in result.pulls[:, 2])
    assert_within_error(result.reward[:, -1], 0.9e12, np.sqrt(0.09e12), rounding=1e-7)


@pytest.mark.parametrize(
    "policy, arms, options, message",
    [
        (jb.Thompson(), jb.Bernoulli([0.5]), {}, "Thompson is not"),
        (jb.KLUCB(models.Bounded()), jb.Bernoulli([0.5]), {}, "one-parameter"),
        (jb.UCB(), jb.Gaussian([0.5]), {}, "needs Bernoulli arms"),
        (jb.UCB(), jb.Bernoulli([0.5]), {"trace": True}, "trace=True"),
        (jb.UCB(), jb.Bernoulli([0.5]), {"horizon": 1e13}, "at most"),
    ],
)
def test_what_cannot_leap_says_why(policy, arms, options, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(policy, arms, **{"horizon": 10, "method": "leap", **options})


@pytest.mark.parametrize(
    "sampler, law, cases",
    [
        (
            counts.binomial,
            stats.binom,
            [(0, 0.5), (1, 0.3), (9, 0), (9, 1), (2, 0.5), (40, 0.97), (1e12, 0.9), (1e12, 2e-12)],
        ),
        (
            counts.hypergeometric,
            stats.hypergeom,
            [(1, 1, 0), (2, 1, 1), (10, 7, 8), (10, 10, 3), (500, 3, 100), (9000, 6000, 4000)],
        ),
    ],
)
def test_counts_follow_their_law(sampler, law, cases):
    with jax.enable_x64():
        draw = jax.jit(lambda *case: sampler(*case, Stream(key_words(0), jnp.arange(DRAWS))))
        samples = [np.asarray(draw(*np.float64(case))) for case in cases]
    for sample, case in zip(samples, cases, strict=True):
        cuts = law.ppf([1e-3, 0.02, 0.16, 0.5, 0.84, 0.98, 0.999], *case)
        below = law.cdf(cuts, *case)
        error = np.sqrt(np.maximum(below * (1 - below), 0) / DRAWS)
        assert_within_error((sample[:, None] <= cuts).mean(axis=0), below, error, rounding=1e-9)
        assert law.support(*case)[0] <= sample.min() and sample.max() <= law.support(*case)[1]


def test_one_trial_is_the_binomial_draw():
    """Runs in step share a sampler, so a run's draws would otherwise depend on the others."""
    with jax.enable_x64():
        p = np.array([0, 1e-4, 0.3, 0.5, 0.9, 1])[:, None]
        stream = Stream(key_words(0), np.arange(50_000))
        expected = jax.jit(counts.binomial)(1.0, p, stream)
        np.testing.assert_array_equal(jax.jit(counts.one_trial)(p, stream), expected)


def test_a_leap_finds_the_leader_among_indices_that_round_to_one():
    """At level 30, 1 - index is about exp(-30 / (1 - mean)): least for the largest mean."""

    @jax.jit
    def leader(wins, position):
        now = Round(jnp.int64(20), jnp.int64(100), Stream(key_words(0), position))
        counts = BernoulliCounts(jnp.array([10, 10]), wins)
        return next_leap(jb.KLUCB(scale=100), counts, now, Leap(wins > 0, jnp.int64(1))).arm

    with jax.enable_x64():
        assert {int(leader(np.array([5.0, 9.0]), n)) for n in range(20)} == {1}
