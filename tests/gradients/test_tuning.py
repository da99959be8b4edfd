import numpy as np
import optax
import pytest

import jaxbandits as jb
from jaxbandits.gradients.tuning import chosen_paths
from tests.support import assert_within_error

EITHER_ORDER = jb.Bernoulli([[0.6, 0.4], [0.4, 0.6]])


@pytest.mark.slow
def test_softelim_is_tuned_past_thompson():
    steps = []
    tuned = jb.tune(jb.SoftElim(1), EITHER_ORDER, horizon=200, progress=steps.append)
    assert_within_error(tuned.initial_regret, 7.19, tuned.initial_stderr, 0.03)
    assert tuned.regret < 4.9
    check = jb.simulate(tuned.policy, EITHER_ORDER, horizon=200, runs=8192, key=99)
    assert_within_error(tuned.regret, check.mean[:, -1].mean(), tuned.stderr, tuned.stderr)
    assert tuned.stderr == pytest.approx(check.stderr[:, -1].mean() / 2**0.5, rel=0.1)
    assert sum(steps) == len(tuned.history.regret) == 100
    assert tuned.history.parameters["theta"][0] == 1


@pytest.mark.slow
def test_a_wild_optimiser_leaves_the_parameter_in_range():
    tuned = jb.tune(jb.SoftElim(1), EITHER_ORDER, horizon=200, steps=3, optimizer=optax.sgd(1e6))
    path = np.append(tuned.history.parameters["theta"], tuned.policy.theta)
    assert np.all((path > 0) & np.isfinite(path)) and path[1] < 1e-3


def test_assumptions_are_tuned_only_when_named():
    thompson = jb.Thompson(jb.models.Gaussian(), prior=(0, 1))
    assert chosen_paths(thompson, None) == ["prior[0]", "prior[1]"]
    assert chosen_paths(thompson, ["std", "prior[1]"]) == ["model.std", "prior[1]"]
    assert chosen_paths(jb.Rescaled(jb.UCB(), 0, 9), None) == ["policy.alpha"]
    assert chosen_paths(jb.Rescaled(jb.UCB(), 0, 9), "high") == ["high"]


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (jb.Greedy(), {}, "nothing to tune"),
        (jb.IMED(jb.models.Gaussian()), {}, "only when named"),
        (jb.UCB(), {"parameters": ["alp"]}, "no parameter 'alp' to tune; it has alpha"),
        (jb.EpsilonGreedy(0), {}, "edge of its range"),
        (jb.UCB(), {"steps": 0}, "steps"),
    ],
)
def test_refusals(policy, options, message):
    with pytest.raises(ValueError, match=message):
        jb.tune(policy, EITHER_ORDER, horizon=10, **options)
