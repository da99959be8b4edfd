"""MOSS, UCB-Tuned, UCB-V and Bayes-UCB against worked numbers and plain float64 code."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        # 0.4 + √(log(500) / 10), and no bonus past T/K pulls
        (jb.MOSS(), [1.188328, 0.9]),
        # log t / N is 0.870118 and 0.00145020; only the first variance term is capped at 1/4
        (jb.UCBTuned(), [0.866400, 0.914444]),
        (jb.UCBV(), [3.656618, 0.920507]),
        (jb.BayesUCB(), stats.beta.isf(1 / 6011, [5, 5401], [7, 601])),
    ],
    ids=repr,
)
def test_worked_indices(policy, expected):
    seen = ([10, 6000], [0.4, 0.9], [0.24, 0.09], 6010, 10_000)
    index = jax.jit(policy.index)(jb.Stats(*(jnp.asarray(value, float) for value in seen)))
    np.testing.assert_allclose(index, expected, rtol=3e-6)


def test_every_bayes_ucb_decision_is_that_of_plain_float64_code():
    # Half of the arms pay fractions.
    arms = jb.ScaledBernoulli([0.5, 0.9, 0.45, 0.02], [1, 0.55, 1, 0.7])
    trace = jb.simulate(jb.BayesUCB(), arms, horizon=1_500, runs=8, trace=True).trace
    arm, reward = np.asarray(trace.arm), np.asarray(trace.reward, float)
    pulled = arm[..., None] == np.arange(4)
    pulls, wins = pulled.cumsum(axis=1), (pulled * reward[..., None]).cumsum(axis=1)
    t = np.arange(1, 1_501)[:, None]
    index = np.where(pulls == 0, np.inf, stats.beta.isf(1 / (t + 1), 1 + wins, 1 + pulls - wins))
    chosen = np.take_along_axis(index[:, :-1], arm[:, 1:, None], axis=-1)[..., 0]
    np.testing.assert_allclose(chosen, index[:, :-1].max(axis=-1), rtol=1e-6)


def test_bayes_ucb_refuses_rewards_that_have_no_beta_posterior():
    with pytest.raises(ValueError, match=r"BayesUCB needs rewards in \[0, 1\].*-3 to 2.*Rescaled"):
        jb.simulate(jb.BayesUCB(), jb.ScaledBernoulli(1, [2, -3]), horizon=10)
