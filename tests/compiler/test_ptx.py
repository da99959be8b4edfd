"""What a card is given. `scripts/compile-for-gpu` has NVIDIA's assembler read it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits.compiler import DoesNotFit, Kernel, PtxKernel
from jaxbandits.compiler.functions import FUNCTIONS
from jaxbandits.engine.execution import compiling
from tests.engine import cards


def text(function, *lane, lanes=8, capability=7.5):
    return PtxKernel(Kernel(lambda _, x: function(*x), (), lane), lanes, capability).ptx


@pytest.mark.parametrize("capability", [5.2, 12.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_is_rounded_exactly_and_fused_only_where_the_compiler_says(dtype, capability):
    def function(x, y):
        return jnp.sqrt(x) / y, 1 / jnp.sqrt(y), (twice := x * y) + y, twice, x * x + y

    with jax.enable_x64(True):
        ptx = text(function, dtype(1), dtype(1), capability=capability)
    found = re.findall(r"\b(div|sqrt|rsqrt|rcp|mul|add|fma)(\S*?)(?:\.ftz)?\.f\d\d", ptx)
    # ptxas may fuse a product and a sum, unless they name their rounding.
    assert {rounding for _, rounding in found} == {".rn"}
    assert [name for name, _ in found].count("fma") == 1
    assert {"div", "sqrt", "mul", "add"} <= {name for name, _ in found}
    assert int(re.findall(r"\.target sm_(\d+)", ptx)[0]) <= 10 * capability


@pytest.mark.slow_after_first
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_library_is_called(dtype):
    def function(x, y):
        whole = x.astype(int)
        others = x % y, x**y, jnp.maximum(x, y), jnp.round(x), whole // y.astype(int)
        names = {"exp", "log", "log1p", "tanh", "erf", "lgamma", "sin"} & set(FUNCTIONS)
        return *others, *(getattr(jax.lax, name)(x) for name in sorted(names))

    with jax.enable_x64(dtype is np.float64):
        assert not re.search(r"\bcall\b|\.extern|\.func", text(function, dtype(1), dtype(1)))


def test_operands_of_every_kind_reach_their_threads():
    def function(shared, lane):
        key, flag, none, rows, again = lane
        picked = jnp.where(flag & shared["flag"], rows[1], again[0]) * shared["scale"]
        return jax.random.split(key), ~flag, none, picked, rows, rows

    shared = {"flag": np.array(True), "scale": np.float32(2), "none": np.zeros(0, np.int32)}
    rows, keys = jnp.arange(130 * 6.0).reshape(130, 2, 3), jax.random.split(jax.random.key(0), 130)
    lanes = keys, jnp.arange(130) % 3 == 0, jnp.zeros((130, 0)), rows, rows
    kernel = Kernel(function, shared, jax.tree.map(lambda x: x[0], lanes))
    with cards.pretended():
        found = jax.jit(compiling.PtxKernel(kernel, 130, 9.0))(shared, lanes)
    for one, other in zip(found, jax.vmap(function, (None, 0))(shared, lanes), strict=True):
        assert one.shape == other.shape and (one == other).all()


def test_what_is_too_large_for_a_card_is_refused():
    assert "__local_depot" in text(jnp.cumsum, np.zeros(4000, np.float32))
    with pytest.raises(DoesNotFit, match=r"a thread needs 20,0\d\d bytes"):
        text(jnp.cumsum, np.zeros(5000, np.float32))
    with pytest.raises(DoesNotFit, match="it passes 514 arrays"):
        text(lambda *x: x, *np.zeros(257, np.float32))
    with pytest.raises(DoesNotFit, match="2,147,483,648 entries"):
        text(jnp.sum, np.zeros(2**11, np.float32), lanes=2**20)
