import numpy as np
import pytest

from experiments import click_tests, worst_gap


@pytest.mark.slow
def test_the_ascent_ends_at_the_top_of_the_simulated_curve(tmp_path):
    (found,) = worst_gap.run(tmp_path, small=True)["policies"].values()
    assert found["regret"] > max(found["curve"]) - 4 * 2**0.5 * found["stderr"]
    assert (tmp_path / "worst_gap.png").exists()


@pytest.mark.slow
def test_the_tuned_alpha_beats_ucb1_on_the_held_out_tests(tmp_path):
    found = click_tests.run(tmp_path, small=True)
    assert found["tests"] == [128, 128] and found["alpha"] < 0.1
    gain = found["held_out"]["ucb1"] - found["held_out"]["tuned"]
    assert gain > 2 * np.hypot(*found["held_out_stderr"].values())
