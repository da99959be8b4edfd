"""Policies, rules and trials that follow a log."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits import stopping
from jaxbandits.logs import replay
from tests.logs.made_up import analyzed


def test_the_state_carries_on():
    policy = jb.Allocation(jb.Thompson(), burn_in=4, floor=0.1)
    report = analyzed([50, 0], 50, policy=policy, replays=0)
    np.testing.assert_allclose(report.arms.next_share, [0.9, 0.1])
    state = jax.jit(policy.record)(report.state, 1, 1.0)
    assert (state.chosen, state.recorded, state.memory.pulls.tolist()) == (101, 101, [50, 51])
    assert state.memory.total.value.tolist() == [50, 1] and state.memory.pulls.dtype == jnp.int32


class LastWinner(jb.Learner):
    """Its memory depends on the order of the rewards, and it states no probabilities."""

    def start(self, n_arms):
        return jnp.int32(0)

    def update(self, memory, arm, reward, stream):
        return jnp.where(reward > 0, arm, memory)

    def select(self, memory, now):
        return memory, memory


@pytest.mark.slow
def test_any_learner_sees_the_rewards_in_order():
    log = pd.DataFrame({"day": [2, 2, 2, 1], "arm": list("ABAA"), "won": [1, 1, 0, 1]})
    report = jb.analyze(log, arm="arm", reward="won", batch="day", policy=LastWinner(), replays=0)
    assert report.arms.next_share.tolist() == [0, 1] and report.state.recorded == 4


@pytest.mark.slow
def test_a_commitment_outlasts_later_rewards():
    policy = jb.ExploreThenCommit(10)
    report = analyzed([[6, 5], [0, 0]], [[10, 10], [30, 0]], policy=policy, replays=0)
    assert report.arms.next_share.tolist() == [1, 0] and report.follows_policy


@pytest.mark.slow
def test_the_horizon_and_the_limit_of_the_replays(monkeypatch):
    for policy in jb.MOSS(), jb.ExploreThenCommit():
        with pytest.raises(ValueError, match="give horizon"):
            analyzed([5, 6], 10, policy=policy)
    with pytest.raises(ValueError, match="horizon must be at least the log's 20"):
        analyzed([5, 6], 10, policy=jb.MOSS(), horizon=19)
    monkeypatch.setattr(replay, "MAX_STEPS", 100)
    monkeypatch.setattr(replay, "MAX_LEAPS", 1)
    report = analyzed([3, 60], [10, 90], policy=jb.MOSS(), horizon=10_000)
    assert report.arms.next_share.tolist() == [1, 0]  # 0.3 + √(log 500 / 10) is the larger
    assert report.p_value is None and "would take long to replay" in report.notes[-1]


def test_a_rule_stops_at_its_first_batch():
    """z is 1.44, 2.48 and 1.2."""
    wins = [[10, 17], [10, 20], [22, 15]]
    report = analyzed(wins, 100, stop=stopping.ZTest(2))
    assert (report.stopped_at, report.recommended) == (2, "B")
    assert "first stopped after batch '2'" in " ".join(str(report).split())
    assert analyzed(wins, 100, stop=stopping.ZTest(2.5)).stopped_at is None


@pytest.mark.slow
def test_counts_beyond_what_a_state_holds():
    wins = np.array([[1e9, 1e9 + 2e4]] * 3)
    report = analyzed(wins, 1e10, policy=jb.RoundRobin(), stop=stopping.ZTest(0.7))
    assert report.arms.n.tolist() == [3 * 10**10] * 2 and report.state is None
    assert report.arms.next_share.tolist() == [0.5, 0.5] and report.stopped_at == 3
    assert abs(report.p_value - 0.4142) < 4 * report.p_value_stderr  # z is 0.8165


@pytest.mark.slow
def test_a_trial_keeps_its_own_control_and_looks():
    trial = jb.Trial(control=1, superiority=jb.ByLook([0.9999, 0.99, 0.95]))
    report = analyzed([[30, 20], [32, 20]], 100, policy=trial)  # 0.948, and then 0.994
    assert (report.control, report.stopped_at, report.recommended) == ("B", 2, "A")
    assert report.p_value is None and "for superiority" in " ".join(str(report).split())
    with pytest.raises(ValueError, match=r"give Trial\(control=0\)"):
        analyzed([1, 2], 10, policy=trial, control="A")
    with pytest.raises(ValueError, match="3 values, but the log has 4 batches"):
        analyzed([[1, 2]] * 4, 10, policy=trial)
