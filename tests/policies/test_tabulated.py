"""BayesOptimal and Gittins."""

import functools
import itertools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.numerics import induction, retirement
from tests.support import assert_within_error, reference

COINS = jb.Bernoulli([0.3, 0.5])


def best_arms(record, horizon, prior):
    """By a plain recursion in fractions. A record has each arm's (wins, losses)."""
    values = _values(tuple(map(tuple, record)), horizon, prior)
    return [value == max(values) for value in values]


@functools.cache
def _values(record, horizon, prior):
    def pulling(arm, wins, losses):
        won, lost = (
            max(_values((*record[:arm], pair, *record[arm + 1 :]), horizon, prior))
            for pair in ((wins + 1, losses), (wins, losses + 1))
        )
        return lost + Fraction(prior[0] + wins, sum(prior) + wins + losses) * (1 + won - lost)

    is_over = sum(map(sum, record)) == horizon
    return [0] if is_over else [pulling(arm, *pair) for arm, pair in enumerate(record)]


@pytest.mark.parametrize(("n_arms", "horizon"), [(2, 9), (3, 7), (4, 4)])
def test_every_decision_is_that_of_a_plain_recursion(n_arms, horizon):
    every = itertools.product(range(horizon), repeat=2 * n_arms)
    records = np.array([x for x in every if sum(x) < horizon]).reshape(-1, n_arms, 2)
    table = induction.decisions(horizon, n_arms, (2.0, 3.0))
    found = jax.jit(jax.vmap(table.best))(records.sum(axis=-1), records[..., 0])
    assert found.tolist() == [best_arms(x, horizon, (2, 3)) for x in records.tolist()]


@pytest.mark.slow
def test_exact_regret_matches_jacko_and_the_reference():
    with jax.enable_x64():
        regret = jb.exact_regret(jb.BayesOptimal(), jb.Bernoulli([0.3, 0.5]), horizon=60)
        assert 30 - float(regret) == pytest.approx(27.667781619675154, abs=1e-9)
    for row in reference("optimum")[1:3]:
        policy, arms = jb.BayesOptimal(row["prior"]), jb.Bernoulli(row["p"])
        found = jb.exact_regret(policy, arms, horizon=row["horizon"])
        assert found == pytest.approx(row["regret"], rel=1e-5)


@pytest.mark.slow
def test_gittins_matches_the_reference():
    row = reference("optimum")[-1]
    found = jb.simulate(jb.Gittins(), COINS, horizon=row["horizon"], runs=50_000, engine="kernel")
    assert_within_error(found.mean[-1], row["regret"][0], row["regret"][1], found.stderr[-1])


@pytest.mark.parametrize("prior", [(1.0, 1.0), (0.5, 200.0)])
def test_the_finite_table_has_the_solved_indices(prior):
    every = itertools.product(range(24), range(24), range(1, 25))
    pulls, wins, left = np.array([(n, s, r) for n, s, r in every if s <= n <= 24 - r]).T
    a, b = prior[0] + wins, prior[1] + pulls - wins
    bonus = retirement.finite_bonuses(24, prior)[retirement.position(pulls, wins, left)]
    np.testing.assert_allclose(a / (a + b) + bonus, jb.gittins_index(a, b, 1, left), atol=5e-5)
    assert (bonus[left == 1] == 0).all() and (bonus[left > 1] > 0).all()


@pytest.mark.slow
def test_the_discounted_index_holds_within_its_table_and_far_past_it():
    pulls = np.repeat([0, 7, 100, 512, 513, 3_000, 10**6], 9)
    wins = (pulls * np.tile([0, 0.003, 0.1, 0.27, 0.5, 0.61, 0.8, 0.99, 1], 7)).astype(int)
    a, b = 2.0 + wins, 5.0 + pulls - wins
    bonus = jax.jit(retirement.discounted_bonuses(0.9, (2.0, 5.0)).bonus)(pulls, wins, a, b)
    expected = jb.gittins_index(a, b, 0.9) - a / (a + b)
    np.testing.assert_allclose(bonus, expected, atol=5e-5)
    inner = abs(a / (a + b) - 0.5) < 0.41
    np.testing.assert_allclose(bonus[inner], expected[inner], rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [jb.BayesOptimal(), jb.Gittins(), jb.Gittins(0.9)], ids=repr)
