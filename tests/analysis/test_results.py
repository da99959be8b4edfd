"""Results of `simulate` get the tables and figures of the sweep that plays the same runs."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbandits as jb

ARMS = jb.Bernoulli([[0.9, 0.6, 0.5], [0.2, 0.5, 0.4]])
POLICIES = {"often": jb.EpsilonGreedy(0.5), "seldom": jb.EpsilonGreedy(0.1)}
SIZE = {"horizon": 60, "runs": 16}
RULE = jb.stopping.ZTest(z=1.5)


def both(**options):
    played = {x: jb.simulate(y, ARMS, **SIZE, **options) for x, y in POLICIES.items()}
    return played, jb.sweep(arms=ARMS, policies=POLICIES, **SIZE, **options)


@pytest.fixture(scope="module")
def plain():
    return both()


@pytest.fixture(scope="module")
def stopping():
    return both(stop=RULE)


def made_up(final, horizon=10, arms=2):
    """`final` is [*batch, runs], and the batch is a policy's."""
    regret = np.asarray(final, float)[..., None]
    pulls = np.ones((*regret.shape[:-1], arms), int)
    return jb.Result(np.array([horizon]), regret, regret, pulls, 0 * pulls[..., 0])


@pytest.mark.parametrize("kind", ["plain", "stopping"])
@pytest.mark.parametrize(
    "options",
    [{}, {"against": "often"}, {"over": "instance", "against": "seldom"}, {"over": "policy"}],
)
def test_the_table_is_the_sweeps(kind, options, request):
    played, swept = request.getfixturevalue(kind)
    pd.testing.assert_frame_equal(jb.summarize(played, **options), jb.summarize(swept, **options))


def test_a_rule_adds_its_figures(stopping):
    result = stopping[0]["often"]
    [row] = jb.summarize(result, over="instance").to_dict("records")
    for name, values in [("stopped", result.stopped), ("rounds_mean", result.stopped_at)]:
        assert row[name] == pytest.approx(values.mean())
        assert row[f"{name}_stderr"] == pytest.approx(np.hypot(*stats.sem(1.0 * values, 1)) / 2)
    assert row["correct"] == result.correct.mean()
    assert row["rounds_p90"] == np.quantile(result.stopped_at, 0.9, method="inverted_cdf")
    assert jb.summarize(stopping[0], over="policy")["stopped_stderr"].isna().all()


def drawn(ax):
    shapes = [line.get_xydata() for line in ax.lines] + [x.get_bbox() for x in ax.patches]
    shapes += [path.vertices for each in ax.collections for path in each.get_paths()]
    shapes += [image.get_array() for image in ax.images]
    return np.concatenate([np.ravel(shape) for shape in shapes])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("final_regret", {"average": "instance"}),
        ("pulls_by_arm", {}),
        ("pulls_by_arm", {"average": "instance", "ranked": True}),
        ("regret_over_time", {"average": "instance", "lower_bound": jb.models.Bernoulli()}),
        ("regret_against", {"axis": "instance"}),
        ("heat_map", {"x": "instance", "y": "policy"}),
    ],
)
def test_the_figure_is_the_sweeps(plain, name, options):
    played, swept = (getattr(jb.plots, name)(results, **options) for results in plain)
    np.testing.assert_allclose(drawn(played), drawn(swept), 1e-6)
    assert played.get_legend_handles_labels()[1] == swept.get_legend_handles_labels()[1]


def test_settings_are_added_run_by_run_and_instances_are_independent():
    grid = jb.simulate(jb.EpsilonGreedy([[0.1], [0.5], [0.9]]), ARMS, **SIZE)
    final = np.asarray(grid.regret, float)[..., -1]
    table = jb.summarize({"grid": grid}, against="grid, setting=1")
    assert table[["setting", "instance"]].values.tolist() == list(map(list, np.ndindex(3, 2)))
    np.testing.assert_allclose(table["difference"], (final - final[1]).mean(-1).ravel(), atol=1e-12)
    [(_, regret, stderr)] = jb.summarize(grid, over=["setting", "instance"]).values
    expected = final.mean(), np.hypot(*stats.sem(final.mean(0), 1)) / 2
    np.testing.assert_allclose((regret, stderr), expected)


def test_the_arms_may_vary_along_the_first_axis():
    arms = jb.Bernoulli([[[1, 0]], [[1, 0.5]]])
    result = jb.simulate(jb.ExploreThenCommit([10, 20, 30]), arms, horizon=20, runs=2)
    assert jb.summarize(result)["regret"].tolist() == [10, 5] * 3


def test_the_axis_of_a_vmap_is_no_instance():
    """Every call has one key, so its cells are not independent."""
    play = jax.vmap(lambda p: jb.simulate(jb.RoundRobin(), jb.Bernoulli(p), horizon=10, runs=2))
    result = play(np.array([[1, 0], [1, 0.5]]))
    assert jb.summarize(result)[["setting", "regret"]].values.tolist() == [[0, 5], [1, 2.5]]
    assert len(jb.plots.pulls_by_arm(result, ranked=True).patches) == 4
    with pytest.raises(TypeError, match="inside jit"):
        jax.jit(jb.summarize)(result)


def test_results_of_other_sizes_stand_side_by_side():
    results = {"a": made_up([1, 3]), "b": made_up([[1, 2, 6], [0, 0, 0]], horizon=20, arms=3)}
    table = jb.summarize(results)
    assert list(table) == ["policy", "setting", "horizon", "regret", "stderr"]
    expected = [[np.nan, 10, 2, 1], [0, 20, 3, stats.sem([1, 2, 6])], [1, 20, 0, 0]]
    np.testing.assert_allclose(table.iloc[:, 1:], expected)
    assert jb.plots.final_regret(results).lines[0].get_xydata().tolist() == [[1, 1], [3, 0.5]]
    with pytest.raises(ValueError, match="draw them with regret_curves"):
        jb.plots.regret_over_time(results)


@pytest.mark.parametrize("options", [{"against": "a"}, {"over": "policy"}])
@pytest.mark.parametrize("other", [made_up([1, 2, 3]), made_up([1, 2], horizon=20)])
def test_pairing_needs_the_same_runs_and_horizon(other, options):
    with pytest.raises(ValueError, match="'a' has 2 runs to horizon 10 and 'b' has"):
        jb.summarize({"a": made_up([1, 3]), "b": other}, **options)


def test_refusals(plain):
    with pytest.raises(ValueError, match="as many instances, but 'often' has 2"):
        jb.summarize(plain[0] | {"one": made_up([1, 2])})
    with pytest.raises(ValueError, match="results is empty"):
        jb.summarize({})
    with pytest.raises(TypeError, match="not a dict with Dataset"):
        jb.summarize({"sweep": plain[1]})
    with pytest.raises(TypeError, match="not list"):
        jb.plots.final_regret(list(plain[0].values()))
