"""--every and --delay."""

import pytest
from matplotlib.figure import Figure

import jaxbandits as jb
from tests.cli.test_gradients import invoke
from tests.support import assert_within_error

LATE = ("--horizon", "40", "--every", "5", "--delay", "6")
SAID = "Policies are refreshed every 5 rounds, and rewards come 6 rounds late."


@pytest.mark.slow_after_first
@pytest.mark.filterwarnings("ignore:theta was not tuned")  # rightly, with nothing heard
@pytest.mark.parametrize("command", [["compare"], ["sensitivity"], ["tune", "--steps", "1"]])
def test_commands_play_and_state_the_schedule(command, tmp_path, monkeypatch):
    """No reward is heard before round 10, so until then any policy loses 1/4 a round."""
    titles = []
    monkeypatch.setattr(
        Figure, "savefig", lambda self, *_, **__: titles.append(self.get_suptitle())
    )
    options = ["--means", "0.75,0.25", "--policy", "SoftElim(0.5)", "--runs", "1000", *LATE]
    options += ["--horizon", "10"]
    output, (row, *_) = invoke(tmp_path, *command, *options)
    assert SAID in output and SAID in titles[0]
    assert_within_error(float(row["regret"]), 2.5, (10 / 16 / 1000) ** 0.5)


@pytest.mark.slow
def test_leaps_get_default_policies_that_can_take_batches(tmp_path):
    options = ["--means", "1,0", "--runs", "2", "--method", "leap", *LATE]
    regrets = {row["policy"]: row["regret"] for row in invoke(tmp_path, "compare", *options)[1]}
    assert set(regrets) == {"RoundRobin", "EpsilonGreedy", "IMED", "Thompson"}
    assert float(regrets["RoundRobin"]) == 20


@pytest.mark.slow
def test_an_allocation_is_rescaled_as_its_policy_is(tmp_path):
    text, arms = "Allocation(UCB, floor=0.1)", jb.Uniform([0, 10], 50)
    options = ["--arms", "Uniform([0, 10], 50)", "--policy", text, "--runs", "64", *LATE]
    output, (row,) = invoke(tmp_path, "compare", *options)
    assert f"rescaled to [0, 1] for {text}" in output
    policy = jb.Allocation(jb.Rescaled(jb.UCB(), 0, 50), floor=0.1)
    expected = jb.simulate(policy, arms, horizon=40, runs=64, feedback=jb.Feedback(5, 6))
    assert float(row["regret"]) == pytest.approx(expected.mean[-1])
