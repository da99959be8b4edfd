"""The policies on `Bounded` and `MomentBound`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.models import Bounded, MomentBound
from jaxbandits.models.summaries import record_block
from jaxbandits.numerics import backend
from jaxbandits.numerics.streams import Stream, key_words
from tests import plain_klinf
from tests.support import assert_within_error

EASY = jb.GeneralizedPareto(-1, [2, 1], 0.2)
BETAS = jb.Beta([2, 1], [2, 1.5])
UNIT = 7 ** (1 / 1.7)
HORIZON = 120


def history(policy, arms, bounded=False):
    """A run's choices once each arm is pulled, and the plain summary before each of them."""
    result = jb.simulate(policy, arms, horizon=HORIZON, trace=True)
    arm, x = np.asarray(result.trace.arm[0]), np.asarray(result.trace.reward[0], float)
    assert sorted(arm[:2]) == [0, 1]
    x = x if bounded else x / UNIT
    place = 64 * x if bounded else 8 * (np.arcsinh(2 * x) + 8)
    used, place = np.unique(np.floor(place), return_inverse=True)
    added = np.zeros((3, HORIZON, 2, len(used)))
    added[:, np.arange(HORIZON), arm, place] = np.ones(HORIZON), x, np.abs(x) ** 1.7
    counts, totals, powers = np.cumsum(added, axis=1)[:, 1:-1].reshape(3, -1, len(used))
    pulls, t = counts.sum(-1), np.repeat(np.arange(2, HORIZON), 2)
    means = [sums / np.maximum(counts, 1) for sums in (totals, powers)]
    return arm[2:], t, pulls, counts / pulls[:, None], *means


def assert_chooses_the_largest(arm, scores, rounds=slice(None), rounding=2e-5):
    scores = scores.reshape(-1, 2)
    shortfall = scores.max(-1) - scores[np.arange(len(arm)), arm]
    assert shortfall[rounds].max() <= rounding
    assert set(arm[rounds]) == {0, 1}


def test_klucb_on_a_moment_bound():
    arm, t, pulls, weights, x, powers = history(jb.KLUCB(MomentBound(7, 0.7)), EASY)
    index = plain_klinf.moment_upper(weights, x, powers, np.log(t) / pulls, 0.7)
    assert_chooses_the_largest(arm, index)


@pytest.mark.slow
def test_batched_klucb_on_bounded_rewards():
    policy = jb.KLUCB(Bounded(), "proved", batch=0.25)
    arm, t, pulls, weights, x, _ = history(policy, BETAS, bounded=True)
    level = (np.log(t) + np.log(np.maximum(np.log(t), 1))) / pulls
    starts = [0]
    while starts[-1] < len(arm):
        first = starts[-1]
        starts.append(first + int(np.ceil(pulls[2 * first + arm[first]] / 4)))
        assert np.all(arm[first : starts[-1]] == arm[first])
    assert_chooses_the_largest(arm, plain_klinf.bounded_upper(weights, x, level), starts[:-1])


@pytest.mark.slow_after_first
@pytest.mark.parametrize("bounded", [False, True])
def test_imed(bounded):
    model, arms = (Bounded(), BETAS) if bounded else (MomentBound(7, 0.7), EASY)
    arm, _, pulls, weights, x, powers = history(jb.IMED(model), arms, bounded)
    best = np.repeat((weights * x).sum(-1).reshape(-1, 2).max(-1), 2)
    reachable, target = best < 0.98, np.minimum(best, 0.98)
    if bounded:
        divergence = plain_klinf.bounded_klinf(weights, x, target)
    else:
        divergence = plain_klinf.moment_klinf(weights, x, powers, target, 0.7)
    assert reachable.mean() > 0.8
    assert_chooses_the_largest(arm, -pulls * divergence - np.log(pulls), reachable[::2], 1e-3)


