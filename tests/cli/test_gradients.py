import csv

import jax
import pytest
from click.testing import CliRunner

import jaxbandits as jb
from jaxbandits.arms.negation import minimized
from jaxbandits.cli import main
from jaxbandits.cli.bandits import arm_labels, numbered
from tests.support import assert_within_error, reference

SOFTELIM = next(row for row in reference("exact") if row["policy"] == "SoftElim")


def invoke(out, *arguments):
    result = CliRunner().invoke(main, [*arguments, "--out", str(out)])
    assert result.exit_code == 0, result.output
    assert f"Device: {jax.devices()[0].device_kind}." in result.output
    with (out / "summary.csv").open(encoding="utf-8") as file:
        return result.output, list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:1 of 2 instances have a single arm")
def test_sensitivity_names_each_arm_and_averages_over_instances(tmp_path):
    """The second test has one arm, so no regret, and it halves every figure of the first."""
    data = tmp_path / "tests.csv"
    data.write_text("test,arm,won,shown\nx,$a$,6,10\nx,b,4,10\ny,c,5,10\n")
    columns = ["--instance", "test", "--arm", "arm", "--successes", "won", "--trials", "shown"]
    options = ["--data", str(data), *columns, "--policy", "SoftElim(0.6)", "--horizon", "40"]
    output, rows = invoke(tmp_path / "out", "sensitivity", *options, "--runs", "1e5")
    expected = {"theta": SOFTELIM["d_argument"], "mean of c in y": 0}
    expected |= dict(zip(["mean of $a$ in x", "mean of b in x"], SOFTELIM["d_p"], strict=True))
    assert {row["parameter"] for row in rows} == set(expected)
    for row in rows:
        assert row["parameter"] in output
        slope = expected[row["parameter"]] / 2
        assert_within_error(float(row["gradient"]), slope, float(row["stderr"]))
    assert (tmp_path / "out" / "sensitivity.png").stat().st_size > 0


@pytest.mark.slow
def test_sensitivity_to_a_harm_is_by_the_harms_own_rate(tmp_path):
    options = ["--means", "0.4,0.6", "--minimize", "--policy", "SoftElim(0.6)", "--horizon", "40"]
    _, (_, *rows) = invoke(tmp_path, "sensitivity", *options, "--runs", "1e5")
    assert [float(row["value"]) for row in rows] == [0.4, 0.6]
    for row, slope in zip(rows, SOFTELIM["d_p"], strict=True):
        assert_within_error(float(row["gradient"]), -slope, float(row["stderr"]))


def test_labels_for_any_family():
    parts = [jb.Gaussian([[1, 0], [2, 0]], 3), jb.Discrete([0, 1], [[0.5, 0.5]])]
    labels = arm_labels(numbered(*minimized([jb.concatenate(parts)])))
    assert labels["arms.parts[0].arms.mean[1, 0]"] == ("mean of 0 in 1", 1)
    assert labels["arms.parts[0].arms.std"] == ("std of 0 to 1", 2)
    assert labels["arms.parts[1].arms.probs[0, 1]"] == ("probs[1] of 2", 2)


@pytest.mark.slow
def test_tune(tmp_path):
    options = ["--means", "0.6,0.4", "--policy", "SoftElim(1)", "--horizon", "200", "--steps", "15"]
    output, (row,) = invoke(tmp_path, "tune", *options)
    assert row["policy"] == "SoftElim(1)" and row["tuned"] in output
    assert_within_error(float(row["initial_regret"]), 7.19, float(row["initial_stderr"]), 0.03)
    assert float(row["regret"]) < 5.52
    assert (tmp_path / "tuning.png").stat().st_size > 0


def test_a_policy_with_nothing_to_tune_is_one_line_of_error(tmp_path):
    options = ["--means", "0.6,0.4", "--policy", "UCB", "--policy", "Greedy"]
    result = CliRunner().invoke(main, ["tune", *options, "--out", str(tmp_path / "out")])
    assert result.exit_code == 1 and result.output.count("\n") == 1
    assert "nothing to tune" in result.output and not (tmp_path / "out").exists()
