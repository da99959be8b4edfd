"""What a sweep observes is stored like its other variables."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.sweeps import provenance
from jaxbandits.sweeps.plan import Plan
from tests.sweeps.shared import ALPHAS, HORIZON, MEANS, RUNS, SETTINGS, interrupt

OBSERVE = ["pulls", "mean"]


def test_it_equals_simulate_through_interruption_and_more_runs(tmp_path):
    jb.sweep(SETTINGS, tmp_path, observe=OBSERVE, runs=20)
    interrupt(tmp_path, observe=OBSERVE)
    with pytest.warns(UserWarning, match="unfinished"):
        partial = jb.load(tmp_path)
    results = jb.sweep(SETTINGS, tmp_path, observe=OBSERVE[::-1])
    xr.testing.assert_identical(jb.load(tmp_path), results)
    xr.testing.assert_equal(
        partial["observed_mean"], results["observed_mean"].where(partial["done"])
    )
    grid, arms = jb.UCB(np.array(ALPHAS)[:, None]), jb.Bernoulli(MEANS)
    simulated = jb.simulate(grid, arms, horizon=HORIZON, runs=RUNS, observe=OBSERVE)
    for name, expected in simulated.observed.items():
        assert results[f"observed_{name}"].dims == ("variant", "instance", "run", "t", "arm")
        np.testing.assert_array_equal(results[f"observed_{name}"], expected, strict=True)
    with pytest.raises(ValueError, match="changed: observe"):
        jb.sweep(SETTINGS, tmp_path)


@pytest.mark.slow
def test_functions_their_padding_and_their_code(tmp_path, monkeypatch):
    def sweep(scale):
        observe = {
            "pulls": "pulls",
            "share": lambda run: run.pulls / run.t,
            "time": lambda run: scale * run.t,
            "range": lambda run: jnp.stack([run.pulls.min(), run.pulls.max()]),
        }
        arms = {"family": "Bernoulli", "p": [[1, 0], [1, 0, 0]]}
        grid = {"policies": ["RoundRobin"], "arms": arms, "horizon": [6, 12], "save_at": [6]}
        return jb.sweep(grid, tmp_path, observe=observe).isel(variant=0, run=0)

    results = sweep(2.0)
    short = results.sel(instance=0, horizon=6)
    np.testing.assert_array_equal(short["observed_pulls"], [[3, 3, 0], [0, 0, 0]])
    np.testing.assert_array_equal(short["observed_share"], [[0.5, 0.5, np.nan], [np.nan] * 3])
    np.testing.assert_array_equal(results["observed_time"].sel(horizon=12), [[12, 24]] * 2)
    assert results["observed_range"].dims[-2:] == ("t", "observed_range_axis0")
    with pytest.raises(ValueError, match=r"changed: code of RoundRobin\);"):
        sweep(3.0)
    monkeypatch.setattr(provenance, "_sources", lambda: "another engine")
    with pytest.raises(ValueError, match="when played again"):
        sweep(3.0)
    xr.testing.assert_equal(sweep(2.0), results)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observe": ["puls"]}, "'puls' is no function, and not one of"),
        ({"observe": {"a/b": "pulls"}}, "observe: a name takes letters"),
        ({"observe": {"pair": lambda run: (run.t, run.t)}}, "pair must give one array"),
        ({"observe": OBSERVE, "runs": 10**6}, "bytes of results, .* or observe less"),
        ({"engine": "gpu"}, "engine: expected 'auto', 'xla' or 'kernel'"),
    ],
)
def test_faults(settings, message):
    with pytest.raises(ValueError, match=message):
        Plan.read(SETTINGS, **settings)
