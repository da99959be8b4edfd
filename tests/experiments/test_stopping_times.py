import numpy as np
import pytest

from experiments import stopping_times
from tests.support import STANDARD_ERRORS


@pytest.mark.slow
def test_no_policy_beats_the_bound_and_tracking_beats_even_shares(tmp_path):
    coins = stopping_times.run(tmp_path, small=True)["Coins"]
    tracking, even = coins["TrackAndStop"], coins["RoundRobin"]
    for name in ("TrackAndStop", "TopTwo", "RoundRobin"):
        assert np.greater(coins[name]["mean"], coins["bound"]).tolist() == [True, True]
    margin = STANDARD_ERRORS * np.hypot(tracking["stderr"], even["stderr"])
    assert np.all(tracking["mean"] + margin < even["mean"])