@pytest.mark.slow
def test_med():
    policy = jb.MED(MomentBound(7, 0.7))
    _, _, pulls, weights, x, powers = history(policy, EASY)
    best = np.repeat((weights * x).sum(-1).reshape(-1, 2).max(-1), 2)
    divergence = plain_klinf.moment_klinf(weights, x, powers, np.minimum(best, 0.98), 0.7)
    odds, reachable = np.exp(-pulls * divergence).reshape(-1, 2), best[::2] < 0.98
    rounds = np.arange(2, HORIZON)
    result = jb.simulate(policy, EASY, horizon=HORIZON, save_at=rounds, observe=["probabilities"])
    found, expected = result.observed["probabilities"][0, :-1], odds / odds.sum(-1, keepdims=True)
    assert reachable.mean() > 0.8
    np.testing.assert_allclose(np.asarray(found)[reachable], expected[reachable], atol=1e-3)


@pytest.mark.slow
def test_published_regrets_of_the_easy_problem():
    size = {"horizon": 100_000, "runs": 200, "save_at": [10_000]}
    log = jb.simulate(jb.KLUCB(MomentBound(7, 0.7), batch=0.1), EASY, **size)
    assert_within_error(log.mean, np.array([82.0, 118.1]), log.stderr, [0.9, 1.1])
    proved = jb.simulate(jb.KLUCB(MomentBound(7, 0.7), "proved", batch=0.1), EASY, **size)
    assert_within_error(proved.mean[-1], 271.6, proved.stderr[-1], 1.8)
    robust = jb.simulate(jb.RobustUCB(7, 0.7), EASY, horizon=10_000, runs=10)
    assert robust.mean[-1] > 15 * log.mean[0]


def test_thompson_on_coin_flips_draws_from_a_beta():
    model = Bounded()

    @jax.jit
    def draws():
        summary = record_block(model, model.empty(2), jnp.int32(1), jnp.array([0.0, 1, 0, 1, 0]), 5)
        streams = jax.vmap(lambda t: model.posterior(summary, ()).draw(Stream(key_words(0), t)))
        return 1 + streams(jnp.arange(4000))

    unpulled, pulled = np.asarray(draws()).T
    assert np.all(unpulled == 1)
    assert stats.kstest(pulled, stats.beta(3, 3).cdf).pvalue > 1e-4


def test_thompson_learns_on_any_range():
    arms = jb.Uniform([10, 12], [16, 20])
    result = jb.simulate(jb.Thompson(Bounded(10, 20)), arms, horizon=500, runs=8)
    assert np.all(result.pulls[:, 0] < 50)


def test_bins_stay_accurate_past_float32_integers():
    model, reward = Bounded(), jnp.float32(0.3)

    @jax.jit
    def record_more(summary):
        return jax.lax.fori_loop(0, 1000, lambda _, s: model.record(s, 0, reward), summary)

    empty = model.empty(1)
    full = empty.sums.value.at[0, :, 19].set(jnp.array([1, reward]) * 2**25)
    after = record_more(empty._replace(sums=empty.sums._replace(value=full)))
    np.testing.assert_allclose(after.sums.value[0, :, 19] - full[0, :, 19], [1000, 300], atol=1)


def test_the_accelerator_program_gives_the_same_indices():
    model, rewards = MomentBound(7, 0.7), jnp.array([-1, 0, 0.5, 2, 99])

    def index():
        summary = record_block(model, model.empty(1), jnp.int32(0), rewards, jnp.int32(4))
        return model.upper(summary, jnp.array([0.5]))

    with backend.compiling_for("gpu"):
        summary, value = jax.jit(index)()
    assert summary.failures == 0
    assert value[0] == pytest.approx(2.3845216, 1e-5)


def test_simulate_reports_failed_solves():
    with pytest.warns(RuntimeWarning, match="did not converge"):
        result = jb.simulate(jb.KLUCB(Bounded(steps=1)), BETAS, horizon=50)
    assert result.unconverged[0] > 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (jb.KLUCB(MomentBound(5, 0.7)), r"E\|X\|\^1.7 = 6.479\d*, above the assumed bound of 5,"),
        (jb.RobustUCB(5, 0.7), "6.479.* of 5,"),
        (jb.IMED(MomentBound(1e9, 4.5)), "= inf"),
        (jb.Rescaled(jb.RobustUCB(1, 1), -1, 1), r"= 4.166\d*, .* of 1,"),  # E (X + 1)² = 50/3
    ],
)
def test_a_broken_moment_bound_is_a_warning(policy, message):
    with pytest.warns(UserWarning, match=message):
        policy.assumptions.check(EASY)
