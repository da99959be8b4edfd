"""The figures show the stored sweep's numbers. Its first instance pays 1 and 0 for certain."""

import io
from functools import partial

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits.files.output import figure_bytes
from tests.support import ROOT, assert_within_error

FORMAT_1 = ROOT / "tests" / "sweeps" / "format_1"
LABELS = ["RoundRobin", "commit, pulls_per_arm=1", "commit, pulls_per_arm=2"]


@pytest.fixture(scope="module")
def results():
    return jb.load(FORMAT_1 / "finished")


@pytest.fixture
def certain(results):
    return results.sel(instance=0, horizon=12)


def curves(ax):
    return {line.get_label(): line.get_ydata().tolist() for line in ax.lines}


def test_regret_over_time_draws_on_the_given_axes(certain):
    ax = Figure().subplots()
    assert jb.plots.regret_over_time(certain, ax) is ax
    assert curves(ax) == dict(zip(LABELS, [[2, 3, 6], [1, 1, 1], [2, 2, 2]], strict=True))


def test_an_average_and_its_band(results):
    chosen = results.sel(pulls_per_arm=1, horizon=12)
    ax = jb.plots.regret_over_time(chosen, average="instance")
    runs = chosen["regret"].values.mean(axis=0)
    np.testing.assert_allclose(curves(ax)["commit"], runs.mean(axis=0), rtol=1e-6)
    variances = chosen["regret"].values.var(axis=1, ddof=1)  # of 2 instances, from 3 runs each
    top = runs.mean(axis=0) + 2.776445 * np.sqrt(variances.sum(axis=0) / 3) / 2
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())


def band(ax):
    """Its ends at each round."""
    x, y = ax.collections[0].get_paths()[0].vertices.T
    return np.array([(y[x == t].min(), y[x == t].max()) for t in np.unique(x)]).T


@pytest.mark.parametrize(("instances", "runs"), [(1, 2), (1, 5), (3, 2), (100, 2)])
def test_bands_cover_95_percent(instances, runs):
    """Each round is a trial. Two policies meet the same rewards, which must not count twice."""
    trials, cells = 2000, ("variant", "instance")
    noise = np.random.default_rng(0).normal(size=(instances, runs, trials))
    means = np.arange(instances)
    results = xr.Dataset(
        {
            "regret": ((*cells, "run", "t"), [means[:, None, None] + noise] * 2),
            "done": ((*cells, "run"), np.ones((2, instances, runs), bool)),
            "tile_width": (cells, np.ones((2, instances))),
            "arm_mean": (("instance", "arm"), np.ones((instances, 2))),
        },
        {"policy": ("variant", ["a", "b"]), "instance": means, "t": np.arange(trials)},
    )
    low, high = band(jb.plots.regret_over_time(results, average=["instance", "policy"]))
    covered = (low < means.mean()) & (means.mean() < high)
    assert_within_error(covered.mean(), 0.95, np.sqrt(0.95 * 0.05 / trials))


@pytest.mark.slow
def test_a_band_over_100_instances_of_2_runs_covers_95_percent():
    """Uniform play loses 0.15 a round. Each pair of runs is a trial."""
    trials, arms = 200, jb.Bernoulli([[0.9, 0.6]] * 100)
    grid = {"policies": [jb.EpsilonGreedy(1.0)], "arms": arms, "horizon": 100, "save_at": [50]}
    results, ax = jb.sweep(grid, runs=2 * trials), Figure().subplots()
    covered = []
    for pair in np.arange(2 * trials).reshape(-1, 2):
        low, high = band(jb.plots.regret_over_time(results.isel(run=pair), ax, average="instance"))
        covered.append(low[-1] < 15 < high[-1])
        for artist in (*ax.collections, *ax.lines):
            artist.remove()
    assert_within_error(np.mean(covered), 0.95, np.sqrt(0.95 * 0.05 / trials))


def test_one_run_has_no_interval_and_says_so(results):
    one = results.sel(horizon=12).isel(run=[0])
    ax = jb.plots.regret_over_time(one, average="instance")
    assert not any(band.get_paths() for band in ax.collections)
    for drawn in (ax, jb.plots.pulls_by_arm(one), jb.plots.regret_against(one, "policy")):
        assert [text.get_text() for text in drawn.texts] == ["One run gives no interval"]


