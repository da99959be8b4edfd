import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxbandits as jb


def result(regret):
    regret = np.array(regret, float)
    return jb.Result(np.array([1, 10]), regret, regret, np.zeros(2), np.zeros(2))


def test_curves_bands_and_bound_lie_where_the_numbers_say():
    mine = Figure().subplots()
    ax = jb.plots.regret_curves({"a": result([[1, 4], [1, 8]])}, ax=mine, lower_bound=2)
    curve, bound = ax.lines
    assert ax is mine
    assert curve.get_xydata().tolist() == [[1, 1], [10, 6]]
    np.testing.assert_allclose(bound.get_xydata()[-1], [10, 2 * np.log(10)])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    half = 2 * np.tan(0.475 * np.pi)  # with one degree of freedom, Student's law is Cauchy's
    np.testing.assert_allclose([y[x == 10].min(), y[x == 10].max()], [6 - half, 6 + half])


def test_one_run_has_no_band_and_says_so():
    ax = jb.plots.regret_curves({"a": result([[1, 4]]), "b": result([[1, 5]])})
    assert not any(band.get_paths() for band in ax.collections)
    assert [text.get_text() for text in ax.texts] == ["One run gives no interval"]


def test_a_batch_gives_a_curve_for_each_cell():
    ax = jb.plots.regret_curves({"UCB": result([[[1, 2]], [[1, 3]]])}, log=True)
    assert [line.get_ydata()[-1] for line in ax.lines] == [2, 3]
    assert [text.get_text() for text in ax.get_legend().texts] == ["UCB [0]", "UCB [1]"]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_labels_stay_text_and_settings_stay_untouched():
    before = dict(dict.items(mpl.rcParams))
    labels = [r"$\nonsense$", "_hidden"]
    ax = jb.plots.regret_curves(dict.fromkeys(labels, result([[0, 0]])), log=True)
    assert dict(dict.items(mpl.rcParams)) == before
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image := io.StringIO(), format="svg")
    assert all(f"{label}</text>" in image.getvalue() for label in labels)


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ([1, 2], {}, "result of simulate"),
        ({}, {}, "empty"),
        (result(np.ones((101, 1, 2))), {}, "101 curves"),
        (result([[1, 2]]), {"lower_bound": [1, 2]}, "one number"),
    ],
)
def test_bad_arguments_are_named(results, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.plots.regret_curves(results, **options)


def test_a_label_keeps_its_colour_across_panels_and_by_order():
    one, (_, (left, right)) = result([[1, 2]]), jb.plots.panels(2)
    a, b = jb.plots.regret_curves({"a": one, "b": one}, ax=left).lines
    [beside] = jb.plots.regret_curves({"b": one}, ax=right, log_y=True).lines
    [apart] = jb.plots.regret_curves({"b": one}, order=["a", "b"]).lines
    assert a.get_color() != b.get_color() == beside.get_color() == apart.get_color()
    assert (right.get_xscale(), right.get_yscale()) == ("linear", "log")
