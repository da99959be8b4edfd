import numpy as np
import pytest

from experiments import late_feedback, run_all


@pytest.mark.slow
def test_a_long_wait_costs_at_least_its_blind_rounds(tmp_path):
    """Until it hears anything, a policy is uniform and loses the mean gap, 0.12, a round."""
    numbers = late_feedback.run(tmp_path, small=True)
    for axis in ("every", "delay"):
        for name, found in numbers[axis].items():
            (prompt, late), error = found["regret"], np.hypot(*found["stderr"])
            assert late > 0.12 * 1_000 - 4 * error
            assert late > prompt + 4 * error or name == "UCB"  # it explores that much unasked
    assert "late_feedback" in run_all.studies() and (tmp_path / "late_feedback.png").exists()
