"""Thompson's Beta numbers against their exact law, as the kernel draws them."""

import jax
import numpy as np
import pytest
from scipy import special

from jaxbandits.compiler import HostKernel, Kernel
from jaxbandits.numerics import backend
from jaxbandits.numerics.paired_gammas import logit_of_beta
from jaxbandits.numerics.streams import Stream, key_words
from tests.support import assert_within_error

DRAWS = 10**6
LEVELS = np.array([2e-5, 1e-3, 0.05, 0.3, 0.5])[:, None]
SHAPES = {
    "whole": ([1, 1, 1, 2, 7, 1e5, 1, 2e9, 1e9], [1, 1, 900, 3, 2, 1e6, 2e9, 3, 1e9]),
    "small": (
        [0.5, 0.5, 0.05, 0.9, 40, 1.01, 3, 0.3, 1],
        [0.5, 0.5, 0.05, 2e4, 0.2, 1, 3, 5, 0.99],
    ),
}


def draw(shapes, position):
    a, b = shapes
    return logit_of_beta(a, b, Stream(key_words(0), position, span=32).spread(a.shape))


@pytest.fixture(scope="module")
def drawn():
    with backend.compiling_for(backend.KERNEL):
        kernel = Kernel(draw, tuple(np.ones((2, 9), np.float32)), np.uint32(0))
    compiled = HostKernel(kernel, 8).compile()
    return lambda shapes, count: compiled(shapes, np.arange(count, dtype=np.uint32))


@pytest.mark.parametrize("name", SHAPES)
def test_both_tails_follow_the_law_and_entries_are_independent(drawn, name):
    a, b = shapes = tuple(np.array(SHAPES[name], np.float32))
    logits, (a, b) = drawn(shapes, DRAWS), np.array(shapes, float)
    for sign, own, other in (1, a, b), (-1, b, a):
        # Half a float away from each cut, so that rounding to float32 moves no draw across it.
        cuts = special.logit(special.betaincinv(own, other, LEVELS)).astype(np.float32)
        edges = cuts + np.abs(np.spacing(cuts)).astype(float) / 2
        below = special.betainc(own, other, special.expit(edges))
        found = [(sign * logits <= cut).mean(axis=0) for cut in cuts]
        # A count of about 20 is skewed, and on this scale it is nearly normal.
        assert_within_error(*np.arcsin(np.sqrt([found, below])), 0.5 / DRAWS**0.5)
    assert_within_error(np.corrcoef(logits[:, :2].T)[0, 1], 0, DRAWS**-0.5)
    assert_within_error(np.corrcoef(logits[1:, 0], logits[:-1, 0])[0, 1], 0, DRAWS**-0.5)


@pytest.mark.every_jax
def test_xla_makes_the_same_draws(drawn):
    by_xla = jax.jit(jax.vmap(draw, (None, 0)))
    for shapes in SHAPES.values():
        shapes = tuple(np.array(shapes, np.float32))
        expected = by_xla(shapes, np.arange(2000, dtype=np.uint32))
        np.testing.assert_allclose(drawn(shapes, 2000), expected, 1e-4, 1e-4)
