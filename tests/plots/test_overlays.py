import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.simulation.recording import Recording


def test_a_bound_is_drawn_over_the_curves_already_there():
    ax = Figure().subplots()
    ax.plot([1, 4, 9], [0, 1, 2])
    ax.axhline(1)
    plots.overlay_bound(ax, np.sqrt, label=r"$\oops$", c="red", ls=":")
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[1, 1], [4, 2], [9, 3]])
    assert (ax.lines[-1].get_color(), ax.lines[-1].get_linestyle()) == ("red", ":")
    ax.figure.savefig(io.BytesIO())  # as mathtext, the label would raise


def test_a_bound_needs_points_and_one_value_for_each():
    ax = Figure().subplots()
    with pytest.raises(ValueError, match="no curve yet"):
        plots.overlay_bound(ax, np.sqrt)
    with pytest.raises(ValueError, match=r"each of the 2 points, not shape \(2, 2\)"):
        plots.overlay_bound(ax, np.diag, at=[1, 2])


def test_indices_end_at_a_cross_when_an_arm_is_eliminated():
    t = np.arange(4)
    mean = np.array([[np.nan, np.nan], [1, np.nan], [1, 0], [1, 0]])
    pulls = np.array([[0, 0], [1, 0], [1, 1], [2, 1]])
    active = np.array([[True, True]] * 3 + [[True, False]])
    seen = Recording(t, t % 2, t % 2, pulls, mean, mean + 0.25, mean - 0.25, mean + 0.25, active)
    ax = plots.indices(seen, arm_names=["_first", r"$\oops$"])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [np.nan, 1.25, 1.25, 1.25])
    np.testing.assert_array_equal(ax.lines[2].get_ydata(), [np.nan, np.nan, 0.25, np.nan])
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[2, 0.25]])
    assert len(ax.get_legend().get_texts()) == len(ax.collections) == 2
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="name the 2 arms"):
        plots.indices(seen, arm_names=["one"])
