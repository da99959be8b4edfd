import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.simulation.result import Result

ARMS, NAN = jb.Bernoulli([0.5, 0.25]), np.nan
OBSERVED = {  # three runs, two saved rounds and two arms
    "pulls": [[[1, 1], [8, 2]], [[2, 0], [6, 4]], [[0, 2], [7, 3]]],
    "mean": [[[1, 0], [0.5, 0]], [[0.5, NAN], [0.5, 0.25]], [[NAN, 0], [0.2, 0.2]]],
    "weighted_mean": [[[1, 0], [0.5, 0]], [[0.5, 0], [0.5, NAN]], [[0, 0], [0.8, 0.2]]],
}


def result(*names, batch=()):
    zeros = np.zeros((*batch, 3, 2))
    observed = {name: np.array(OBSERVED[name]) for name in names}
    return Result(np.array([2, 10]), zeros, zeros, zeros, zeros[..., 0], None, observed)


def assert_curves(ax, expected):
    drawn = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    assert list(drawn) == list(expected)
    for label, values in expected.items():
        np.testing.assert_allclose(drawn[label].get_ydata(), values, atol=1e-12)


def test_traffic():
    ax = jb.plots.traffic(result("pulls"), names=["old", "$new$"])
    assert_curves(ax, {"old": [0.5, 0.7], r"\$new\$": [0.5, 0.3]})
    t, edge = ax.collections[0].get_paths()[0].vertices.T
    interval = stats.t.interval(0.95, 2, 0.7, 0.1 / 3**0.5)
    np.testing.assert_allclose([edge[t == 10].min(), edge[t == 10].max()], interval)


def test_traffic_counts_only_the_rounds_that_a_stopped_run_played():
    stopped = result("pulls")
    stopped.observed["pulls"][0, 1] = [4, 1]
    assert_curves(jb.plots.traffic(stopped), {"Arm 0": [0.5, 0.7], "Arm 1": [0.5, 0.3]})


def test_bias_leaves_out_unpulled_arms_and_blind_weights():
    expected = {
        "Arm 0, sample mean": [0.25, -0.1],
        "Arm 0, weighted": [0, 0.1],
        "Arm 1, sample mean": [-0.25, -0.1],
        "Arm 1, weighted": [-0.25, NAN],
    }
    assert_curves(jb.plots.estimate_bias(result("mean", "weighted_mean"), ARMS), expected)
    alone = {label: values for label, values in expected.items() if "sample" in label}
    assert_curves(jb.plots.estimate_bias(result("mean"), ARMS), alone)


@pytest.mark.parametrize(
    "draw, message",
    [
        (lambda: jb.plots.traffic(result("mean")), r'observe=\["pulls"\]'),
        (lambda: jb.plots.estimate_bias(result("pulls"), ARMS), r'observe=\["mean"\]'),
        (lambda: jb.plots.traffic(result("pulls", batch=(4,))), "not a grid of"),
        (lambda: jb.plots.traffic(result("pulls"), names=["one"]), "one for each arm"),
        (lambda: jb.plots.estimate_bias(result("mean"), jb.Bernoulli([1])), "that were played"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
