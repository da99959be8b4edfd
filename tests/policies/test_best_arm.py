"""The policies that look for the best arm, against plain float64 and independent simulations."""

import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.files.names import Names
from tests.policies import plain_policies as plain
from tests.policies.test_decisions import COINS, MODELS, assert_drawn_from, chosen, played
from tests.support import assert_within_error, reference

PHASED = [jb.SuccessiveRejects(), jb.SequentialHalving()]
BUDGETS = [row for row in reference("identification") if row["kind"] == "fixed_budget"]


def kept(policy, arms, horizon, runs, **options):
    observe = {"kept": lambda run: policy.survivors(run.state)}
    result = jb.simulate(
        policy, arms, horizon=horizon, runs=runs, save_at=[horizon], observe=observe, **options
    )
    return np.asarray(result.observed["kept"][:, -1]), result


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", ["Bernoulli", "Exponential"])
def test_track_and_stop_follows_the_best_weights(name):
    model, arms = MODELS.get(name, (models.Bernoulli(), COINS))
    result, h = played(jb.TrackAndStop(model), arms, horizon=200, runs=16)
    n, best = h.pulls.sum(-1, keepdims=True), h.mean == h.mean.max(-1, keepdims=True)
    forced = h.pulls.min(-1, keepdims=True) < np.maximum(np.sqrt(n) - 1.5, 1)
    tracked = n * plain.best_weights(h.mean, name) - h.pulls
    scores = np.where(forced, -h.pulls, np.where(best.sum(-1, keepdims=True) > 1, best, tracked))
    assert (chosen(scores, h) >= scores.max(-1) - 0.02).all()
    assert not result.unconverged.any()


def test_top_two_has_the_stated_probabilities():
    policy, kl = jb.TopTwo(beta=0.3), plain.KL["Bernoulli"]
    options = {"save_at": np.arange(1, 61), "observe": ["probabilities"], "trace": True}
    result = jb.simulate(policy, COINS, horizon=60, runs=512, **options)
    h = plain.history(result.trace, 3)
    leaders = h.mean == h.mean.max(-1, keepdims=True)
    leaders = leaders / leaders.sum(-1, keepdims=True)
    chances = 0.3 * leaders
    for a in range(3):
        n, mean = h.n[..., [a]], h.mean[..., [a]]
        u = (n * mean + h.total) / (n + h.n)
        index = n * kl(mean, u) + h.n * kl(h.mean, u) + np.log(h.n)
        index[..., a] = np.inf
        least = np.isclose(index, index.min(-1, keepdims=True), 0, 1e-12)
        chances += 0.7 * leaders[..., [a]] * least / least.sum(-1, keepdims=True)
    waiting = (h.pulls == 0).sum(-1, keepdims=True)
    chances = np.where(waiting, (h.pulls == 0) / np.maximum(waiting, 1), chances)
    assert_drawn_from(chances, h)
    # Unlike records can have equal indices, which rounding may part.
    same = np.isclose(result.observed["probabilities"][:, :-1], chances[:, 1:], 0, 1e-6)
    assert same.mean() > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("model", [models.Bounded(-1, 5), models.MomentBound(9, 1)], ids=repr)
def test_track_and_stop_nears_the_weights_of_a_nonparametric_model(model):
    arms = jb.Empirical([[0, 1, 2, 5], [0, 1, 1.5], [-1, 0.5]])
    result = jb.simulate(jb.TrackAndStop(model), arms, horizon=1_000, runs=8)
    assert not result.unconverged.any()
    if isinstance(model, models.MomentBound):  # the weights of the reference, good to 0.03
        np.testing.assert_allclose(result.pulls.mean(0) / 1_000, [0.55, 0.39, 0.07], atol=0.05)


