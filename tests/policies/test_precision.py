"""Float32 gives float64's answer, or the job is played in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.files.names import Names
from jaxbandits.numerics import ranks
from jaxbandits.numerics.tally import Sum, Tally
from jaxbandits.policies.base import NO_DRAWS, Round
from jaxbandits.policies.precision import needs_float64
from tests.support import assert_within_error


def test_klucb_drops_the_rival_of_a_sure_arm_at_its_first_failure():
    """That takes 1 / gap pulls on average, whatever the gap."""
    arms = jb.Bernoulli([[1, 0.99], [1, 0.999]])
    result = jb.simulate(jb.KLUCB(), arms, horizon=50_000, runs=128)
    assert (result.reward[..., -1] == 50_000 - 1).all()
    assert_within_error(result.mean[:, -1], 1, result.stderr[:, -1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("means", "horizon", "runs", "right", "error"),
    [([1, 0.99], 10**6, 32, 1, 0), ([0.99999, 0.9999], 10**5, 256, 1.18, 0.04)],
)
def test_klucb_has_the_regret_of_float64_near_one(means, horizon, runs, right, error):
    result = jb.simulate(jb.KLUCB(), jb.Bernoulli(means), horizon=horizon, runs=runs)
    assert_within_error(result.mean[-1], right, result.stderr[-1], error)
    assert means[0] < 1 or (result.reward[:, -1] == horizon - 1).all()


def plain_rank(room, level):
    def excess(rank):
        losses = room * (np.log(room) + rank)
        return losses + special.xlogy(1 - room, (1 - room) / -np.expm1(-rank)) - level

    return optimize.brentq(excess, max(-np.log(room), 1e-300), 1e12, xtol=1e-300, maxiter=999)


def test_the_rank_and_its_slopes_are_precise_at_both_ends():
    def rank(mean, level):
        return ranks.of_mean(mean, level, 1.0, 1 - mean)

    mean = np.array([0, 2**-20, 0.25, 0.75, 1 - 2**-20, 1 - 2**-20])
    level, plain = np.array([1e-8, 1e-6, 0.01, 9, 1e-7, 1]), np.vectorize(plain_rank)
    found, slopes = jax.jit(jax.vmap(jax.value_and_grad(rank, (0, 1))))(mean, level)
    np.testing.assert_allclose(found, plain(1 - mean, level), 2e-6)
    mean, level = mean[1:], level[1:]
    for slope, (h, k) in zip(
        slopes, [(1e-3 * mean * (1 - mean), 0), (0, 1e-3 * level)], strict=True
    ):
        rise = plain(1 - mean - h, level + k) - plain(1 - mean + h, level - k)
        np.testing.assert_allclose(slope[1:], rise / (2 * (h + k)), 1e-4)


def plain_poisson(mean, other):
    return special.xlogy(mean, mean / other) + other - mean


@pytest.mark.parametrize(
    ("model", "divergence", "means", "top"),
    [
        (
            models.Bernoulli(),
            lambda p, q: plain_poisson(p, q) + plain_poisson(1 - p, 1 - q),
            [0, 1e-9, 1e-5, 1 - 1e-4],
            1 - 1e-15,
        ),
        (models.Poisson(), plain_poisson, [0, 1e-9, 1e-5, 1e7], 1e9),
        (models.Exponential(), lambda p, q: p / q - 1 - np.log(p / q), [1e-12, 1e-6, 1e12], 1e20),
        (models.Gaussian(1e-6), lambda p, q: (q - p) ** 2 / 2e-12, [-1e-3, 0, 1e-6], 1),
        (models.Gaussian(1e6), lambda p, q: (q - p) ** 2 / 2e12, [-1e9, 0, 1e6], 1e9),
    ],
)
def test_each_index_is_precise_near_both_ends_of_its_range(model, divergence, means, top):
    def plain(mean, level):
        def excess(q):
            return divergence(mean, q) - level

        return optimize.brentq(excess, mean + 1e-30, top, xtol=1e-300, maxiter=999)

    mean, level = np.float32(np.meshgrid(means, [1e-8, 1e-5, 1e-3])).astype(float)
    found = jax.jit(type(model).kl_upper)(model, mean, level)
    np.testing.assert_allclose(found, np.vectorize(plain)(mean, level), 2e-6)


def test_observed_variances_are_those_of_the_rewards_at_any_offset():
    scale = np.array([1, 1e-6, 1e6])[:, None]
    arms = jb.Gaussian(scale * [3000.125, -1e5], scale / 2)
    result = jb.simulate(jb.RoundRobin(), arms, horizon=400, observe=["variance"], trace=True)
    rewards = np.asarray(result.trace.reward, float).reshape(3, -1, 200, 2)
    np.testing.assert_allclose(result.observed["variance"][:, :, -1], rewards.var(axis=2), 1e-5)


def test_single_losses_count_after_a_billion_pulls():
    pulls, losses = np.array([2**30 + 1, 2**30 + 3, 2**29 + 5]), np.array([2, 1, 3])
    wins = np.float32(pulls - losses)
    tally = Tally(jnp.int32(pulls), Sum(jnp.array(wins), jnp.float32(pulls - losses - wins)))
    now = Round(jnp.int32(2**31 - 2), jnp.int32(2**31 - 1), NO_DRAWS)
    assert tally.mean.tolist() == [1, 1, 1]
    assert models.Bernoulli().posterior(tally, (0, 0)).b.tolist() == [2, 1, 3]
    assert jb.KLUCB().choice(tally, now)[1].probabilities.tolist() == [0, 1, 0]
    expected = -np.log(stats.beta.ppf(2.0**-31, 1 + losses, 1 + pulls - losses))
    np.testing.assert_allclose(jb.BayesUCB().choice(tally, now)[1].scores, expected, 1e-4)


def test_a_finer_rank_never_passes_by_a_users_method():
    class Upper(models.Bernoulli):
        def upper(self, summary, level):
            return summary, -super().upper(summary, level)[1]

    class Inverse(models.Bernoulli):
        def kl_upper(self, mean, level):
            return -mean

    class Scores(jb.KLUCB):
        def scores(self, memory, now):
            return memory, -super().scores(memory, now)[1]

    class Index(jb.BayesUCB):
        def index(self, stats):
            return -super().index(stats)

    tally = Tally(jnp.array([10, 10]), Sum(jnp.array([9.0, 1]), jnp.zeros(2)))
    now = Round(jnp.int32(20), jnp.int32(99), NO_DRAWS)
    for policy in (jb.KLUCB(Upper()), jb.KLUCB(Inverse()), Scores(), Index()):
        scores = jax.jit(lambda policy: policy.choice(tally, now)[1].scores)(policy)
        assert -1 < scores[0] < scores[1] < 0


def test_a_long_exploration_keeps_its_count():
    count, arms = 123_456_789, jb.Bernoulli([1, 0])
    policy = Names().parse(f"ExploreThenCommit({count})", jb.Policy)
    assert repr(policy) == f"ExploreThenCommit(pulls_per_arm={count})"
    counts = [5, count, 10**11 + 1]
    leapt = jb.simulate(jb.ExploreThenCommit(counts), arms, horizon=1e12, method="leap")
    assert leapt.pulls[:, 0, 1].tolist() == counts
    planned = jb.ExploreThenCommit.from_gap(1e-4, 1e12).pulls_per_arm
    assert planned == np.ceil(4e8 * np.log(2500))

    @jax.jit
    def commits(policy, pulls):
        state, _ = policy.init(jax.random.key(0), 2, 2**31 - 1)
        memory = state.memory._replace(tally=state.memory.tally._replace(pulls=jnp.full(2, pulls)))
        return policy.choose(state._replace(memory=memory))[0].memory.arm >= 0

    for n in (count, 2**24 + 2):  # float32 holds the second, but not the one before it
        assert [commits(jb.ExploreThenCommit(n), n + more) for more in (-1, 0)] == [False, True]
    assert not commits(jb.ExploreThenCommit(2**31 + 1), 2**31 - 2)


def test_a_sweep_keeps_a_long_count_in_its_labels_and_its_play():
    counts = [123_456_789, 123_456_790]  # one and the same in float32
    results = jb.sweep(
        policies=[{"name": "ExploreThenCommit", "pulls_per_arm": counts}],
        arms=jb.Bernoulli([1, 0]),
        horizon=1e9,
        runs=1,
        method="leap",
    )
    assert results["pulls_per_arm"].values.tolist() == counts
    assert results["pulls"].values.reshape(2, 2)[:, 1].tolist() == counts


def test_a_burn_in_that_float32_would_round_is_refused():
    assert jb.Allocation(jb.Thompson(), burn_in=2**24).is_burning_in(jnp.int32(2**24 - 1))
    with pytest.raises(ValueError, match=r"burn_in must be at most 2\^24"):
        jb.Allocation(jb.Thompson(), burn_in=2**24 + 1)


def test_explore_then_commit_waits_for_rewards_before_it_commits():
    policy = jb.ExploreThenCommit(2)
    choose, record = jax.jit(policy.choose), jax.jit(policy.record)
    state, arms = policy.init(jax.random.key(0), 2, 100)[0], []
    for round_ in range(12):
        if round_ == 8:
            for arm in (0, 1, 0, 1):
                state = record(state, arm, float(arm))
        state, arm = choose(state)
        arms.append(int(arm))
    assert arms == [1, 0] * 4 + [1] * 4


def test_float64_reaches_subclasses_and_wrappers_and_spares_ordinary_arms():
    class Mine(jb.KLUCB):
        assumptions = property(lambda self: jb.Assumptions())

    far = jb.Gaussian([1e6 + 0.5, 1e6])
    assert needs_float64(jb.Wrapper(Mine(models.Gaussian())), far, 10)
    assert needs_float64(jb.UCB(), jb.Gaussian([1e8 + 1, 1e8]), 10)
    assert needs_float64(jb.Rescaled(jb.Greedy(), -1e6, 1), jb.Bernoulli([0.6, 0.5]), 100)
    top = jb.ScaledBernoulli([1, 0.99], 5)
    assert needs_float64(jb.Rescaled(Mine(models.Bounded()), 0, 5), top, 10**6)
    assert needs_float64(jb.UCB(), jb.Gaussian([1e36, 0]), 1000)
    wide = jb.Gaussian([2e8, 1e8])  # the arms are far apart, but their noise is below one float
    assert needs_float64(jb.UCB(), wide, 10, estimates=True) > needs_float64(jb.UCB(), wide, 10)
    samples = [[[1, 2], [1, 2]], [[0, 1], [0, 3, 3]], [[1e6, 1e6 + 1], [1e6]]]
    assert needs_float64(jb.UCB(), jb.Empirical(samples), 10)
    assert not needs_float64(
        jb.UCB(), jb.concatenate([jb.Empirical(samples[:2]), jb.Poisson([1.5])]), 10
    )
    assert needs_float64(jb.UCB([[1], [2]]), jb.Gaussian([[1, 1], [1, 0], [1e8 + 1, 1e8]]), 10)
    many = jb.Bernoulli(np.random.default_rng(0).random((100_000, 10)))
    for arms in (many, jb.Bernoulli([1, 1, 0, 0]), jb.Gaussian([3000.125, 3000], 0.5)):
        assert not needs_float64(jb.KLUCB(), arms, 10**6)


HORIZON, RUNS = 20_000, 32


def extremes():
    """For each model, its arms' family and the parameters of both, with a row an instance."""
    rng = np.random.default_rng(0)

    def pairs(first, gap):
        return np.float32(np.stack([first, first - gap * rng.uniform(0.5, 1, len(first))], -1))

    top = np.array([1, 1, 1, 1 - 1e-5, 1 - 1e-5, 1 - 1e-4, 1e-5, 1e-3])
    coins = pairs(top, np.array([1e-2, 1e-3, 1e-5, 1e-2, 1e-4, 1e-3, 1e-5, 1e-3]))
    scale = np.float32([1e-6, 1e6, 1, 1, 1, 1e-6, 1e6])
    offset = np.array([0, 0, 3e3, -1e4, 1e6, 1e4, 1e4]) * scale
    normal = (jb.Gaussian, pairs(offset, 0.5 * scale), scale[:, None])
    rates = np.array([1e-5, 1e-3, 1e4, 1e6, 1e7])
    counts = pairs(rates, np.minimum(rates, 0.5 * np.sqrt(rates)))
    sizes = np.float32([1e-6, 1e-5, 1e6])
    waits = (jb.Exponential, pairs(sizes, 0.3 * sizes))
    wide = np.float32([1, 1e-6, 1, 1e6, 1, 1e6, 1e-6, 1])
    return {
        "Bernoulli": ((jb.Bernoulli, coins), ()),
        "Gaussian": (normal, (scale,)),
        "Poisson": ((jb.Poisson, counts), ()),
        "Exponential": (waits, ()),
        "Bounded": ((jb.ScaledBernoulli, coins, wide[:, None]), (0 * wide, wide)),
        "MomentBound": (waits, (3 * sizes**2, 1 + 0 * sizes)),
    }


