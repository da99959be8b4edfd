"""The duals on a device whose `log` and `exp` have only 13 good bits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits.numerics import backend, duals
from jaxbandits.numerics.descent import Solver
from tests import plain_klinf


def coarse(function):
    """Off by up to 2^-13, and differently for neighbouring arguments."""

    def stand_in(x):
        value = function(x)
        scrambled = jax.lax.bitcast_convert_type(value, jnp.uint32) * np.uint32(0x9E3779B1)
        return value * (1 + (scrambled.astype(float) * 2.0**-31 - 1) * 2.0**-13)

    return stand_in


@pytest.mark.slow_after_first
@pytest.mark.parametrize("name", ["upper", "klinf"])
@pytest.mark.parametrize("bounded", [False, True])
def test_solves_converge_to_what_the_functions_allow(monkeypatch, name, bounded):
    random = np.random.default_rng(0)
    weights = random.dirichlet(np.full(8, 0.5), 400)
    x = random.random((400, 8)) if bounded else random.uniform(-0.8, 0.9, (400, 8))
    mean, powers = (weights * x).sum(-1), np.abs(x) ** 1.7
    size = 10 ** random.uniform(-2.5, -0.3, 400)
    argument = size if name == "upper" else mean + (1 - mean) * size
    if bounded:
        sample, inputs = duals.Sample(weights, x, mean), (weights, x, argument)
    else:
        sample = duals.Sample(weights, x, mean, powers, np.full(400, 0.7))
        inputs = weights, x, powers, argument, 0.7
    expected = getattr(plain_klinf, f"{'bounded' if bounded else 'moment'}_{name}")(*inputs)

    def solve(sample, argument):
        return getattr(duals, name)(sample, argument, duals.cold(), Solver(200))

    for function in ("log", "exp", "log1p", "expm1"):
        monkeypatch.setattr(jnp, function, coarse(getattr(jnp, function)))
    with backend.compiling_for("tpu"):
        found = jax.jit(jax.vmap(solve))(sample, argument)
    assert found.converged.all()
    # A value passes through log, expm1 and the ray's exponentials, and is at most about 1.
    np.testing.assert_allclose(found.value, expected, rtol=0, atol=4 * 2.0**-13)
