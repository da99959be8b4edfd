"""The probabilities by which a trial compares arms, against SciPy's distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxbandits.models import posteriors
from jaxbandits.models.comparisons import Comparison
from tests.stopping import plain_trial as plain

# For each posterior: SciPy's law, and cases of a margin and three arms' parameters.
CASES = {
    posteriors.BetaPosterior: (
        stats.beta,
        [
            (0.05, [31, 40, 26], [71, 62, 80]),
            (0.05, [0.5, 0.5, 1.5], [10.5, 3.5, 60.5]),  # poles at 0
            (0.1, [21, 9, 1], [1, 1, 1]),  # jumps at 1
            (0.3, [0.05, 0.05, 2.05], [0.05, 4.05, 0.05]),
            (0.01, [3e5, 4, 310], [7e5, 8, 690]),  # a thousand times narrower
            (2e-4, [1e4, 1.02e4, 1.01e4], [1e6, 1e6, 1e6]),
        ],
    ),
    posteriors.StudentPosterior: (
        lambda centre, scale, df: stats.t(df, centre, scale),
        [
            (3, [50, 52, 49], [2, 0.01, 9], [1, 2, 1]),
            (0.5, [1e5, 1e5 + 0.25, 1e5 - 0.5], [0.2, 0.3, 0.25], [30, 3, 1e6]),
        ],
    ),
    posteriors.NormalPosterior: (
        lambda total, count, std: stats.norm(total / count, std / count**0.5),
        [(0.4, [10, 300, -1], [20, 1000, 2], [1, 1, 1])],
    ),
    posteriors.GammaPosterior: (
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        [(0.3, [0.5, 3.5, 40.5], [2, 9, 100])],
    ),
    posteriors.InverseGammaPosterior: (
        lambda shape, rate: stats.invgamma(shape, scale=rate),
        [(1.0, [1, 5, 200], [2, 12, 450])],
    ),
}


@jax.jit
def figures(posterior, margin, among):
    arms, control = Comparison.of(posterior), jnp.int32(0)
    return arms.best(among), arms.beats(control, among), *arms.within(margin, control, among)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("kind", CASES, ids=lambda kind: kind.__name__)
def test_each_probability_is_within_1e_4(kind):
    law_of, cases = CASES[kind]
    for margin, *parameters in cases:
        laws = [law_of(*each) for each in zip(*parameters, strict=True)]
        posterior = kind(*(jnp.array(each, float) for each in parameters))
        for among in np.array([[1, 1, 1], [1, 0, 1]], bool):
            best, beats, not_above, near, all_near = figures(posterior, float(margin), among)
            active = [laws[arm] for arm in np.flatnonzero(among)]
            pairs = [
                (best[among], plain.best(active)),
                (all_near, plain.all_near(active, margin)),
                (beats[2], 1 - plain.not_above(laws[2], laws[0], 0)),
                (not_above[2], plain.not_above(laws[2], laws[0], margin)),
                (near[2], plain.near(laws[2], laws[0], margin)),
            ]
            for found, expected in pairs:
                np.testing.assert_allclose(found, expected, 0, 1e-4, err_msg=str(parameters))
