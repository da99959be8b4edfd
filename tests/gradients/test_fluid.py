import jax
import numpy as np
import pytest
from scipy import optimize, special

import jaxbandits as jb


def balanced(index, means, horizon):
    """The regret when two arms' indices are equal, in float64."""

    def excess(pulls):
        return index(means[1], pulls, horizon) - index(means[0], horizon - pulls, horizon)

    return (means[0] - means[1]) * optimize.brentq(excess, 1, horizon / 2, xtol=1e-12)


def ucb(mean, pulls, horizon, alpha=2):
    return mean + np.sqrt(alpha * np.log(horizon) / pulls)


def moss(mean, pulls, horizon):
    return mean + np.sqrt(max(0, np.log(horizon / 2 / pulls)) / pulls)


def ucbv(mean, pulls, horizon):
    level = np.log(horizon) / pulls
    return mean + np.sqrt(2 * level * mean * (1 - mean)) + 3 * level


def klucb(mean, pulls, horizon):
    def excess(q):
        return pulls * special.rel_entr([mean, 1 - mean], [q, 1 - q]).sum() - np.log(horizon)

    return 1 if excess(1 - 1e-12) < 0 else optimize.brentq(excess, mean, 1 - 1e-12, xtol=1e-15)


def value_and_slopes(policy, means, horizon):
    regret = lambda inputs: jb.fluid_regret(*inputs, horizon=horizon)  # noqa: E731
    return jax.value_and_grad(regret)((policy, jb.Bernoulli(means)))


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("policy", "index"),
    [(jb.UCB(), ucb), (jb.MOSS(), moss), (jb.UCBV(), ucbv), (jb.KLUCB(), klucb)],
)
@pytest.mark.parametrize("horizon", [1e3, 1e12])
def test_matches_a_plain_root_finder(policy, index, horizon):
    means = np.array([0.9, 0.6])
    regret, (_, by_arms) = value_and_slopes(policy, means, horizon)
    assert regret == pytest.approx(balanced(index, means, horizon), rel=1e-4)
    ends = [[balanced(index, means + s * e, horizon) for s in (-1e-4, 1e-4)] for e in np.eye(2)]
    np.testing.assert_allclose(by_arms.p, np.diff(ends).ravel() / 2e-4, rtol=2e-3)


def test_the_gradient_by_the_policy():
    _, (slopes, _) = value_and_slopes(jb.UCB(), [0.9, 0.6], 1000)
    ends = [balanced(lambda *x, a=a: ucb(*x, a), [0.9, 0.6], 1000) for a in (1.999, 2.001)]
    assert slopes.alpha == pytest.approx((ends[1] - ends[0]) / 0.002, rel=1e-3)


def test_klucbs_scale_multiplies_log_t():
    def plain(scale):
        return balanced(lambda mean, pulls, t: klucb(mean, pulls / scale, t), [0.9, 0.6], 1000)

    regret, (slopes, _) = value_and_slopes(jb.KLUCB(scale=0.5), [0.9, 0.6], 1000)
    assert regret == pytest.approx(plain(0.5), rel=1e-4)
    assert slopes.scale == pytest.approx((plain(0.501) - plain(0.499)) / 0.002, rel=2e-3)


def test_ties_and_a_horizon_below_the_number_of_arms():
    regret, slopes = value_and_slopes(jb.UCB(), [0.5, 0.5], 1000)
    assert regret == 0 and np.isfinite(slopes[1].p).all()
    assert value_and_slopes(jb.UCB(), [0.9, 0.6], 1)[0] == pytest.approx(0.15)


def test_a_policy_without_an_index_is_refused():
    with pytest.raises(TypeError, match="use expected_regret"):
        jb.fluid_regret(jb.Thompson(), jb.Bernoulli([0.9, 0.6]), horizon=10)


def test_the_variance_is_free_of_an_offset():
    def ucbv(mean, pulls, horizon):
        level = np.log(horizon) / pulls
        return mean + np.sqrt(level / 2) + 3 * level

    found = jb.fluid_regret(jb.UCBV(), jb.Gaussian([3000.125, 3000], 0.5), horizon=1e5)
    assert found == pytest.approx(balanced(ucbv, [0.125, 0], 1e5), rel=4e-3)  # 2 floats of the gap


def test_indices_that_round_to_one_are_still_balanced():
    def rank(mean, pulls, horizon):
        """-log(1 - index), for an index within 1e-9 of 1."""
        return (np.log(horizon) / pulls - mean * np.log(mean)) / (1 - mean) - np.log(1 - mean)

    means = np.float32([0.99999, 0.9999]).astype(float)
    assert value_and_slopes(jb.KLUCB(), means, 1e5)[0] == pytest.approx(
        balanced(rank, means, 1e5), rel=1e-3
    )
    regret, (_, slopes) = value_and_slopes(jb.KLUCB(), [1, 0.5], 1e5)
    assert regret == pytest.approx(0.5) and slopes.p.tolist() == pytest.approx([1, -1])


def test_an_index_that_is_nan_at_the_horizon_is_an_error():
    class Late(jb.IndexPolicy):
        def index(self, stats):
            return stats.mean + ((stats.horizon - stats.t - 1) / stats.pulls) ** 0.5

    with pytest.raises(ValueError, match="NaN or infinite at t = horizon"):
        jb.fluid_regret(Late(), jb.Bernoulli([0.7, 0.4]), horizon=200)
