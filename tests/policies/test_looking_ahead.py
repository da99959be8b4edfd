"""`OptimisticGittins`, `IDS` and `KnowledgeGradient`, from the first round to a billion rewards."""

import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.models.beliefs import BetaBelief
from jaxbandits.numerics import expectiles
from tests.policies import plain_policies as plain
from tests.policies.test_decisions import COINS, assert_drawn_from, chosen, played
from tests.support import assert_within_error, reference

FAR = jb.Gaussian([100.0, 99.95, 99.5], 0.5)
PROBLEMS = {
    "coins": (COINS, {"prior": (0.5, 2)}, None),
    "at an offset": (FAR, {"prior": (100.2, 0.3), "model": models.Gaussian(0.5)}, 0.5),
}
# The study of published results plays IDS on ten arms.
ROWS = [row for row in reference("rivals") if "p" in row or row["policy"] != "IDS"]


def at_rounds(h, picked):
    """The history of those rounds, of whichever runs, as [rounds, K]."""
    own = {name: getattr(h, name)[picked] for name in ("arm", "pulls", "total")}
    return SimpleNamespace(**own, t=np.nonzero(picked)[1][:, None])


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", PROBLEMS)
def test_optimistic_gittins_takes_the_largest_index(name):
    """In the early rounds, and on both sides of each later switch, which are the close calls."""
    arms, options, std = PROBLEMS[name]
    _, h = played(jb.OptimisticGittins(3, **options), arms, horizon=50_000, runs=12)
    switches = h.arm != np.roll(h.arm, 1, axis=1)
    h = at_rounds(h, switches | np.roll(switches, -1, axis=1) | (np.arange(h.horizon) < 30))
    assert (h.t > 5_000).sum() > 50
    index = plain.optimistic_index(plain.posterior(h, options["prior"], std), 1 - 1 / (h.t + 4))
    np.testing.assert_allclose(chosen(index, h), index.max(axis=-1), rtol=4e-7)


