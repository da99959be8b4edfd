import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.cli import comparison
from jaxbandits.engine.execution import executor
from jaxbandits.files.groups import InstanceGroup
from tests.support import assert_within_error


def group(arms, numbers=(0,)):
    return InstanceGroup(arms, np.array(numbers), (), ())


def averages(policies, groups, runs, report=lambda rounds: None):
    return comparison.averages(comparison.plan(policies, groups, horizon=100, runs=runs), report)


def test_the_average_and_its_error_follow_the_closed_form():
    """Uniform play pulls the worse arm Binomial(100, 1/2) times, whose variance is 25."""
    arms, gaps, runs = jb.Bernoulli([[0.9, 0.8], [0.9, 0.1]]), np.array([0.1, 0.8]), 32
    groups = [group(arms, (first, first + 1)) for first in range(0, 16, 2)]
    result = averages({"uniform": jb.EpsilonGreedy(1.0)}, groups, runs)["uniform"]
    stderr = np.sqrt(25 * np.mean(gaps**2) / (16 * runs))
    assert_within_error(result.mean[-1], 50 * gaps.mean(), stderr)
    assert_within_error(result.stderr[-1], stderr, stderr / np.sqrt(2 * 8 * (runs - 1)))


@pytest.mark.parametrize("lanes", [64, 50, 7])
def test_any_split_of_the_work_equals_one_simulation(lanes, monkeypatch):
    def execute(tasks):
        """In blocks of so many lanes, the last of them first."""
        parts = [
            task._replace(lanes=np.arange(task.job.size)[first : first + lanes])
            for task in tasks
            for first in range(0, task.job.size, lanes)
        ]
        return executor.execute(parts[::-1])

    monkeypatch.setattr(comparison, "execute", execute)
    p = np.array([[0.9, 0.6], [0.9, 0.6], [0.2, 0.5]])
    groups = [group(jb.Bernoulli(p[[0, 2]]), (0, 2)), group(jb.Bernoulli(p[[1]]), (1,))]
    policies, played = {"a": jb.EpsilonGreedy(0.1), "b": jb.EpsilonGreedy(0.2)}, []
    split = averages(policies, groups, 80, played.append)
    a, b = (jb.simulate(x, jb.Bernoulli(p), horizon=100, runs=80) for x in policies.values())
    np.testing.assert_allclose(split["a"].mean, a.mean.mean(0), rtol=1e-6)
    np.testing.assert_allclose(split["a"].stderr, np.linalg.norm(a.stderr, axis=0) / 3, rtol=1e-5)
    mean, stderr = (values[:, -1] for values in b.difference(a))
    expected = (mean.mean(), np.linalg.norm(stderr) / 3)
    (best, _), (_, second) = comparison.ranking(split).items()
    sign = 1 if best == "a" else -1
    np.testing.assert_allclose(second["difference"], np.multiply(expected, (sign, 1)), rtol=1e-5)
    assert sum(played) == 2 * 3 * 80 * 100
    assert split["a"].freedom == 3 * 79


def test_ctrl_c_stops_every_policy_at_once():
    played = []

    def interrupt(rounds):
        played.append(rounds)
        if len(played) == 1:
            raise KeyboardInterrupt

    policies = {name: jb.EpsilonGreedy() for name in "abc"}
    jobs = comparison.plan(policies, [group(jb.Bernoulli([[0.9, 0.6]]))], horizon=10**9, runs=64)
    with pytest.raises(KeyboardInterrupt):
        comparison.averages(jobs, interrupt)
    assert sum(played) < 10**9


def test_the_bound_is_given_only_where_it_says_something():
    def bound(p, horizon):
        return comparison.applicable_bound([jb.UCB()], [group(jb.Bernoulli([p]))], horizon)

    kl = 0.6 * np.log(0.6 / 0.9) + 0.4 * np.log(0.4 / 0.1)
    assert bound([0.9, 0.6], 1000) == pytest.approx(0.3 / kl, rel=1e-5)
    assert bound([0.9, 0.899], 1000) is None  # more than uniform play loses
    assert bound([0.5, 0.5], 1000) is None


def test_the_bound_on_observed_rewards_is_for_their_range():
    """Rewards of 10 or 20 are coins scaled by 10."""
    groups = [group(jb.Empirical([[[20] * 9 + [10], [20] * 6 + [10] * 4]]))]
    kl = 0.6 * np.log(0.6 / 0.9) + 0.4 * np.log(0.4 / 0.1)
    rescaled, gaussian = jb.Rescaled(jb.KLUCB(), 10, 20), jb.KLUCB(jb.models.Gaussian())
    assert comparison.applicable_bound([rescaled], groups, 1000) == pytest.approx(3 / kl, rel=1e-3)
    assert comparison.applicable_bound([rescaled, gaussian], groups, 1000) is None
