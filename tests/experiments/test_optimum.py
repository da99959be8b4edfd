import pytest

from experiments import optimum
from tests.support import STANDARD_ERRORS, assert_within_error


@pytest.mark.slow
def test_no_policy_lies_below_the_optimum(tmp_path):
    found = optimum.run(tmp_path, small=True)["2 arms"]
    best = found.pop("BayesOptimal")
    assert_within_error(best["regret"], best["optimum"], best["stderr"])
    for own in found.values():
        assert own["ratio"][0] > 1 - STANDARD_ERRORS * own["ratio_stderr"][0]
    assert found["Gittins"]["ratio"] < found["Thompson"]["ratio"]
