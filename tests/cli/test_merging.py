import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.cli import comparison, merging
from jaxbandits.files.groups import InstanceGroup


def group(means, numbers):
    return InstanceGroup(jb.Bernoulli(means), np.array(numbers), (), ())


# Arms that never pay tie with the spare ones.
GROUPS = [
    group([[0.6, 0.4], [0.0, 0.02], [1.0, 0.9]], [4, 0, 2]),
    group([[0.1, 0.5, 0.5, 0.0, 0.3], [0.0, 0.0, 0.0, 0.0, 0.01]], [1, 3]),
]


def plan(policy, groups=GROUPS, **options):
    return comparison.plan({"": policy}, groups, **{"horizon": 300, "runs": 13} | options)


def slow(*policies):
    return [pytest.param(policy, marks=pytest.mark.slow) for policy in policies]


@pytest.mark.parametrize(
    "policy",
    [
        jb.ExploreThenCommit(),
        jb.EpsilonGreedy(0.5),
        *slow(jb.ExploreThenCommit(3), jb.UCB(), jb.KLUCB(), jb.IMED(), jb.Thompson()),
        *slow(jb.IMED(jb.models.Gaussian()), jb.Thompson(jb.models.Gaussian())),
        *slow(jb.KLUCB(jb.models.Poisson(), "plus"), jb.Thompson(prior=(0.01, 0.01))),
    ],
    ids=repr,
)
def test_merged_groups_give_the_runs_of_each_group_alone(policy):
    def final(jobs):
        return comparison.averages(jobs, lambda rounds: None)[""].final

    together = plan(policy)
    assert len(together[""]) == 1
    alone = [final(plan(policy, [each])) for each in GROUPS]
    np.testing.assert_allclose(final(together), np.concatenate(alone), rtol=1e-6)


class Counting(jb.UCB):
    def index(self, stats):
        return stats.mean + 1 / (len(stats.pulls) * stats.pulls)


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (jb.MOSS(), {}),
        (jb.DecayingEpsilonGreedy(), {}),
        (Counting(), {}),
        (jb.UCB(), {"stop": jb.stopping.ZTest()}),
        (jb.UCB(), {"feedback": jb.Feedback(every=10)}),
        (jb.UCB(), {"method": "leap"}),
    ],
)
def test_whatever_could_see_a_spare_arm_plays_each_group_alone(policy, options):
    assert [job.arms.n_arms for job in plan(policy, **options)[""]] == [2, 5]


def test_groups_stay_apart_once_spare_arms_cost_more_than_a_program():
    groups = [group(np.full((n, k), 0.5), range(n)) for n, k in ((10, 2), (5000, 4), (10, 12))]
    cut = merging.neighbours(groups, rounds=20_000)
    assert [[each.arms.n_arms for each in part] for part in cut] == [[2, 4], [12]]
