"""The ranges of compare --data hold the regret on the arms that the table was drawn from."""

import numpy as np
import pytest
from scipy import integrate, stats

import jaxbandits as jb
from jaxbandits.arms.gaps import exact_gaps
from jaxbandits.arms.plausible import Sample, with_means
from jaxbandits.cli import comparison
from jaxbandits.cli.ranges import Plausible, leaders_chance
from jaxbandits.files.groups import InstanceGroup
from tests.cli.test_gradients import invoke
from tests.support import assert_within_error

COUNTS = ("--arm", "arm", "--successes", "clicks", "--trials", "views")


def group(arms, trials):
    trials = np.broadcast_to(trials, arms.shape)
    return InstanceGroup(arms, np.arange(len(trials)), (), (), trials=trials)


def coins(rates, trials):
    """The true means, and a function that draws a table."""
    rates = np.atleast_2d(rates)
    return rates, lambda rng: group(jb.Bernoulli(rng.binomial(trials, rates) / trials), trials)


def rewards(laws, sizes):
    sizes = np.broadcast_to(sizes, len(laws))

    def table(rng):
        samples = [law.rvs(n, random_state=rng) for law, n in zip(laws, sizes, strict=True)]
        return group(jb.Empirical([samples]), sizes)

    return np.array([[law.mean() for law in laws]]), table


KINDS = {
    "equal": coins([0.02] * 4, 2600),
    "close": coins([0.02, 0.022, 0.024, 0.019], 2600),
    "two tied": coins([0.3, 0.3, 0.2], 400),
    "apart": coins([0.3, 0.5], 200),
    "rare, uneven": coins([0.002] * 5 + [0.004], np.array([300, 3000] * 3)),
    "many": coins([0.1] * 19 + [0.13], 300),
    "equal, noisy": rewards([stats.norm(50, 1), stats.norm(50, 5)], [300, 20]),
    "five each": rewards([stats.norm(0), stats.norm(2)], 5),
    "skewed": rewards([stats.lognorm(1, scale=x) for x in (1, 1.2, 2)], 100),
}


def even_splits_coverage(means, table, tables, runs=1000):
    """A round of the even split loses the mean gap, so nothing need be played."""

    def played(arms, runs):
        regret = exact_gaps(arms).mean(-1, keepdims=True).repeat(runs, -1)
        return {"": comparison.Average(None, None, None, regret)}

    rng, held = np.random.default_rng(0), 0
    truth = (means.max(-1, keepdims=True) - means).mean()
    for seed in range(tables):
        plausible = Plausible([read := table(rng)], runs, seed)
        drawn = played(plausible.arms[0], plausible.runs)
        low, high = plausible.ranges(played(read.arms, runs), drawn, "")[""]["regret"]
        held += low <= truth <= high
    return held / tables


