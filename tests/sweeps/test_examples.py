"""Each example sweep, at a small size, with its default figure."""

import pytest

import jaxbandits as jb
from jaxbandits.plots.sweeps import overview
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "experiments" / "sweeps").glob("*.toml"))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_example(file):
    results = jb.sweep(file, horizon=30, runs=2, tile_width=1)
    assert (results["pulls"].sum("arm") == 30).all()
    gaps = results["arm_mean"].max("arm") - results["arm_mean"]
    assert abs((results["pulls"] * gaps).sum("arm") - results["final_regret"]).max() < 1e-4
    assert 1 <= len(overview(results).lines) <= 12