@pytest.mark.slow
def test_the_optimistic_index_at_extreme_counts_and_odds():
    a, b = np.transpose(list(itertools.product([0.01, 0.5, 1, 30, 1e5, 1e9], repeat=2)))
    law, solve = stats.beta(a, b), jax.jit(expectiles.rank_of_beta)
    for odds in 0.0, 1.0, 100.0, 1e9:
        found = -np.expm1(-np.asarray(solve(a, b, odds), float))
        expected = plain.optimistic_index(law, odds / (odds + 1))
        rounding = 4e-7 * np.minimum(expected, 30 * (1 - expected)) + 1e-14
        assert (
            abs(found - expected) <= 1e-4 * np.minimum(law.std(), 1 - expected) + rounding
        ).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_ids_draws_from_the_law_with_the_least_ratio(name):
    arms, options, std = PROBLEMS[name]
    rounds = np.arange(1, 3_001)
    result = jb.simulate(
        jb.IDS(**options),
        arms,
        horizon=3_000,
        runs=16,
        trace=True,
        save_at=rounds,
        observe=["probabilities"],
    )
    h, after = plain.history(result.trace, 3), np.asarray(result.observed["probabilities"], float)
    chances = np.concatenate([np.full((16, 1, 3), 1 / 3), after[:, :-1]], axis=1)
    assert_drawn_from(chances, h)
    mixed = np.argwhere(chances.max(axis=-1) < 1)
    for run, t in [*enumerate(np.geomspace(1, 2_999, 10).astype(int)), *mixed[:: len(mixed) // 10]]:
        seen = SimpleNamespace(pulls=h.pulls[run, t], total=h.total[run, t])
        regret, gain = plain.regret_and_gain(plain.posterior(seen, options["prior"], std))
        ratio = (chances[run, t] @ regret) ** 2 / (chances[run, t] @ gain)
        assert ratio == pytest.approx(plain.least_information_ratio(regret, gain), rel=2e-3)


@pytest.mark.slow
def test_the_leaders_tiny_regret_is_right_in_proportion():
    """It sets how often IDS explores."""
    information = jax.jit(BetaBelief.information)
    for a, b in [
        ([9e4, 40, 10], [1e4, 20, 12]),
        ([9e8, 60, 400], [1e8, 28, 100]),
        ([5e6, 4.99e6, 4.995e6], [5e6, 5.01e6, 5.005e6]),
        ([30, 1, 2], [1e6, 2e5, 5e5]),
        ([1e6, 1e5, 2e4], [10, 9, 4]),
    ]:
        expected = plain.regret_and_gain(stats.beta(np.array(a, float), np.array(b, float)))
        found = information(BetaBelief(jnp.array(a, float), jnp.array(b, float)))
        np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "arms, prior, std", [(COINS, (0.5, 2), None), (FAR, (0, 0), 0.5)], ids=PROBLEMS
)
def test_the_knowledge_gradient_takes_the_largest_index(arms, prior, std):
    """With no proper prior, it first pulls each arm once."""
    model = models.Gaussian(std) if std else models.Bernoulli()
    _, h = played(jb.KnowledgeGradient(model, prior), arms, horizon=3_000)
    index = np.where(h.pulls + prior[1] == 0, np.inf, plain.knowledge_gradient(h, prior, std))
    np.testing.assert_allclose(chosen(index, h), index.max(axis=-1), rtol=5e-6)


def test_a_pull_that_can_only_draw_level_is_worth_nothing_at_any_horizon():
    """Arm 0 has one more win than arm 1."""
    policy = jb.KnowledgeGradient(prior=(0.1, 0.7))
    start = policy.init(jax.random.key(0), 2, 2_000_000_000)[0]

    def chances(wins):
        totals = start.memory.total._replace(value=jnp.stack([wins + 1.0, wins]))
        memory = start.memory._replace(pulls=jnp.stack([wins + 4, wins + 3]), total=totals)
        return policy.probabilities(start._replace(memory=memory))

    assert (jax.jit(jax.vmap(chances))(jnp.arange(300))[:, 0] == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['policy']}, {row['horizon']} rounds")
def test_regret_matches_an_independent_simulation(row):
    policy, size = getattr(jb, row["policy"])(**row["arguments"]), 4_096
    if "p" in row:
        regret = jb.simulate(policy, jb.Bernoulli(row["p"]), horizon=100, runs=size).regret
    else:
        arms = jb.Bernoulli(np.random.default_rng(0).random((size, 10)))
        regret = jb.simulate(policy, arms, horizon=1_000).regret[:, 0]
    mean, stderr = jb.Estimate.over_runs(regret[:, -1], 0)
    assert_within_error(mean, row["regret"][0], stderr, row["regret"][1])


@pytest.mark.parametrize("kind", [jb.OptimisticGittins, jb.IDS, jb.KnowledgeGradient])
def test_other_models_and_bad_priors_are_refused(kind):
    for model in models.Poisson(), models.Bounded(), models.Gaussian(std=None):
        with pytest.raises(ValueError, match=rf"{kind.__name__} needs .* known std, not models\."):
            kind(model=model)
    with pytest.raises(ValueError, match=f"{kind.__name__}: a Beta prior needs two numbers above"):
        kind(prior=(0, 1))


def test_other_refusals():
    with pytest.raises(TypeError, match="by name: model=Gaussian"):
        jb.OptimisticGittins(models.Gaussian(2))
    with pytest.raises(ValueError, match=r"at most 256 arms, not 257\. Use OptimisticGittins"):
        jb.simulate(jb.IDS(), jb.Bernoulli([0.5] * 257), horizon=5)
    with pytest.raises(ValueError, match=r"does not take models\.Gaussian\(std=None\)"):
        jb.simulate(jb.MED(models.Gaussian(std=None)), FAR, horizon=5)