def played_coverage(means, table, tables, policies, arms=None, runs=1000, **options):
    """Of each policy's regret, and of the second's above the first's."""
    arms = jb.Bernoulli(means) if arms is None else arms
    many = max(20_000 // len(means), 20)
    truths = [jb.simulate(x, arms, runs=many, key=2**31, **options) for x in policies.values()]
    truths = [result.mean[..., -1].mean() for result in truths]
    rng, held, (first, second, *_) = np.random.default_rng(0), [], policies
    for seed in range(tables):
        plausible = Plausible(groups := [table(rng)], runs, seed)
        jobs = comparison.plan(policies, groups, runs=runs, key=seed, **options)
        results = comparison.averages_of([jobs, plausible.jobs(jobs)], lambda rounds: None)
        found = plausible.ranges(*results, first)
        spans = [*(own["regret"] for own in found.values()), found[second]["difference"]]
        wanted = [*truths, truths[1] - truths[0]]
        held.append([low <= x <= high for (low, high), x in zip(spans, wanted, strict=True)])
    return np.mean(held, axis=0)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("kind", KINDS)
def test_the_even_splits_range_holds_its_regret(kind):
    assert even_splits_coverage(*KINDS[kind], tables=150) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("rates", [[0.3] * 3, [0.3, 0.4, 0.45]])
def test_the_ranges_of_policies_that_learn_hold_their_regrets_and_saving(rates):
    policies = {"Thompson": jb.Thompson(), "EpsilonGreedy": jb.EpsilonGreedy()}
    assert played_coverage(*coins(rates, 200), 60, policies, runs=400, horizon=300).min() >= 0.9


@pytest.mark.slow
def test_the_range_over_instances_holds_the_mean_regret():
    rates = np.random.default_rng(1).lognormal(-4.2, 0.25, (1500, 4))
    assert even_splits_coverage(*coins(rates, 3500), tables=20, runs=2) >= 0.9


@pytest.fixture
def compare(tmp_path):
    def run(clicks, views, *options):
        rows = "".join(f"{arm},{n},{views}\n" for arm, n in zip("ABCD", clicks, strict=False))
        (file := tmp_path / "table.csv").write_text(f"arm,clicks,views\n{rows}")
        policies = "--policy", "RoundRobin", "--policy", "Thompson", "--horizon", "300"
        text, rows = invoke(tmp_path, "compare", "--data", str(file), *COUNTS, *policies, *options)
        return text, {x.pop("policy"): {name: float(x[name]) for name in x} for x in rows}

    return run


@pytest.mark.slow
def test_a_range_follows_the_tables_evidence(compare):
    text, rows = compare([15, 19, 16], 50)
    assert "does not show that Thompson does better than RoundRobin" in text
    assert rows["Thompson"]["regret_low"] == 0 == rows["RoundRobin"]["regret_low"]
    assert rows["RoundRobin"]["above_best_low"] <= 0 < rows["RoundRobin"]["above_best"]

    text, rows = compare([3 * 10**9, 38 * 10**8, 32 * 10**8], 10**10)
    assert "'B', is truly the best with probability above 99%" in text and "not show" not in text
    row = rows["Thompson"]
    assert 3.8 < (row["regret_high"] - row["regret_low"]) / row["stderr"] < 5

    plain = compare([3 * 10**9, 38 * 10**8, 32 * 10**8], 10**10, "--no-ranges")[1]
    assert plain["Thompson"] == {name: row[name] for name in ("regret", "stderr")}
    text = compare([15, 19, 16], 50, "--minimize")[0]
    assert "its leader, 'A', is truly" in text


def test_the_leaders_chance_is_that_of_the_posteriors():
    clicks = np.array([48, 62, 51, 57])
    laws = [stats.beta(1 + n, 2601 - n) for n in clicks]

    def density(p):
        return laws[1].pdf(p) * np.prod([law.cdf(p) for law in laws]) / laws[1].cdf(p)

    found = leaders_chance([group(jb.Bernoulli([clicks / 2600]), 2600)], seed=0)
    assert found == pytest.approx(integrate.quad(density, 0.01, 0.05)[0], abs=1e-3)


def test_the_leading_arms_are_those_that_chi_squared_cannot_tell_apart():
    clicks = np.array([[48, 62, 51, 57], [48, 92, 51, 87], [100, 62, 51, 57]])
    masks = Sample.of(jb.Bernoulli(clicks / 2600), np.full((3, 4), 2600)).leading()
    for row, mask in zip(clicks, masks, strict=True):
        tops = [np.sort(row)[-j:] for j in (2, 3, 4)]
        alike = [
            len(x) for x in tops if stats.chi2_contingency([x, 2600 - x], False).pvalue > 0.025
        ]
        np.testing.assert_array_equal(mask, row >= np.sort(row)[-max(alike, default=1)])


@pytest.mark.parametrize("offset", [0, pytest.param(1e9, marks=pytest.mark.slow)])
def test_moved_observations_have_their_means_and_stay_in_range(offset):
    arms = jb.Empirical([[offset + np.array(x) for x in ([1, 2, 6], [3, 3], [0, 8])]])
    means = offset + np.array([[4, 2.5, 4]])
    moved = with_means(arms, Sample.of(arms, None), np.array([0]), means)
    run = jb.simulate(jb.RoundRobin(), moved, horizon=3000, trace=True)
    drawn = np.asarray(run.trace.reward).reshape(-1, 3) - offset
    assert_within_error(drawn.mean(0), means[0] - offset, stats.sem(drawn))
    assert drawn.min() >= 0 and drawn.max() <= 8
    assert run.mean[0, -1] == pytest.approx(1500)


@pytest.mark.parametrize(
    "samples", [[[5.0], [5.0]], [[1.5], [2.5], [9]], [[0, 0], [0, 7.5]], [[2, 3]]]
)
def test_the_least_tables_give_finite_ranges(samples):
    read = group(jb.Empirical([samples]), 1)
    means = Sample.of(read.arms, None).plausible_means(20, np.random.default_rng(0))
    assert np.hstack(samples).min() <= means.min() <= means.max() <= np.hstack(samples).max()
    assert not np.ptp(means[1], axis=-1).any()  # so few rewards tell no arms apart
    assert 1 / len(samples) <= leaders_chance([read], seed=0) <= 1 + 1e-9