def plain_phases(policy, arms, rewards, n_arms):
    """The survivor, once it is checked that these were the arms to pull."""
    horizon, active, t, seen = len(arms), list(range(n_arms)), 0, [[] for _ in range(n_arms)]
    c = Fraction(1, 2) + sum(Fraction(1, i) for i in range(2, n_arms + 1))
    while (j := len(active)) > 1:
        quota, keep = math.ceil((horizon - n_arms) / (c * j)), j - 1
        if isinstance(policy, jb.SequentialHalving):
            quota, keep = horizon // (j * math.ceil(math.log2(n_arms))), math.ceil(j / 2)
            seen = [[] for _ in seen]
        for arm in active * (quota - len(seen[active[0]])):
            assert arms[t] == arm
            seen[arm].append(rewards[t])
            t += 1
        active = sorted(sorted(active, key=lambda arm: -np.mean(seen[arm]))[:keep])
    assert (arms[t:] == active[0]).all()
    return active


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy", PHASED, ids=repr)
def test_phases_pull_and_drop_the_same_arms(policy):
    arms = jb.Gaussian([0, 0.1, 0.2, 0.3, 0.4])
    for horizon in (15, 90, 112):  # halving ends in the last of 90 rounds; rejects' c is 107/60
        mask, result = kept(policy, arms, horizon, 16, trace=True)
        for own, arm, reward in zip(mask, *map(np.asarray, result.trace[:2]), strict=True):
            assert list(np.flatnonzero(own)) == plain_phases(policy, arm, reward.astype(float), 5)


@pytest.mark.parametrize("horizon", [11, 1_000_003, 2**31 - 1])
def test_the_phases_of_successive_rejects_are_exact_at_any_budget(horizon):
    state, _ = jax.jit(PHASED[0].init, static_argnums=1)(jax.random.key(0), 3, horizon)
    assert state.memory.phase.quota == -(-(horizon - 3) // 4)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("row", BUDGETS, ids=lambda row: f"{row['policy']}-{row['horizon']}")
def test_errors_at_a_fixed_budget(row):
    runs = 40_000 if row["horizon"] < 1_000 else 4_096
    mask, _ = kept(getattr(jb, row["policy"])(), jb.Bernoulli(row["p"]), row["horizon"], runs)
    assert (mask.sum(-1) == 1).all()
    (error, stderr), wrong = row["error"], ~mask[:, np.argmax(row["p"])]
    assert_within_error(wrong.mean(), error, stderr, np.sqrt(error * (1 - error) / runs))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy", PHASED, ids=repr)
def test_tied_arms_survive_equally_often(policy):
    mask, _ = kept(policy, jb.Bernoulli([1, 1, 1, 1]), 8, 40_000)
    assert_within_error(mask.mean(0), 0.25, np.sqrt(0.25 * 0.75 / 40_000))


@pytest.mark.parametrize("policy, least", [(PHASED[0], 4), (PHASED[1], 6)], ids=repr)
def test_refusals(policy, least):
    for each in (policy, jb.Rescaled(policy, 0, 2)):
        with pytest.raises(ValueError, match=f"horizon of at least {least} .* on 3 arms"):
            jb.simulate(each, COINS, horizon=least - 1)
        with pytest.raises(ValueError, match=f"horizon of at least {least}"):
            each.init(jax.random.key(0), 3, least - 1)
        with pytest.raises(ValueError, match="cannot take late feedback"):
            jb.simulate(each, COINS, horizon=100, feedback=jb.Feedback(every=2))
    with pytest.raises(TypeError, match="plan of its own"):
        jb.Allocation(policy)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "text", ["TrackAndStop", "TopTwo(Gaussian(2), 0.3)", "SuccessiveRejects", "SequentialHalving"]
)
def test_one_arm_from_text_as_a_rescaled_subclass(text):
    policy = Names().parse(text, jb.Policy)
    mine = jb.Rescaled(type("Mine", (type(policy),), {})(**vars(policy)), 0, 2)

    @jax.jit
    def play():
        state, arms = jax.lax.scan(mine.step, mine.init(0, 1, 3)[0], jnp.ones(3))
        return arms, mine.probabilities(state)

    assert [x.tolist() for x in play()] == [[0, 0, 0], [1]]


def test_other_policies_survivors():
    def after(policy, rewards):
        def play(state, reward):
            return policy.record(*policy.choose(state), reward), None

        state, arm = policy.init(0, 2, 100)
        state = policy.record(state, arm, rewards[0])
        return policy.survivors(jax.lax.scan(play, state, jnp.array(rewards[1:]))[0])

    assert after(jb.ExploreThenCommit(1), [0.0, 1]).tolist() == [True, True]
    assert after(jb.ExploreThenCommit(1), [0.0, 1, -9]).tolist() == [False, True]
    assert after(jb.Rescaled(jb.SuccessiveElimination(0.01), 0, 9), [9.0, 0]).tolist() == [1, 0]
    assert after(jb.SuccessiveElimination(), [1.0, 0]).tolist() == [True, True]
    assert jb.UCB().survivors(None) is None
