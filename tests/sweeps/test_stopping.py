"""Stopping rules in sweeps."""

import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb

ARMS = jb.Bernoulli([[0.8, 0.4], [0.5, 0.6]])
SETTINGS = {"horizon": 60, "arms": ARMS, "policies": ["UCB"]}


@pytest.mark.slow
def test_a_rule_s_numbers_are_axes_and_more_runs_resume(file, tmp_path):
    file.write_text(file.read_text() + '[stop]\nname = "ztest"\nz = [1.5, 3]\n')
    jb.sweep(file, tmp_path / "out", runs=20, **SETTINGS)
    played = []
    results = jb.sweep(file, tmp_path / "out", runs=33, progress=played.append, **SETTINGS)
    assert sum(played) == 4 * 13 * 60
    table = pd.read_csv(tmp_path / "out" / "summary.csv").set_index("z")
    for z in (1.5, 3):
        expected = jb.simulate(jb.UCB(), ARMS, horizon=60, runs=33, stop=jb.stopping.ZTest(z))
        for name in ("stopped_at", "stopped", "recommended", "correct", "simple_regret", "pulls"):
            stored = results[name].sel(policy="UCB", z=z)
            np.testing.assert_array_equal(stored, getattr(expected, name), strict=True)
        np.testing.assert_allclose(table["stopped"][z], expected.stopped.mean(-1))
    with pytest.raises(ValueError, match="changed: stop"):
        jb.sweep(file, tmp_path / "out", runs=33, stop="ZTest(2)", **SETTINGS)


@pytest.mark.parametrize(
    "stop, message",
    [
        ({"z": 2}, "stop: name is missing"),
        ([{"name": "ZTest"}], "stop: expected one rule"),
        ({"name": "GLR", "delta": 2}, "stop: GLR: delta must be"),
        ({"name": "TTest"}, "did you mean ZTest"),
    ],
)
def test_faults_name_their_place(stop, message):
    with pytest.raises(ValueError, match=message):
        jb.sweep(stop=stop, **SETTINGS)
