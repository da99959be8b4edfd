import functools
import math

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb
from jaxbandits.gradients import exact
from tests.support import reference

COINS = jb.Bernoulli([0.6, 0.4])


def value_and_slopes(policy, arms, horizon):
    regret = lambda inputs: jb.exact_regret(*inputs, horizon=horizon)  # noqa: E731
    return jax.value_and_grad(regret)((policy, arms))


def by_recursion(choice, p, horizon):
    """Expected regret in float64, where `choice` maps (wins, losses) pairs to probabilities."""

    @functools.cache
    def remaining(counts, left):
        total = 0.0
        for arm, chance in enumerate(choice(counts) if left else ()):
            wins, losses = counts[arm]
            for after, weight in (((wins + 1, losses), p[arm]), ((wins, losses + 1), 1 - p[arm])):
                later = remaining((*counts[:arm], after, *counts[arm + 1 :]), left - 1)
                total += chance * weight * (max(p) - p[arm] + later)
        return total

    return remaining(((0, 0),) * len(p), horizon)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("row", reference("exact"), ids=lambda row: row["policy"])
def test_matches_the_reference(row):
    policy = getattr(jb, row["policy"])(**row["arguments"])
    regret, (by_policy, by_arms) = value_and_slopes(policy, jb.Bernoulli(row["p"]), row["horizon"])
    assert regret == pytest.approx(row["regret"], rel=1e-4)
    np.testing.assert_allclose(by_arms.p, row["d_p"], rtol=1e-4)
    if "d_argument" in row:
        assert jax.tree.leaves(by_policy)[0] == pytest.approx(row["d_argument"], rel=1e-4)


def test_the_gradient_is_right_at_the_edge_and_finite_at_a_tie():
    _, (_, at_edge) = value_and_slopes(jb.Greedy(), jb.Bernoulli([0.6, 0.0]), 40)
    assert at_edge.p[1] == pytest.approx(20.9, abs=0.05)
    regret, (_, at_tie) = value_and_slopes(jb.Greedy(), jb.Bernoulli([0.5, 0.5]), 40)
    assert regret == 0
    np.testing.assert_allclose(at_tie.p, 0, atol=1e-4)


def test_a_grid_of_boltzmanns_on_three_arms():
    def choice(counts, temperature):
        fresh = np.array([sum(pair) == 0 for pair in counts])
        if fresh.any():
            return fresh / fresh.sum()
        return special.softmax([pair[0] / sum(pair) / temperature for pair in counts])

    p, temperatures = [0.7, 0.5, 0.2], [0.1, 1.0]
    expected = [by_recursion(functools.partial(choice, temperature=t), p, 7) for t in temperatures]
    found = jb.exact_regret(jb.Boltzmann(temperatures), jb.Bernoulli(p), horizon=7)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.slow
def test_thompson_and_its_gradient_by_the_prior():
    def regret(b):
        def choice(counts):  # a closed form, for a whole first shape
            (a1, b1), (a2, b2) = ((1 + wins, b + losses) for wins, losses in counts)
            i = np.arange(a2)
            logs = special.betaln(a1 + i, b1 + b2) - special.betaln(1 + i, b2)
            second = np.sum(np.exp(logs - special.betaln(a1, b1)) / (b2 + i))
            return 1 - second, second

        return by_recursion(choice, [0.6, 0.4], 10)

    for b in (0.3, 1.0, 30.0):
        found, (slopes, _) = value_and_slopes(jb.Thompson(prior=(1, b)), COINS, 10)
        assert found == pytest.approx(regret(b), rel=1e-4)
        slope = (regret(b + 1e-4) - regret(b - 1e-4)) / 2e-4
        assert slopes.prior[1] == pytest.approx(slope, rel=1e-3)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("policy", "p"),
    [
        (jb.EpsilonGreedy([[0.1], [0.5]]), [[0.7, 0.5, 0.2], [0, 1, 0.3]]),
        (jb.Allocation(jb.Thompson(prior=(0.5, 2)), burn_in=3, floor=0.1), [0.4, 0.6]),
    ],
    ids=["grid", "thompson"],
)
def test_the_host_gives_what_the_trace_does(policy, p, monkeypatch):
    traced = jb.exact_regret(policy, jb.Bernoulli(p), horizon=9)
    monkeypatch.setattr(exact, "MAX_WORK", 0)
    np.testing.assert_allclose(jb.exact_regret(policy, jb.Bernoulli(p), horizon=9), traced, 1e-5)


def test_a_gradient_reaches_less_far():
    with pytest.raises(ValueError, match=r"horizon 130 .* under jit, vmap or grad, and 321 outs"):
        value_and_slopes(jb.UCB(), COINS, 131)


def test_closed_forms():
    policy, arms = jb.ExploreThenCommit([5, 7]), jb.Gaussian([2.5, 0])
    found = jb.exact_regret(policy, arms, horizon=10_000)
    np.testing.assert_allclose(found, [13.464, 17.536], atol=1e-3)
    assert jb.exact_regret(jb.RoundRobin(), arms, horizon=10**9) == pytest.approx(1.25e9)

    wins = np.arange(21)
    better, worse = stats.binom(20, 0.6), stats.binom(20, 0.4)
    wrong = np.sum(better.pmf(wins) * (worse.sf(wins) + worse.pmf(wins) / 2))
    found = jb.exact_regret(jb.ExploreThenCommit(20), COINS, horizon=500)
    assert found == pytest.approx(0.2 * (20 + 460 * wrong), rel=1e-5)


@pytest.mark.parametrize(
    ("policy", "arms", "horizon", "error", "message"),
    [
        (jb.UCB(), COINS, 10**9, ValueError, "reaches horizon 321 "),
        (jb.UCB(), jb.Bernoulli([0.5] * 3), 51, ValueError, "reaches horizon 50 "),
        (jb.UCB(), jb.Bernoulli([0.5] * 17), 2, ValueError, "at most 16 arms"),
        (jb.UCB(), jb.Gaussian([0, 1]), 5, TypeError, "needs Bernoulli arms"),
        (jb.SuccessiveElimination(), COINS, 5, TypeError, "use expected_regret"),
        (jb.KLUCB(batch=0.1), COINS, 5, TypeError, "use expected_regret"),
        (jb.UCB(), COINS, math.pi, ValueError, "horizon"),
    ],
)
def test_refusals(policy, arms, horizon, error, message):
    with pytest.raises(error, match=message):
        jb.exact_regret(policy, arms, horizon=horizon)


def test_a_subclass_that_chooses_otherwise_is_not_taken_for_its_parent():
    class Contrary(jb.UCB):
        def select(self, memory, now):
            return memory, 1

    with pytest.raises(TypeError, match="use expected_regret"):
        jb.exact_regret(Contrary(), COINS, horizon=5)
