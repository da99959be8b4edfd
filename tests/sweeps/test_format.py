"""Folders stored in format 1 must open in every release. Never write these fixtures again."""

import json
import shutil
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.sweeps import provenance, runner
from tests.sweeps.format_1 import own, own_draws
from tests.sweeps.format_1.second_release import SIZE, SWEEPS
from tests.sweeps.shared import contents

STORED = Path(__file__).parent / "format_1"
CELLS = ("variant", "horizon", "instance")
DIMENSIONS = {
    "regret": (*CELLS, "run", "t"),
    "regret_mean": (*CELLS, "t"),
    "regret_stderr": (*CELLS, "t"),
    "final_regret": (*CELLS, "run"),
    "final_reward": (*CELLS, "run"),
    "pulls": (*CELLS, "run", "arm"),
    "unconverged": (*CELLS, "run"),
    "done": (*CELLS, "run"),
    "tile_width": CELLS,
    "arm_mean": ("instance", "arm"),
}
ATTRIBUTES = {"format_version", "specification", "seed", "runs", "method", "versions", "device"}


def check(results):
    assert {name: results[name].dims for name in DIMENSIONS} == DIMENSIONS
    assert results.attrs.keys() >= ATTRIBUTES
    assert results["t"].values.tolist() == [4, 6, 12]
    assert results["policy"].values.tolist() == ["RoundRobin", "commit", "commit"]
    # Arms that pay 1 and 0 for certain: regret counts the pulls of the second.
    certain = results.sel(instance=0, horizon=12)
    np.testing.assert_array_equal(certain["regret_mean"], [[2, 3, 6], [1, 1, 1], [2, 2, 2]])
    np.testing.assert_array_equal(certain["pulls"].sel(pulls_per_arm=2, run=0), [10, 2])


def test_a_finished_sweep():
    results = jb.load(STORED / "finished")
    check(results)
    assert (results.attrs["complete"], results.sizes["run"]) == (1, 3)


def test_a_sweep_that_was_stopped_as_its_runs_rose():
    with pytest.warns(UserWarning, match="unfinished: 44 of 60 runs"):
        check(jb.load(STORED / "unfinished"))


@pytest.mark.filterwarnings("ignore:the sweep began on")
def test_it_resumes(tmp_path):
    folder = shutil.copytree(STORED / "unfinished", tmp_path / "copy")
    results = jb.sweep(STORED / "sweep.toml", folder, runs=5)
    check(results)
    assert results["done"].all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the sweep began on")
@pytest.mark.parametrize(("name", "runs"), [("own", 8), ("own", 40), ("begun", 40)])
def test_a_users_class_is_checked_by_replay_once(name, runs, tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / name, tmp_path / "copy")
    with pytest.raises(ValueError, match=r"changed: code of mine.* when played again"):
        jb.sweep(own.settings(power=0.49), folder, runs=runs)
    results = jb.sweep(own.settings(), folder, runs=runs)
    xr.testing.assert_allclose(results, jb.sweep(own.settings(), runs=runs))
    monkeypatch.delattr(runner, "departures")
    assert jb.sweep(own.settings(), folder, runs=41)["done"].all()
    with pytest.raises(ValueError, match="changed: code of mine"):
        jb.sweep(own.settings(power=0.49), folder, runs=41)


@pytest.mark.filterwarnings("ignore:the sweep began on")
def test_an_ambiguous_data_file_resumes_with_the_key_that_gives_its_arms(tmp_path):
    folder = shutil.copytree(STORED / "ambiguous", tmp_path / "copy")
    file, text = tmp_path / "sweep.toml", (STORED / "ambiguous.toml").read_text()
    shutil.copy(STORED / "ambiguous.tsv", tmp_path)
    for line, refusal in [("", "--decimal"), ('decimal = ","', "changed: arms")]:
        file.write_text(text + line)
        with pytest.raises(ValueError, match=refusal):
            jb.sweep(file, folder, runs=3)
    file.write_text(text + 'decimal = "."')
    results = jb.sweep(file, folder, runs=3)
    np.testing.assert_allclose(results["final_regret"], [[2 * (490.625 - 376.05)] * 3], rtol=1e-6)
    assert json.loads(results.attrs["specification"])["arms"]["decimal"] == "."


@pytest.mark.filterwarnings("ignore:the sweep began on")
def test_rounded_gaps_and_earlier_draws_are_no_obstacle(tmp_path):
    folder = shutil.copytree(STORED / "allocated", tmp_path / "copy")
    before, after = jb.load(folder), jb.sweep(SIZE | SWEEPS["allocated"], folder, runs=6)
    np.testing.assert_array_equal(after["regret"].isel(run=slice(4)), before["regret"])
    new = after.isel(run=[4, 5])
    np.testing.assert_allclose(new["final_regret"], 1e-4 * new["pulls"].sel(arm=1), 1e-6)


