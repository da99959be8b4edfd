"""`characteristics`, `jaxbandits design`, and trials in sweep files."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.designs.file import read_design
from jaxbandits.files.names import Names
from tests.support import ROOT, assert_within_error

NAME = "=<script>$x_{</script> & co"
FILE = f"""
title = "{NAME}"
arms = ["Drug", "{NAME}"]
horizon = 250
runs = 2000
[feedback]
every = 100
[trial]
control = "{NAME}"
superiority = {{ by_look = [1, 0.999, 0.99] }}
prior = [2, 6]
[scenarios]
"{NAME}" = [0.1, 0.3]
equal = [0.3, 0.3]
"""


def design(folder, text, *options):
    (folder / "trial.toml").write_text(text)
    arguments = ["design", str(folder / "trial.toml"), "--out", str(folder / "out"), *options]
    return CliRunner().invoke(main, arguments)


@pytest.mark.slow
def test_the_characteristics_of_one_z_test_are_the_textbooks():
    scenarios = {"null": jb.Gaussian([5, 5]), "effect": jb.Gaussian([5, 5.2])}
    rule, feedback = jb.stopping.ZTest(1.96), jb.Feedback(800)
    table = jb.characteristics(jb.RoundRobin(), scenarios, rule, horizon=800, feedback=feedback)
    error = (2 / 400) ** 0.5
    for scenario, name, expected in [
        ("null", "type_1_error", 0.05),
        ("null", "bias", error * (2 / np.pi) ** 0.5),  # of a difference that is above 0
        ("null", "rmse", error),
        ("effect", "power", stats.norm.cdf(0.2 / error - 1.96)),
        ("effect", "horizon", stats.norm.sf(0.2 / error - 1.96)),
        ("effect", "recommended[1]", stats.norm.cdf(0.2 / error)),
        ("effect", "regret", 80),
        ("effect", "patients[0]", 400),
        ("effect", "size_p25", 800),
    ]:
        row = table.loc[scenario]
        assert_within_error(row[name], expected, row[f"{name}_stderr"])
    assert np.isnan([table["power"]["null"], table["type_1_error"]["effect"]]).all()


@pytest.mark.slow
def test_a_file_becomes_a_calibrated_design_in_which_names_stay_text(tmp_path):
    done = design(tmp_path, FILE, "--minimize")
    assert done.exit_code == 0, done.output
    assert "in the scenario equal" in done.output
    works, equal = pd.read_csv(tmp_path / "out" / "characteristics.csv").to_dict("records")
    assert works["scenario"] == f"'{NAME}"
    assert_within_error(equal["type_1_error"], 0.05, 2**0.5 * equal["type_1_error_stderr"])
    assert works["power"] > 0.8 > works[f"recommended[{NAME}]"]
    assert equal["bias"] < 0  # the drug is recommended where its outcomes look smaller
    page = (tmp_path / "out" / "design.html").read_text("utf-8")
    assert "<script" not in page and f"<h1>{html.escape(NAME)}</h1>" in page
    assert re.findall(r'(?:src|href)="(.{11})', page) == ["data:image/"] * 3
    assert read_design(tmp_path / "trial.toml", Names(), minimize=True).played.prior == (6, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'control = "{NAME}"', 'control = "drug"', "unknown arm 'drug' (did you mean Drug?)"),
        ("{ by_look = [1, 0.999, 0.99] }", "[1, 0.999, 0.99]", "write { by_look = [...] }"),
        ("[1, 0.999, 0.99]", "[1, 0.99]", "2 values, but there are 3 looks"),
        ("prior = [2, 6]", "futility = [0.05, 0.9]", "trial.futility: expected a table such as"),
        ("equal = [0.3, 0.3]", "", "calibration needs one in which any winner is false"),
        ("equal = [0.3, 0.3]", "equal = [30, 30]", "scenarios.equal: a list holds rates"),
        ("equal = [0.3, 0.3]", "equal = [0.3]", "scenarios.equal: expected 2 arms, not 1"),
        ("[trial]", "[calibrate]\nrate = 5\n[trial]", "calibrate.rate: expected less than 1"),
        ("[trial]", "[trail]", "did you mean trial?"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, old, new, message):
    done = design(tmp_path, FILE.replace(old, new).replace("[0.1, 0.3]", "[0.5, 0.3]"))
    assert done.exit_code == 1 and message in done.output, done.output
    assert not (tmp_path / "out").exists()


def test_the_example_is_a_valid_design():
    found = read_design(ROOT / "experiments" / "trial.toml", Names())
    assert (found.trial.control, found.null) == (0, "No effect")


@pytest.mark.slow
def test_a_sweep_plays_trials_beside_other_policies_as_simulate_does(tmp_path):
    looks, arms = [1, 0.999, 0.9], jb.Bernoulli([0.3, 0.4])
    trial = {
        "name": "Trial",
        "control": 0,
        "control_share": "sqrt",
        "superiority": {"by_look": looks},
    }
    trial["futility"] = {"margin": [0.02, 0.2], "probability": 0.9}
    size = {"horizon": 250, "runs": 40, "feedback": jb.Feedback(100)}
    with pytest.raises(ValueError, match="whether a Trial is among the policies"):
        for policies in ["RoundRobin"], ["RoundRobin", trial]:
            jb.sweep(None, tmp_path / "grown", arms=arms, policies=policies, **size)
    for runs in 30, 40:
        jb.sweep(None, tmp_path / "new", arms=arms, policies=policies, **size | {"runs": runs})
    stored = jb.load(tmp_path / "new")
    own = jb.Trial(0, "sqrt", jb.ByLook(looks), futility=([0.02, 0.2], 0.9))
    expected = jb.simulate(own, arms, **size)
    for name in "outcome", "active", "control_beaten", "stopped_at", "recommended":
        found = stored[name].sel(policy="Trial", futility_margin=0.2).values
        np.testing.assert_array_equal(found, getattr(expected, name)[1])
    assert (stored["outcome"].sel(policy="RoundRobin") == "horizon").all()


def test_text_spells_a_trial():
    text = "trial(0, sqrt, futility=(1, ByLook([.9, .8])), model=Gaussian(std=unknown))"
    model = jb.models.Gaussian(std=None)
    expected = jb.Trial(0, "sqrt", futility=(1, jb.ByLook([0.9, 0.8])), model=model)
    for each in text, repr(expected):
        assert repr(Names().parse(each, jb.Policy)) == repr(expected)
