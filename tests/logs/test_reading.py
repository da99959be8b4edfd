"""Logs as people keep them, and the command."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.cli import main
from jaxbandits.files import columns
from jaxbandits.files.logs import read_log
from tests.logs.made_up import COUNTS, analyzed, as_log, table


def batches(labels, arms="A"):
    log = pd.DataFrame({"day": labels, "arm": np.resize(list(arms), len(labels)), "won": 1})
    return read_log(log, None, arm="arm", reward="won", batch="day").batches


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 2, 10],
        ["2", "10", "10.5"],
        ["1700000000000000001", "1700000000000000002"],
        ["E2", "E10"],
        ["week 2", "Week 9", "week 10"],
        ["2023-12-31", "2024-01-01 09:30", "2024-1-2"],
        ["2024-03-01T01:00+02:00", "2024-02-29T23:30Z"],
        ["2023-12", "2024-01"],
        ["30/01/2024", "01/02/2024"],
        ["1/30/24", "2/1/24", "10/1/24"],
        ["01/02/2024", "02/02/2024"],
        ["02.01.2024", "01.02.2024"],
        ["Dec 9, 2023", "Dec 10, 2023", "Apr 1, 2024"],
        ["31-Jan-24", "1-Feb-24"],
        ["December 2023", "April 2024"],
    ],
    ids=str,
)
def test_numbers_and_dates_set_the_order(labels):
    assert batches(labels[::-1]) == batches(labels) == labels


def test_other_labels_keep_the_files_order():
    assert batches(["pilot", "main", "late", "pilot", "main", "late"], "AAABBB") == [
        "pilot",
        "main",
        "late",
    ]
    assert batches(pd.to_datetime(["2024-02-01", "2024-01-02"])) == ["2024-01-02", "2024-02-01"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["01/02/2024", "02/01/2024"], "line 2.*whether the day or the month is first"),
        (["1", "2", "all"], "line 4.*'1' is a number and 'all' is not"),
        (["2024-01-01", "2024-13-01"], "line 3.*is a date and '2024-13-01' is not"),
        (["1.1", "1.10"], "line 3.*the same number"),
        (["Mon", "Tue", "Mon"], "line 4.*'Mon' comes both before and after 'Tue'"),
        (["1", ""], "line 3.*the cell is empty"),
        (["1", "2", "Total"], "line 4.*look like totals"),
    ],
)
def test_an_unclear_order_is_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        batches(labels)


@pytest.mark.parametrize(
    ("rewards", "options", "message"),
    [
        ([0, 1, 7], {}, "line 4.*not 0 or 1.*Bounded.*MomentBound"),
        ([0, 9, 7], {"model": models.Bounded(0, 8)}, "line 3: the outcome 9 is outside what model"),
        ([0, 9, 7], {"model": models.Poisson(), "minimize": True}, "line 3.*reward is -9"),
        ([0, 1, 7], {"model": models.Poisson(), "policy": jb.Thompson()}, "line 4.*what policy"),
        ([0, 90, 700], {"model": models.Gaussian()}, "assumes a std of 1"),
        ([0, 1, 7], {"model": models.Gaussian(None)}, "model: .* no interval that holds"),
        ([0, 1, 1], {"control": "a"}, "control: there is no arm 'a'; the arms are 'A'"),
        ([0, 1, 1], {"arms": ["B"]}, "line 2.*'A' is not among --arms"),
        ([0, 1, 1], {"delta": 5}, "delta must be"),
        ([0, 1, 1], {"policy": jb.UCB([1, 2])}, "policy has a list"),
    ],
)
def test_bad_input_is_named(rewards, options, message):
    with pytest.raises(ValueError, match=message):
        jb.analyze(pd.DataFrame({"arm": "A", "x": rewards}), arm="arm", reward="x", **options)


def test_successes_above_trials():
    with pytest.raises(ValueError, match="line 3, column 'wins': expected at most the 10 trials"):
        analyzed([5, 11], 10)


def test_totals_add_up_in_each_batch():
    with pytest.raises(ValueError, match=r"line 4, line 7 \('C'\): these rows look like totals"):
        analyzed([[1, 2, 3], [4, 1, 5]], [[10, 20, 30], [15, 5, 20]])
    assert as_log([[1, 2, 5], [4, 1, 3]], [[10, 20, 25], [15, 5, 25]]).size == 100


def test_every_layout_gives_one_report(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "_ROWS_AT_ONCE", 5)
    counts = table([[1, 3], [0, 2]], 3)
    kept, expected = counts.copy(), jb.analyze(counts, **COUNTS)
    pd.testing.assert_frame_equal(counts, kept)
    wide = pd.DataFrame({"day": [1, 1, 1, 2, 2, 2], "A": [1, 0, 0, 0, 0, 0], "B": [1] * 5 + [0]})
    wide.melt("day", var_name="arm").iloc[::-1].to_csv(path := tmp_path / "log.csv", index=False)
    for report in (
        jb.analyze(wide, wide=True, batch="day"),
        jb.analyze(counts.set_index(["day", "arm"]), **COUNTS),
        jb.analyze(path, arm="arm", reward="value", batch="day", arms=["A", "B"]),
    ):
        pd.testing.assert_frame_equal(report.arms, expected.arms)
        np.testing.assert_array_equal(report.history.low, expected.history.low)


def test_shared_conversions_count_as_they_are():
    report = analyzed([[4.5, 0.25], [1, 2]], 10)
    np.testing.assert_allclose(report.arms["mean"], [5.5 / 20, 2.25 / 20])
    np.testing.assert_allclose(report.state.memory.total.value, [5.5, 2.25])


@pytest.mark.slow
def test_the_command(tmp_path):
    counts = table([[10, 30], [12, 33]], 100).replace({"A": "=1+1", "B": "$b$_"})
    counts.to_csv(data := tmp_path / "history.csv", index=False)
    before, options = data.read_bytes(), [x for pair in COUNTS.items() for x in pair]
    options[::2] = [f"--{name}" for name in options[::2]]

    def run(out):
        given = "analyze", "--data", data, *options, "--stop", "ZTest(2)", "--out", out
        return CliRunner().invoke(main, list(map(str, given)))

    assert "is an input of this command" in run(tmp_path).output
    done = run(out := tmp_path / "today")
    assert done.exit_code == 0 and "'$b$_' is the winner" in done.output
    assert done.output.startswith((out / "verdict.txt").read_text()) and data.read_bytes() == before
    arms = pd.read_csv(out / "arms.csv", index_col="arm")
    assert arms.index.tolist() == ["'=1+1", "$b$_"]
    np.testing.assert_allclose(arms, jb.analyze(counts, **COUNTS).arms)
    assert (out / "history.png").read_bytes().startswith(b"\x89PNG")
