"""Summaries against sums by hand, and against the spread of many made-up sweeps."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxbandits as jb
from tests.support import ROOT, assert_within_error

STORED = ROOT / "tests" / "sweeps" / "format_1"
PRIOR = {"family": "Bernoulli", "p": {"prior": "Beta", "a": 1, "b": 1}}


def made_up(final, arms, dims):
    """Two policies, with `final` over (variant, *dims, run)."""
    cells, sizes = ("variant", *dims), dict(zip(dims, final.shape[1:-1], strict=True))
    return xr.Dataset(
        {
            "final_regret": ((*cells, "run"), final),
            "done": ((*cells, "run"), np.ones(final.shape, bool)),
            "tile_width": (cells, np.ones(final.shape[:-1])),
            "arm_mean": ((*dims, "arm"), np.ones((*sizes.values(), 2))),
        },
        {"policy": ("variant", ["a", "b"])} | {dim: np.arange(n) for dim, n in sizes.items()},
        {"specification": json.dumps({"arms": arms})},
    )


@pytest.fixture(scope="module")
def results():
    return jb.load(STORED / "finished")


def test_with_no_average_it_is_each_cell(results):
    table = jb.summarize(results)
    assert list(table) == ["policy", "pulls_per_arm", "horizon", "instance", "regret", "stderr"]
    final = results["final_regret"].values.reshape(-1, 3).astype(float)
    np.testing.assert_allclose(table["regret"], final.mean(axis=1))
    np.testing.assert_allclose(table["stderr"], stats.sem(final, axis=1), atol=1e-12)


def test_fixed_instances_are_independent_and_horizons_share_their_rewards(results):
    table = jb.summarize(results, over=["horizon", "instance"], against="commit, pulls_per_arm=2")
    assert list(table)[2:] == ["regret", "stderr", "difference", "difference_stderr"]
    runs = results["final_regret"].values.astype(float).mean(axis=1)  # [variant, instance, run]
    for columns, values in [(slice(2, 4), runs), (slice(4, 6), runs - runs[2])]:
        stderr = np.hypot(*stats.sem(values, axis=-1).T) / 2
        expected = np.transpose([values.mean(axis=(1, 2)), stderr])
        np.testing.assert_allclose(table.iloc[:, columns], expected, atol=1e-12)


def test_each_row_meets_the_baseline_on_its_own_axes(results):
    table = jb.summarize(results.sel(instance=0), over="pulls_per_arm", against="RoundRobin")
    assert table[["policy", "horizon", "regret", "difference"]].values.tolist() == [
        ["RoundRobin", 6, 3, 0],
        ["RoundRobin", 12, 6, 0],
        ["commit", 6, 1.5, -1.5],
        ["commit", 12, 1.5, -4.5],
    ]
    one = results.sel(instance=0, horizon=12, policy="RoundRobin")
    assert jb.summarize(one, against="RoundRobin").values[0, -4:].tolist() == [6, 0, 0, 0]


@pytest.mark.parametrize("arms", [PRIOR, {"parts": [{"family": "Bernoulli"}, PRIOR]}])
@pytest.mark.parametrize("runs", [1, 3])
def test_errors_over_a_prior_cover_95_percent(arms, runs):
    """An instance's draw is the same at both numbers of arms, which must not count twice."""
    trials, rng = 4000, np.random.default_rng(0)
    draws = rng.normal(size=(2, trials, 1, 6, 1)) + rng.normal(size=(trials, 1, 6, 1))
    final = draws + np.reshape([10, 12], (2, 1, 1, 1, 1)) + rng.normal(size=(trials, 2, 6, runs))
    results = made_up(final, arms, ("trial", "n_arms", "instance"))
    table = jb.summarize(results, ["n_arms", "instance"], "a").query("policy == 'b'")
    for errors in (
        (table["regret"] - 12) / table["stderr"],
        (table["difference"] - 2) / table["difference_stderr"],
    ):
        covered = abs(errors) < stats.t.ppf(0.975, 5)
        assert_within_error(covered.mean(), 0.95, (0.95 * 0.05 / trials) ** 0.5)


def test_the_bayesian_regret_of_equal_shares():
    """Two uniform means are 1/3 apart on average, with a variance of 1/18."""
    arms = PRIOR | {"n_arms": 2, "instances": 2000}
    results = jb.sweep(arms=arms, policies=["RoundRobin"], horizon=12)
    [(_, regret, stderr)] = jb.summarize(results, over="instance").values
    assert_within_error(regret, 6 / 3, stderr)
    # The kurtosis is 2.4, so a sample's standard deviation has this relative error.
    assert_within_error(stderr / (6 * (1 / 18 / 2000) ** 0.5), 1, (1.4 / 4 / 2000) ** 0.5)


def test_a_difference_leaves_out_the_runs_that_either_lacks():
    final = np.array([[[1, 2, np.nan]], [[4, 7, 100]]])
    results = made_up(final, {}, ("instance",))
    results["done"] = results["final_regret"].notnull()
    table = jb.summarize(results, against="a")
    assert table["regret"].tolist() == [1.5, 37]
    assert table.iloc[1, -2:].tolist() == [4, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "gap"}, "no axis is named 'gap'; found policy, pulls_per_arm"),
        ({"against": "UCB"}, "'UCB' is no policy here; found 'RoundRobin', 'commit, pulls"),
        ({"against": "commit"}, "several variants; name one; found 'commit, pulls_per_arm=1'"),
        ({"over": "policy", "against": "commit"}, "policy cannot be averaged"),
    ],
)
def test_refusals(results, options, message):
    with pytest.raises(ValueError, match=message):
        jb.summarize(results, **options)