@pytest.mark.filterwarnings("ignore:the sweep began on")
def test_a_change_in_thompsons_draws_is_no_obstacle(tmp_path):
    folder = shutil.copytree(STORED / "drawn", tmp_path / "copy")
    before, after = jb.load(folder)["pulls"], jb.sweep(own_draws.SWEEP, folder, runs=40)["pulls"]
    fresh = jb.sweep(own_draws.SWEEP, runs=40)["pulls"]
    np.testing.assert_array_equal(after.isel(run=slice(32)), before)
    np.testing.assert_array_equal(after.isel(run=slice(32, 40)), fresh.isel(run=slice(32, 40)))
    kept = (fresh.isel(run=slice(32)) == before).all(["run", "arm"])
    assert kept.values.tolist() == [False, False, True]  # as a user's own draws never change


@pytest.mark.parametrize(
    "name, reason",
    [("unread", "no final analysis"), ("weighted", "offset"), ("far", "another precision")],
)
def test_runs_of_two_kinds_never_mix(name, reason, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / "copy")
    before = contents(folder)
    with pytest.raises(ValueError, match=f"cannot take new runs.*{reason}"):
        jb.sweep(SIZE | SWEEPS[name], folder, runs=6)
    assert contents(folder) == before and jb.load(folder)["done"].all()


@pytest.mark.slow
def test_runs_of_the_earlier_robust_ucb_take_no_more(tmp_path):
    policy = jb.Rescaled(jb.RobustUCB(1, 1), 0, 2)
    settings = {"horizon": 9, "arms": jb.Bernoulli([0.5, 0.4]), "policies": [policy]}
    jb.sweep(settings, tmp_path, runs=3)
    with h5netcdf.File(tmp_path / "results.nc", "r+") as stored:
        del stored.attrs["methods"]  # as an earlier release left it
    with pytest.raises(ValueError, match=r"cannot take new runs.*at one level"):
        jb.sweep(settings, tmp_path, runs=4)
    assert jb.load(tmp_path).sizes["run"] == 3


@pytest.mark.slow
def test_each_policy_has_its_own_precision_and_the_arms_their_digits(tmp_path):
    def sweep(policies, p=0.999, runs=4):
        arms = jb.Bernoulli([[1, p]])
        return jb.sweep(SIZE, tmp_path, horizon=2000, arms=arms, policies=policies, runs=runs)

    before = sweep(["UCB"])
    after = sweep(["UCB", "KLUCB(Bounded)"], runs=5)
    assert (before.attrs["precision"], after.attrs["precision"]) == ("float32", "float64")
    np.testing.assert_array_equal(after["regret"][0, ..., :4, :], before["regret"][0])
    np.testing.assert_allclose(after["final_regret"], 0.001 * after["pulls"][..., 1], 1e-6)
    with pytest.raises(ValueError, match="changed: arms"):
        sweep(["UCB", "KLUCB(Bounded)"], 0.999 + 1e-9, runs=6)


@pytest.mark.parametrize("file", ["finished/results.nc", "unfinished/unfinished/grid.nc"])
def test_a_newer_format_is_refused(file, tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    with h5netcdf.File(copy / file, "r+") as stored:
        stored.attrs["format_version"] = 2
    folder = copy / file.partition("/")[0]
    for opening in (jb.load, lambda folder: jb.sweep(copy / "sweep.toml", folder)):
        with pytest.raises(ValueError, match=r"format version 2, .* upgrade jaxbandits"):
            opening(folder)


def test_what_is_no_sweep(tmp_path):
    with pytest.raises(FileNotFoundError, match="no sweep's folder"):
        jb.load(tmp_path)
    (tmp_path / "results.nc").write_text("something else")
    with pytest.raises(ValueError, match="is damaged, or is no sweep's file"):
        jb.load(tmp_path)


@pytest.mark.parametrize(
    "policy, ending, digest",
    [  # as commit e676487 describes them
        (jb.KLUCB(), "threshold='log', batch=0)", "e3b0c44298fc1c14"),
        (
            jb.Rescaled(jb.KLUCB(batch=0.1), 0, 2),
            "threshold='log', batch=0.1), low=0, high=2)",
            "f5e74faaa010e339",
        ),
        (jb.KLUCB(scale=0.5), "threshold='log', batch=0, scale=0.5)", "5210b91c8bed6254"),
    ],
)
def test_klucb_is_known_as_format_1_knows_it(policy, ending, digest):
    described = provenance._described(policy)
    assert described["object"].endswith(ending) and described["sha256"].startswith(digest)