def test_regret_against(results, certain):
    assert curves(jb.plots.regret_against(certain, "pulls_per_arm")) == {"commit": [1, 2]}
    ax = jb.plots.regret_against(results.sel(instance=0), "horizon")
    assert curves(ax) == dict(zip(LABELS, [[3, 6], [1, 1], [2, 2]], strict=True))
    ax = jb.plots.regret_against(certain, "policy", average=["pulls_per_arm"])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["RoundRobin", "commit"]
    assert ax.lines[0].get_ydata().tolist() == [6, 1.5]


def test_heat_map(results):
    ax = jb.plots.heat_map(results.sel(policy="RoundRobin"), "horizon", "instance")
    np.testing.assert_allclose(ax.images[0].get_array(), [[3, 6], [0.9, 1.8]], rtol=1e-6)
    ax = jb.plots.heat_map(results.sel(instance=0), "pulls_per_arm", "horizon")
    assert ax.images[0].get_array().tolist() == [[1, 2], [1, 2]]
    with pytest.raises(ValueError, match="select or average instance"):
        jb.plots.heat_map(results, "pulls_per_arm", "horizon")
    with pytest.raises(ValueError, match="no axis is named 'alpha'; found policy"):
        jb.plots.heat_map(results, "alpha", "horizon")


def test_final_regret(certain):
    [line] = jb.plots.final_regret(certain, average=["policy", "pulls_per_arm"]).lines
    np.testing.assert_allclose(line.get_xydata(), [[1, 1], [2, 2 / 3], [6, 1 / 3]])


def test_pulls_by_arm(certain):
    ax = jb.plots.pulls_by_arm(certain)
    assert [bar.get_height() for bar in ax.patches] == [6, 6, 11, 1, 10, 2]


def test_labels_stay_text(certain):
    one = certain.isel(variant=0).assign_coords(policy=r"_$\nonsense$")
    ax = jb.plots.regret_over_time(one)
    assert figure_bytes(ax.figure).startswith(b"\x89PNG")
    assert "nonsense" in ax.get_legend().get_texts()[0].get_text()


def test_runs_that_are_not_done_are_left_out():
    with pytest.warns(UserWarning, match="unfinished"):
        begun = jb.load(FORMAT_1 / "unfinished").sel(instance=0, horizon=12)
    assert [bar.get_height() for bar in jb.plots.pulls_by_arm(begun).patches][:2] == [6, 6]


def test_a_policy_keeps_its_colour_in_selections_and_panels_share_a_legend(results, certain):
    figure, (left, right) = jb.plots.panels(2)
    jb.plots.regret_over_time(certain, left)
    jb.plots.regret_against(results.sel(instance=0, policy="commit"), "horizon", right)
    alone = jb.plots.final_regret(certain.sel(pulls_per_arm=2))
    first, *commits = (line.get_color() for ax in (left, right, alone) for line in ax.lines)
    assert len(commits) == 5 and len(set(commits)) == 1 and first not in commits
    assert len({str(line._unscaled_dash_pattern) for line in left.lines}) == 3
    assert [text.get_text() for text in jb.plots.share_legend(figure).texts] == LABELS
    assert left.get_legend() is right.get_legend() is None


def test_log_x_and_log_y_mean_the_same_everywhere(results):
    chosen = results.sel(instance=0)
    for draw in (
        jb.plots.regret_over_time,
        jb.plots.final_regret,
        partial(jb.plots.regret_against, axis="horizon"),
    ):
        for log_x, scales in ((True, ("log", "linear")), (False, ("linear", "log"))):
            ax = draw(chosen, log_x=log_x, log_y=not log_x)
            assert (ax.get_xscale(), ax.get_yscale()) == scales
    assert jb.plots.pulls_by_arm(chosen, log_y=False).get_yscale() == "linear"


