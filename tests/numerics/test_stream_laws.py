"""A stream's gamma, beta and binomial numbers against SciPy's laws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxbandits.numerics.streams import Stream, key_words
from tests.support import assert_within_error

DRAWS = 50_000
CASES = {
    "gamma": (stats.gamma, [[0.2, 1, 1, 1e6]]),
    "beta": (stats.beta, [[0.5, 2, 2, 1e5], [2, 3, 3, 1e6]]),
    "binomial": (stats.binom, [[1, 9, 9, 300, 1.6e7, 1e9], [0.01, 0.4, 0.4, 0.99, 0.5, 2e-9]]),
}


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("spread", [False, True])
def test_entries_are_independent_and_have_their_laws(name, spread):
    law, arguments = CASES[name][0], np.array(CASES[name][1], np.float32)

    def draw(position):
        stream = Stream(key_words(0), position, span=1)  # as after every split that it allows
        return getattr(stream.spread(arguments.shape[1:]) if spread else stream, name)(*arguments)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        drawn = np.asarray(jax.jit(jax.vmap(draw))(jnp.arange(DRAWS)), float)
    law = law(*arguments.astype(float))
    cuts = law.ppf(np.array([0.01, 0.2, 0.5, 0.8, 0.999])[:, None])
    below = law.cdf(cuts)
    assert_within_error(
        (drawn[:, None] <= cuts).mean(0), below, np.sqrt(below * (1 - below) / DRAWS)
    )
    assert_within_error(np.corrcoef(drawn[:, 1], drawn[:, 2])[0, 1], 0, DRAWS**-0.5)


def test_edges_and_keys():
    stream = Stream(key_words(0), 0)
    found = jax.jit(stream.binomial)(jnp.array([0, 5, 5, 2.5, 5]), jnp.array([0.5, 0, 1, 0.5, 2]))
    np.testing.assert_array_equal(found, [0, 0, 5, np.nan, np.nan])
    keys = [*stream.spread((2,)).jax_key(), stream.split()[1].jax_key()]
    assert len({float(jax.random.uniform(key)) for key in keys}) == 3
