"""`low` and `high`, which hold at all times at once."""

import math

import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from jaxbandits import models

OBSERVE = ["pulls", "total", "low", "high"]


def log_wealth(wins, pulls, p):
    prior = special.betaln(wins + 0.5, pulls - wins + 0.5) - special.betaln(0.5, 0.5)
    return prior - special.xlogy(wins, p) - special.xlog1py(pulls - wins, -p)


@pytest.mark.slow
def test_they_cover_under_thompson_at_every_look():
    rates = np.outer([0.005, 0.05, 0.5], [1, 0.9])
    runs, every = 2000, 500
    options = {"feedback": jb.Feedback(every), "save_at": range(every, 20_000, every), "runs": runs}
    result = jb.simulate(
        jb.Thompson(),
        jb.Bernoulli(rates),
        horizon=20_000,
        method="leap",
        observe=OBSERVE,
        **options,
    )
    pulls, wins, low, high = map(result.observed.get, OBSERVE)
    true = rates[:, None, None]
    covered = np.all((low <= true) & (true <= high), axis=2).mean(axis=1)
    assert covered.min() >= 0.95
    inside = (wins > 0) & (wins < pulls)
    for end in low, high:
        found = log_wealth(wins[inside].astype(float), pulls[inside], end[inside].astype(float))
        np.testing.assert_allclose(found, math.log(20), atol=1e-3)


@pytest.mark.slow
def test_other_rewards_take_the_policys_model():
    size = {"horizon": 60, "save_at": [1], "observe": OBSERVE, "engine": "kernel"}
    found = jb.simulate(jb.KLUCB(models.Gaussian(3)), jb.Gaussian([100, 99], 3), **size).observed
    pulls, total, low, high = (found[name][0] for name in OBSERVE)
    assert (low[0, pulls[0] == 0], high[0, pulls[0] == 0]) == (-np.inf, np.inf)
    reach = 3 * np.sqrt(2 * (math.log(40) + 2 * np.log1p(pulls[1]) + 1) / pulls[1])
    np.testing.assert_allclose(high[1], total[1] / pulls[1] + reach, rtol=1e-6)

    policy = jb.Rescaled(jb.KLUCB(), 10, 30)
    found = jb.simulate(policy, jb.Uniform([10, 12], [28, 30]), **size).observed
    pulls, total, low, _ = (found[name][0, 1].astype(float) for name in OBSERVE)
    wealth = log_wealth((total - 10 * pulls) / 20, pulls, (low - 10) / 20)
    np.testing.assert_allclose(wealth, math.log(20), atol=1e-3)


@pytest.mark.parametrize("policy", [jb.UCB(), jb.KLUCB(models.Gaussian())])
def test_rewards_of_unknown_spread_are_refused(policy):
    with pytest.raises(ValueError, match=r"low and high need rewards in \[0, 1\]"):
        jb.simulate(policy, jb.Gaussian([1, 0], 5), horizon=10, observe={"x": lambda run: run.low})