def test_the_lower_bound_is_that_of_the_instances_drawn(results):
    constant = 0.3 / (0.4 * np.log(0.4 / 0.7) + 0.6 * np.log(0.6 / 0.3))  # and 0 for sure coins
    options = {"average": "instance", "lower_bound": jb.models.Bernoulli()}
    *curves, bound = jb.plots.regret_over_time(results.sel(horizon=12), **options).lines
    assert len(curves) == 3
    np.testing.assert_allclose(bound.get_xydata()[-1], [12, constant / 2 * np.log(12)], rtol=1e-5)
    bound = jb.plots.regret_against(results.sel(instance=1), "horizon", lower_bound=2).lines[-1]
    np.testing.assert_allclose(bound.get_ydata(), 2 * np.log([6, 12]))
    with pytest.raises(ValueError, match="only the arms' means"):
        jb.plots.regret_over_time(results, lower_bound=jb.models.Bounded())


@pytest.mark.parametrize(("settings", "heights"), [("{}", [9, 3]), ('{"minimize": true}', [3, 9])])
def test_pulls_by_rank(results, settings, heights):
    two = results.sel(policy="RoundRobin", horizon=12).copy(deep=True)
    two["arm_mean"][:] = [[0.9, 0.1], [0.2, 0.8]]
    two["pulls"][:] = [[[10, 2]], [[4, 8]]]
    two.attrs["specification"] = settings
    ax = jb.plots.pulls_by_arm(two, average="instance", ranked=True)
    assert [bar.get_height() for bar in ax.patches] == heights


def test_mathematics_on_request_in_a_column_with_no_type_3_font(certain):
    one = certain.isel(variant=0).assign_coords(policy=r"$\epsilon$-greedy")
    ax = jb.plots.regret_over_time(one, math=True)
    ax.set_title("Added later")
    ax.figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"Oblique" in file.getvalue() and b"/Type3" not in file.getvalue()
    assert (ax.figure.get_figwidth(), ax.title.get_fontsize()) == (3.3, 8)
    with pytest.raises(ValueError, match=r"mathematics in .*nonsense"):
        jb.plots.regret_over_time(one.assign_coords(policy=r"$\nonsense$"), math=True)


def looks(figure):
    lines = (line for ax in figure.axes for line in ax.lines)
    return {(x.get_label(), (x.get_color(), str(x._unscaled_dash_pattern))) for x in lines}


def test_a_label_and_a_look_go_together_whichever_sweeps_a_figure_shows(certain):
    def sweep(*policies):
        two = certain.isel(variant=[0, 1]).drop_vars(["policy", "pulls_per_arm"])
        named = two.assign_coords(policy=("variant", list(policies)))
        return named.assign_attrs(policies="\n".join(policies))

    figure, axes = jb.plots.panels(5)
    shown = [sweep("Greedy", "UCB"), sweep("UCB", "Greedy"), sweep("IMED", "commit"), certain]
    for ax, each in zip(axes, shown, strict=False):
        jb.plots.regret_over_time(each, ax)
    one = jb.Result(np.array([1, 10]), np.ones((2, 2)), np.ones((2, 2)), np.zeros(2), np.zeros(2))
    for constant in (1, 2):
        jb.plots.regret_curves({"MOSS": one, "UCB": one}, ax=axes[4], lower_bound=constant)
    labels, styles = zip(*looks(figure), strict=True)
    assert len(labels) == len(set(labels)) == len(set(styles)) == 4 + 3 + 1 + 2


@pytest.mark.parametrize(
    ("ends", "log_x"),
    [
        ((0.02, 0.4), True),
        ((0.31, 0.39), True),
        ((2e5, 9e5), True),
        ((2e-7, 8e-6), True),
        ((1e-4, 9e-4), False),
        ((1e5, 9e5), False),
    ],
)
def test_tick_labels_do_not_overprint(results, ends, log_x):
    gaps = results.sel(policy="RoundRobin", horizon=12).rename(instance="gap")
    figure, [ax] = jb.plots.panels(size=(2, 2))
    jb.plots.regret_against(gaps.assign_coords(gap=list(ends)), "gap", ax, log_x=log_x)
    figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [x for x in ax.get_xticklabels(which="both") if low <= x.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    assert len(boxes) > 1 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_close_values_get_different_ticks(results):
    close = results.sel(policy="RoundRobin").assign_coords(instance=[0.1001, 0.1002])
    ax = jb.plots.heat_map(close, "instance", "horizon")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.1001", "0.1002"]
