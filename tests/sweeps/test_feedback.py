"""Late feedback and allocation rules in sweeps."""

import json
import warnings

import numpy as np
import pytest

import jaxbandits as jb
from tests.sweeps.shared import assert_same_as_simulated

ARMS = jb.Bernoulli([[0.9, 0.6], [0.5, 0.8]])
SETTINGS = {"horizon": 60, "runs": 32, "arms": ARMS, "policies": ["UCB"]}
CERTAIN = {"horizon": 40, "arms": jb.Bernoulli([1, 0]), "policies": [jb.ExploreThenCommit(1)]}


def simulated(policy, **options):
    return jb.simulate(policy, ARMS, horizon=60, runs=32, **options)


@pytest.mark.slow
def test_each_schedule_meets_the_rewards_of_simulate(file, tmp_path):
    file.write_text(file.read_text() + "[feedback]\nevery = [1, 5]\ndelay = [0, 3]\n")
    results = jb.sweep(file, tmp_path / "out", **SETTINGS)
    assert results["tile_width"].dims == ("variant", "instance", "every", "delay")
    for every, delay in [(1, 0), (5, 0), (1, 3), (5, 3)]:
        expected = simulated(jb.UCB(), feedback=jb.Feedback(every, delay))
        assert_same_as_simulated(results.sel(every=every, delay=delay), expected)
    ax = jb.plots.regret_against(results.sel(delay=3), "every", average="instance")
    assert ax.lines[0].get_xdata().tolist() == [1, 5]
    with pytest.raises(ValueError, match="changed: feedback"):
        jb.sweep(file, tmp_path / "out", **SETTINGS, feedback=jb.Feedback(every=5))


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "feedback, regret",
    [
        ({"delay": [[0, 8], [0, 12]]}, [5, 7]),
        ({"delay": {"family": "ScaledBernoulli", "p": 1, "value": {"values": [8, 12]}}}, [5, 7]),
        ({"delay": "Poisson([900])", "max_delay": [8, 12]}, [5, 7]),
        ({"at": [10, 30]}, [5]),
        (jb.Feedback(every=14), [7]),
    ],
)
def test_forms(feedback, regret):
    """The policy takes turns until it has heard from the bad arm, first pulled in round 2."""
    found = jb.sweep(CERTAIN, feedback=feedback)["final_regret"].values.ravel().tolist()
    assert found == regret


@pytest.mark.parametrize(
    "feedback, message",
    [
        (100, r"headed \[feedback\]"),
        ({"evry": 2}, "did you mean every"),
        ({"every": [0, 2]}, "feedback.every: "),
        ({"delay": -1}, "feedback.delay: "),
        ({"delay": [2, 2]}, "listed twice"),
        ({"delay": "Poisson([3])"}, "feedback: .* give max_delay"),
        ({"delay": [[1, 2, 3]]}, "3 laws, and there are 2 arms"),
        ({"at": [[1], [2]]}, "at must list whole numbers"),
    ],
)
def test_refusals(feedback, message):
    with pytest.raises(ValueError, match=message):
        jb.sweep(CERTAIN, feedback=feedback)


def test_a_sweep_without_feedback_does_not_mention_it(unbroken):
    assert "feedback" not in json.loads(unbroken.attrs["specification"])


@pytest.mark.slow_after_first
@pytest.mark.parametrize("power", [1, [0.5, 1]])
def test_allocation(power):
    table = {"name": "Allocation", "policy": "EpsilonGreedy", "floor": 0.1, "power": power}
    grid = np.reshape(power, (-1, 1)) if power != 1 else 1
    expected = simulated(jb.Allocation(jb.EpsilonGreedy(), floor=0.1, power=grid))
    assert_same_as_simulated(jb.sweep(SETTINGS, policies=[table]), expected)


def test_only_a_policy_that_drops_an_arm_is_warned_of():
    policies = ["Greedy", "Allocation(Greedy, floor=0.1)"]
    with warnings.catch_warnings(record=True, action="always") as caught:
        jb.sweep(CERTAIN, horizon=[20, 40], policies=policies, observe=["weighted_mean"])
    (message,) = {str(warning.message) for warning in caught}
    assert "once Greedy has given it probability 0" in message
