"""A sweep's numbers are those of `simulate`, under the right labels."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.engine.loop import run
from tests.sweeps.shared import ALPHAS, HORIZON, MEANS, RUNS, SETTINGS, assert_same_as_simulated

GRID = jb.UCB(np.array(ALPHAS)[:, None])


def test_equals_simulate(unbroken):
    simulated = jb.simulate(GRID, jb.Bernoulli(MEANS), horizon=HORIZON, runs=RUNS)
    assert_same_as_simulated(unbroken, simulated)
    np.testing.assert_array_equal(unbroken["t"], simulated.t)
    np.testing.assert_allclose(unbroken["regret_mean"], simulated.mean, rtol=1e-12)
    np.testing.assert_allclose(unbroken["regret_stderr"], simulated.stderr, rtol=1e-9, atol=1e-12)
    one = unbroken["regret"].sel(policy="UCB", alpha=2.0, instance=0)
    np.testing.assert_array_equal(one, simulated.regret[1, 0])


def test_file_objects_and_folder_agree(unbroken, file, tmp_path):
    xr.testing.assert_equal(jb.sweep(file, tmp_path / "out"), unbroken)
    xr.testing.assert_equal(jb.load(tmp_path / "out"), unbroken)
    objects = jb.sweep(policies=[GRID], arms=jb.Bernoulli(MEANS), horizon=HORIZON, runs=RUNS)
    xr.testing.assert_equal(objects, unbroken)
    table = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert list(table) == ["policy", "alpha", "instance", "regret", "stderr"]
    assert table.iloc[1, :3].tolist() == ["UCB", 0.5, 1]
    np.testing.assert_allclose(table["regret"], unbroken["regret_mean"].values[..., -1].ravel())


def test_origin_is_recorded(unbroken):
    assert json.loads(unbroken.attrs["specification"]) == SETTINGS
    assert f"jax {jax.__version__}" in unbroken.attrs["versions"]
    assert jax.devices()[0].device_kind in unbroken.attrs["device"]
    assert [unbroken.attrs[key] for key in ("seed", "format_version", "complete")] == [0, 1, 1]


def test_horizons_share_one_program(monkeypatch):
    traces, advance = [], run.advance
    monkeypatch.setattr(run, "advance", lambda *given: traces.append(1) or advance(*given))
    results = jb.sweep(SETTINGS, horizon=[7, HORIZON, 50], seed=5)
    assert len(traces) <= 1
    for horizon in (7, HORIZON, 50):
        own = results.sel(horizon=horizon, t=slice(horizon))
        size = {"horizon": horizon, "runs": RUNS, "save_at": own["t"].values}
        assert_same_as_simulated(own, jb.simulate(GRID, jb.Bernoulli(MEANS), key=5, **size))
    assert results["regret"].sel(horizon=7, t=slice(8, None)).isnull().all()


def test_unlike_policies_and_numbers_of_arms(tmp_path):
    (tmp_path / "tests.csv").write_text(
        "test,page,clicks,views\n=x,a,9,10\n=x,b,6,10\n=x,c,1,10\ny,a,2,10\ny,d,7,10\n"
    )
    arms = {"arm": "page", "successes": "clicks", "trials": "views", "instance": "test"}
    policies = ["RoundRobin", {"name": "ExploreThenCommit", "pulls_per_arm": [100, 200]}]
    settings = {"arms": {"data": tmp_path / "tests.csv", **arms}, "policies": policies}
    results = jb.sweep(settings, tmp_path / "out", horizon=60, runs=2)
    xr.testing.assert_identical(results, jb.load(tmp_path / "out"))
    assert results["arm_name"].values.tolist() == [["a", "b", "c"], ["a", "d", ""]]
    np.testing.assert_array_equal(results["pulls_per_arm"], [np.nan, 100, 200])
    assert (results["pulls"].sel(instance="y") == [30, 30, 0]).all()
    np.testing.assert_allclose(results["regret_mean"].sel(t=60), [[22, 15]] * 3, rtol=1e-6)
    assert "RoundRobin,,'=x," in (tmp_path / "out" / "summary.csv").read_text()

    (tmp_path / "tests.csv").write_text((tmp_path / "tests.csv").read_text().replace("7", "8"))
    with pytest.raises(ValueError, match="changed: data file"):
        jb.sweep(settings, tmp_path / "out", horizon=60, runs=2)


def optimist(power):
    class Optimist(jb.IndexPolicy):
        bonus: float = 1.0

        def index(self, stats):
            return stats.mean + self.bonus / jnp.power(stats.pulls, power)

    return Optimist


def test_a_users_policy_and_a_change_to_its_formula(tmp_path):
    def sweep(policy):
        return jb.sweep(SETTINGS, tmp_path, policies={"mine": {"name": policy, "bonus": [1, 2]}})

    policy = optimist(0.5)
    grid = policy(np.array([[1], [2]]))
    results = sweep(policy)
    assert_same_as_simulated(
        results, jb.simulate(grid, jb.Bernoulli(MEANS), horizon=HORIZON, runs=RUNS)
    )
    xr.testing.assert_identical(sweep(optimist(0.5)), results)
    with pytest.raises(ValueError, match="changed: code of mine"):
        sweep(optimist(0.4))


def test_a_changed_global_gives_the_new_codes_results(tmp_path):
    favourite = [0]

    class Loyal(jb.IndexPolicy):
        def index(self, stats):
            return 1.0 * (jnp.arange(2) == favourite[0])

    for arm in (0, 1):
        favourite[0] = arm
        results = jb.sweep(SETTINGS, tmp_path / str(arm), policies=[Loyal], runs=1)
        assert (results["pulls"].sel(arm=arm) == HORIZON - 1).all()
    with pytest.raises(ValueError, match=r"changed: code of Loyal\);"):  # with no replay
        jb.sweep(SETTINGS, tmp_path / "0", policies=[Loyal], runs=2)


def test_a_nan_index_is_an_error():
    with pytest.raises(ValueError, match="Optimist chose no valid arm"):
        jb.sweep(SETTINGS, policies=[optimist(np.nan)], runs=1)


def test_selection(unbroken, tmp_path):
    assert unbroken.sel(policy="UCB")["alpha"].values.tolist() == ALPHAS
    assert unbroken.sel(alpha=[2.0])["regret"].shape[0] == 1
    with pytest.raises(KeyError, match="no variant"):
        unbroken.sel(alpha=3)
    unbroken.to_netcdf(tmp_path / "copy.nc", engine="h5netcdf")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "copy.nc")["alpha"], ALPHAS)
