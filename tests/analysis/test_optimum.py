"""The optimum beside a sweep over a prior."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli import main
from tests.support import assert_within_error

pytestmark = pytest.mark.slow
# Two axes of one name move together: the priors are (1, 1) and (2, 8).
PRIOR = {"prior": "Beta", "a": {"values": [1, 2]}, "b": {"axis": "a", "values": [1, 8]}}
ARMS = {"family": "Bernoulli", "n_arms": 2, "instances": 4_000, "p": PRIOR}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("optimum")
    policies = [{"name": "BayesOptimal", "prior": [[1, 1], [2, 8]]}]
    jb.sweep(arms=ARMS, policies=policies, horizon=12, runs=1, out=out)
    return out


def described(results, **changes):
    """The same numbers, as if another sweep had given them."""
    settings = json.loads(results.attrs["specification"]) | changes
    return results.assign_attrs(specification=json.dumps(settings))


def test_each_row_has_its_priors_optimum_which_the_right_policy_attains(folder):
    results, optima = jb.load(folder), [jb.optimal_regret(12, 2, x) for x in ((1, 1), (2, 8))]
    table = jb.summarize(results, "instance", optimum=True)
    assert table["optimum"].tolist() == optima * 2
    assert_within_error(table["regret"][[0, 3]], optima, table["stderr"][[0, 3]])

    def optimum(results, *over):
        return jb.summarize(results, ["instance", *over], optimum=True)["optimum"][0]

    assert optimum(results, "a") == pytest.approx(np.mean(optima))
    assert optimum(results.sel(a=2)) == optima[1]
    assert optimum(described(results, minimize=True).sel(a=2)) == jb.optimal_regret(12, 2, (8, 2))
    uniform = ARMS | {"p": {"prior": "Uniform", "low": 0, "high": 1}}
    assert optimum(described(results, arms=uniform)) == optima[0]
    longer = results.assign_coords(horizon=("variant", [12, 5_000]))
    found = jb.summarize(longer, "instance", optimum=True)["optimum"]
    np.testing.assert_array_equal(found, [*optima, np.nan, np.nan])


def test_figures_and_commands(folder):
    results = jb.load(folder)
    line = jb.plots.regret_over_time(results.sel(a=1), average=["instance"], optimum=True).lines[-1]
    assert line.get_label() == "Optimum" and line.get_xdata()[[0, -1]].tolist() == [1, 12]
    np.testing.assert_allclose(line.get_ydata(), jb.optimal_regret(line.get_xdata()))
    line = jb.plots.regret_against(results, "a", average=["instance"], optimum=True).lines[-1]
    assert line.get_ydata()[1] == jb.optimal_regret(12, 2, (2, 8))
    for more in ([], ["--columns", "policy"]):
        arguments = ["table", str(folder), "--average", "instance", "--optimum", *more]
        assert f"{jb.optimal_regret(12):.7g}" in CliRunner().invoke(main, arguments).output


def test_refusals(folder):
    results = jb.load(folder)
    others = [
        {"prior": "Uniform", "low": 0, "high": 0.5},
        {"prior": "Beta", "a": [1, 2], "b": 1},
        [0.3, 0.5],
    ]
    for given, over, message in [
        (results, [], "average over instance"),
        (results.assign_coords(horizon=5_000), ["instance"], "reaches horizon 1,170"),
        *((described(results, arms=ARMS | {"p": p}), ["instance"], "one Beta") for p in others),
    ]:
        with pytest.raises(ValueError, match=message):
            jb.summarize(given, over, optimum=True)
    with pytest.raises(ValueError, match="may stop"):
        jb.plots.regret_over_time(results.assign_attrs(stops=1), average=["instance"], optimum=True)
