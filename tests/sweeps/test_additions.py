"""A policy added to a stored sweep is all that is played, and the results are an unbroken one's."""

import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.engine.execution import executor
from jaxbandits.sweeps.provenance import _described
from tests.sweeps.shared import HORIZON, RUNS, SETTINGS, contents, interrupt

[OLD] = SETTINGS["policies"]
NEW = {"name": "UCB", "alpha": [1, 3]}  # the name repeats, so the stored policy's label changes
ROUNDS = 4 * RUNS * HORIZON


@pytest.mark.parametrize("policies", [[OLD, NEW], [NEW, OLD]], ids=["after", "before"])
def test_only_the_new_policy_is_played(policies, tmp_path):
    jb.sweep(SETTINGS, tmp_path)
    played = []
    results = jb.sweep(SETTINGS, tmp_path, policies=policies, progress=played.append)
    assert sum(played) == ROUNDS
    xr.testing.assert_identical(results, jb.sweep(SETTINGS, policies=policies))
    xr.testing.assert_identical(jb.load(tmp_path), results)
    assert len((tmp_path / "summary.csv").read_text().splitlines()) == 1 + 8


def test_with_more_runs_and_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "cores", lambda: 1)
    first = jb.sweep(SETTINGS, tmp_path, runs=RUNS // 2)
    interrupt(tmp_path, policies=[NEW, OLD])
    with pytest.warns(UserWarning, match="unfinished"):
        kept = jb.load(tmp_path)["final_regret"].values[2:, :, : RUNS // 2]
    assert (kept == first["final_regret"].values).all()
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="must come after the others"):
        jb.sweep(SETTINGS, tmp_path, policies=["Greedy", NEW, OLD])
    with pytest.raises(ValueError, match=r"changed: policies.*deleting .*unfinished"):
        jb.sweep(SETTINGS, tmp_path)
    assert contents(tmp_path) == before
    policies = [NEW, OLD, {"name": "UCB", "alpha": [4, 5]}]
    results = jb.sweep(SETTINGS, tmp_path, policies=policies)
    xr.testing.assert_equal(
        results.drop_vars("tile_width"),
        jb.sweep(SETTINGS, policies=policies).drop_vars("tile_width"),
    )


def test_no_other_change_passes_with_it(tmp_path):
    def mine(bonus):
        class Mine(jb.IndexPolicy):
            def index(self, stats):
                return stats.mean + bonus / stats.pulls

        return Mine

    small = SETTINGS | {"runs": 1, "policies": [mine(1)]}
    jb.sweep(small, tmp_path)
    before = contents(tmp_path)
    for change, message in [
        ({"policies": [mine(2), NEW]}, "changed: code of Mine"),
        ({"policies": [mine(1), NEW], "seed": 1}, "changed: seed"),
        ({"policies": [mine(1), NEW], "horizon": [10, 20]}, "changed: horizon"),
        ({"policies": [NEW, OLD]}, "changed: policies"),
    ]:
        with pytest.raises(ValueError, match=message):
            jb.sweep(small | change, tmp_path)
    assert contents(tmp_path) == before


def test_klucb_is_described_as_the_first_release_stored_it():
    """Its `scale` is newer, and must not make a stored sweep another one."""
    assert _described(jb.Rescaled(jb.KLUCB(jb.models.Gaussian(2)), 0, 3)) == {
        "object": "Rescaled(policy=KLUCB(model=Gaussian(std=2), threshold='log', batch=0), "
        "low=0, high=3)",
        "sha256": "abdae846eed0f7a421d1da48319113d39339ce151f956661fbe5fd61d8bc7daf",
    }
    assert repr(jb.KLUCB(scale=0.5)).endswith("batch=0, scale=0.5)")
