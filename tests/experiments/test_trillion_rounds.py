import pytest

from experiments import trillion_rounds


@pytest.mark.slow
def test_klucb_approaches_the_bound_and_ucb1_does_not(tmp_path):
    numbers = trillion_rounds.run(tmp_path, small=True)
    assert numbers["lower_bound"] == pytest.approx(0.1 / 0.0444030, rel=1e-4)
    assert 0.6 < numbers["KL-UCB"]["regret_over_log_t"] / numbers["lower_bound"] < 1.3
    assert 15 < numbers["UCB1"]["regret_over_log_t"] < 21  # its limit is 2 / gap
    assert (tmp_path / "trillion_rounds.png").exists()