def test_late_decisions_use_the_recorded_rewards_and_the_rounds_left(policy):
    feedback, horizon = jb.Feedback(every=3, delay=1), 11
    trace = jb.simulate(
        policy, COINS, horizon=horizon, runs=64, feedback=feedback, trace=True, engine="kernel"
    ).trace
    arm, reward = np.asarray(trace.arm), np.asarray(trace.reward).astype(int)
    for t in range(horizon):
        seen = max(t // 3 * 3 - 1, 0)
        pulled = arm[:, :seen, None] == np.arange(2)
        wins, losses = ((pulled * x[:, :seen, None]).sum(axis=1) for x in (reward, 1 - reward))
        if isinstance(policy, jb.Gittins):
            left = horizon - t if policy.discount == 1 else None
            index = jb.gittins_index(1 + wins, 1 + losses, policy.discount, left)
            best = index > index.max(axis=1, keepdims=True) - 1e-4
        else:
            records = np.stack([wins, losses], axis=-1).tolist()
            best = np.array([best_arms(record, horizon, (1, 1)) for record in records])
        assert best[np.arange(64), arm[:, t]].all()


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy", [jb.BayesOptimal(), jb.Gittins()], ids=repr)
def test_a_callers_loop_needs_no_preparing_and_carries_no_table(policy):
    """After 1 win and 1 loss, an untried arm of the same mean is better, but in the last round."""

    @functools.partial(jax.jit, static_argnums=1)
    def chances(policy, horizon):
        state, _ = policy.init(jax.random.key(0), 2, horizon)
        assert sum(map(jnp.size, jax.tree.leaves(state))) < 20
        return policy.probabilities(policy.record(policy.record(state, 0, 1.0), 0, 0.0))

    assert chances(policy, 4).tolist() == [0, 1]
    assert chances(policy.prepare(2, 4), 3).tolist() == [0.5, 0.5]
    assert chances(policy, 1).tolist() == [0.5, 0.5]  # past the horizon
    with pytest.raises(TypeError, match="static_argnums"):
        jax.jit(policy.init, static_argnums=1)(jax.random.key(0), 2, 4)


def test_fractional_rewards_are_tossed():
    policy = jb.Gittins()
    state, _ = policy.init(jax.random.key(0), 1, 4)
    state = jax.lax.scan(policy.step, state, jnp.full(1000, 0.3))[0]
    wins = float(state.memory.tally.total.value[0])
    assert wins % 1 == 0
    assert_within_error(wins, 300, 210**0.5)


def test_a_table_is_built_once():
    first, second = (jb.BayesOptimal([1, 2]).prepare(2, 5) for _ in range(2))
    assert jax.tree.leaves(first)[0] is jax.tree.leaves(second)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.simulate(jb.BayesOptimal(), COINS, horizon=399), "horizon 398 on 2.*Gittins"),
        (lambda: jb.BayesOptimal().prepare(3, 105), "reaches horizon 104 on 3 arms"),
        (lambda: jb.simulate(jb.Gittins(), COINS, horizon=1e9), "horizon 800.*OptimisticGittins"),
        (lambda: jb.simulate(jb.Gittins(), jb.Gaussian([0, 1]), horizon=5), r"in \[0, 1\]"),
        (lambda: jb.Gittins(0.9999), "at most 0.999.*OptimisticGittins"),
        (lambda: jb.Gittins(0), "above 0"),
        (lambda: jb.Gittins([0.9, 0.99]), "a policy for each"),
        (lambda: jb.BayesOptimal((1, 2, 3)), "a pair of numbers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