MODELLED = [(kind, model) for kind in ("KLUCB", "IMED", "Thompson") for model in extremes()]
PLAIN = [(kind, "Bernoulli") for kind in ("BayesUCB", "UCBTuned", "MOSS", "SuccessiveElimination")]
PLAIN += [(kind, "Gaussian") for kind in ("UCB", "UCBV", "EpsilonGreedy", "ExploreThenCommit")]
SCALED = [("RobustUCB", "MomentBound"), ("Boltzmann", "Gaussian"), ("SoftElim", "Gaussian")]
PAIRINGS = [*MODELLED[:-1], *PLAIN, *SCALED]  # MomentBound has no posterior


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "model"), PAIRINGS)
def test_float32_agrees_with_float64_wherever_it_is_used(kind, model):
    (family, *laws), assumed = extremes()[model]
    horizon = HORIZON // {"Bounded": 4, "MomentBound": 20}.get(model, 1)

    def problem(rows=slice(None)):
        given = [each[rows] for each in assumed] if (kind, model) not in PLAIN else []
        if (kind, model) in MODELLED:
            given = [getattr(models, model)(*given)]
        return getattr(jb, kind)(*given), family(*(each[rows] for each in laws))

    def regret(x64):
        with jax.enable_x64(x64):
            return jb.simulate(*problem(rows), horizon=horizon, runs=RUNS, save_at=[horizon])

    rows = [row for row in range(len(laws[0])) if not needs_float64(*problem(row), horizon)]
    single, double = regret(False), regret(True)
    assert len(rows) >= 2 and single.regret.dtype == np.float32
    one_pull = np.asarray(problem(rows)[1].gaps).max(axis=-1)  # a tie may go either way at the end
    mean, stderr = (x[:, -1] for x in single.difference(double))
    assert_within_error(mean, 0, stderr, one_pull / 4)
