"""Calling a kernel, from NumPy and from a trace, and what the compiler refuses."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from jax import lax, random
from jax.extend import core
from jax.extend.random import threefry_2x32

from jaxbandits.compiler import DoesNotFit, HostKernel, Kernel, cache, host
from jaxbandits.compiler.ffi import call_in_trace
from jaxbandits.compiler.kernels import PASSES, optimised
from jaxbandits.numerics import backend
from jaxbandits.numerics.shortcuts import in_any_lane, memoised
from jaxbandits.numerics.streams import threefry

pytestmark = pytest.mark.every_jax

ONE = np.float32(1)


def compiled(function, shared, lanes, width=4):
    lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), lanes)
    return HostKernel(Kernel(function, shared, lane), width).compile()


def assert_same(found, expected):
    def same(x, y):
        assert x.dtype == y.dtype
        is_key = jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
        np.testing.assert_array_equal(*(map(random.key_data, (x, y)) if is_key else (x, y)))

    jax.tree.map(same, found, expected)


def mixed(shared, lane):
    (count, flags, key), (scale, flag) = lane, shared
    total = lax.fori_loop(0, count % 5, lambda _, x: x + 2**40, count)
    return {"total": total, "flags": flags ^ flag, "key": key, "scaled": scale * count}


def inputs_of_mixed(*batch, count):
    rng, shape = np.random.default_rng(0), (*batch, count)
    keys = random.wrap_key_data(rng.integers(2**32, size=(*shape, 2), dtype=np.uint32))
    lanes = rng.integers(2**50, size=shape), rng.random((*shape, 3)) < 0.5, keys
    return (rng.random(batch), rng.random(batch) < 0.5), lanes


def test_in_a_trace_under_jit_and_nested_vmap():
    with jax.enable_x64():
        shared, lanes = inputs_of_mixed(count=11)
        many, more = inputs_of_mixed(2, count=11)[0], inputs_of_mixed(3, count=11)[1]
        kernel, reference = compiled(mixed, shared, lanes), jax.vmap(mixed, (None, 0))

        def both(function):
            nested = jax.vmap(jax.vmap(function, (None, 0)), (0, None))
            return jax.jit(lambda a, b, c, d: (function(a, b), nested(c, d)))(
                shared, lanes, many, more
            )

        assert_same(both(lambda *x: call_in_trace(kernel, *x)), both(reference))


def test_a_constant_may_be_a_tracer_of_the_callers():
    lanes = np.arange(5, dtype=np.float32)

    def scaled(scale):
        return call_in_trace(compiled(lambda _, x: scale * x, (), lanes), (), lanes)

    assert_same(jax.jit(jax.vmap(scaled))(lanes), np.outer(lanes, lanes))


def test_closed_over_keys_and_python_numbers():
    key, lanes = random.key(2**31 - 7), np.arange(3, dtype=np.int32)

    def function(shift, x):
        return random.fold_in(key, x + shift), key, 2.5, True

    assert_same(compiled(function, 4, lanes)(4, lanes), jax.vmap(function, (None, 0))(4, lanes))


def test_no_lanes():
    lanes = np.zeros((0, 100_000), np.float32)
    kernel = compiled(lambda _, x: x + 1, (), lanes)
    assert_same(kernel((), lanes), lanes)
    assert_same(call_in_trace(kernel, (), lanes), lanes)


@pytest.mark.parametrize("shapes", [(2, (4, 3), 4), (3, (4, 2), 4), (3, (4, 3), 8)])
def test_arrays_of_other_shapes_are_not_read(shapes):
    shared, *lanes = (np.ones(shape, np.float32) for shape in (3, (4, 3), 4))
    kernel = compiled(lambda a, b: a + b[0] + b[1], shared, lanes)
    shared, *lanes = (np.ones(shape, np.float32) for shape in shapes)
    with pytest.raises(ValueError, match="shape"):
        kernel(shared, lanes)


def test_in_any_lane_sees_the_running_lanes_of_one_vector():
    def function(_, x):
        return lax.cond(x > 0, lambda: in_any_lane(x % 2 == 0), lambda: False)

    lanes = np.array([1, 2, 0, 1, 1, 0, 3, 1], np.int32)
    assert compiled(function, (), lanes)((), lanes).tolist() == [1, 1, 0, 1, 0, 0, 0, 0]


def test_subnormals_count_as_zero_in_the_call_alone():
    lanes = np.full(3, np.finfo(np.float32).tiny)
    assert not compiled(lambda scale, x: scale * x, ONE, lanes)(ONE / 4, lanes).any()
    assert (lanes / 4).view(np.int32).all()


def test_code_that_calls_the_c_library_is_linked():
    """A large memo is cleared by memset."""
    lanes = np.arange(1500, dtype=np.int32).reshape(3, 500)
    with backend.compiling_for(backend.KERNEL):
        kernel = compiled(lambda _, x: memoised(lambda x: (x + 1,), x)[0], (), lanes)
    assert_same(kernel((), lanes), lanes + 1)


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """The passes of each module that LLVM is given, with an empty cache in `tmp_path`."""
    seen = []

    def watched(source, machine, vectorise, passes):
        seen.append(passes)
        return optimised(source, machine, vectorise, passes)

    monkeypatch.setattr(host, "optimised", watched)
    own = {"compilation_cache_dir": str(tmp_path), "persistent_cache_min_compile_time_secs": 0}
    monkeypatch.setattr(
        cache,
        "jax",
        SimpleNamespace(
            config=SimpleNamespace(
                jax_enable_compilation_cache=True, **{f"jax_{name}": x for name, x in own.items()}
            )
        ),
    )
    return seen


def test_code_is_kept_on_disk_for_the_same_program_and_processor(compiles, tmp_path, monkeypatch):
    lanes = np.arange(3, dtype=np.float32)

    def check(factor, count):
        assert_same(compiled(lambda _, x: factor * x, (), lanes)((), lanes), factor * lanes)
        assert len(compiles) == count

    check(2, 1)
    check(2, 1)
    (entry,) = tmp_path.iterdir()
    check(3, 2)
    (other,) = set(tmp_path.iterdir()) - {entry}
    for count, damaged in enumerate([entry.read_bytes()[:-1], b"", other.read_bytes()], 3):
        entry.write_bytes(damaged)
        check(2, count)
        check(2, count)
    triple, _, features = host._host()
    monkeypatch.setattr(host, "_host", lambda: (triple, "", features))
    check(2, 6)
    cache.jax.config.jax_compilation_cache_dir = str(entry)  # which is no folder
    check(2, 7)


@pytest.mark.parametrize("width", [1, 8])
def test_a_draft_is_optimised_once_it_has_played_for_long(compiles, width):
    def function(count, x):
        words = np.uint32(1), np.uint32(2)
        return lax.fori_loop(0, count, lambda _, x: threefry(words, x), (x, x))

    lanes = np.arange(8, dtype=np.uint32)
    expected = np.split(threefry_2x32(np.uint32([1, 2]), np.tile(lanes, 2)), 2)
    target = host.host_target(width, ragged=False, brief=True)
    kernel = HostKernel(Kernel(function, 1, lanes[0]), target, draft=True).compile()
    assert "call {" in kernel.source
    np.testing.assert_array_equal(kernel(1, lanes), expected)
    assert compiles == [("sroa",)]
    kernel._seconds_left = 1e-9
    drafted = kernel(10**6, lanes)
    np.testing.assert_array_equal(kernel(10**6, lanes), drafted)
    assert compiles == [("sroa",), PASSES]


def printing(x):
    jax.debug.print("{}", x)
    return x


def with_a_reference(x):
    reference = jax.new_ref(x)
    reference[...] += 1
    return reference[...]


UNKNOWN = core.Primitive("unknown")
UNKNOWN.def_abstract_eval(lambda x: x)
REFUSED = {
    "pure_callback": lambda x: jax.pure_callback(np.sin, jax.ShapeDtypeStruct((), x.dtype), x),
    "debug_print": printing,
    "operation debug": lambda x: lax.while_loop(lambda x: x < 1, lambda x: printing(x) + 1, x),
    "operation .*ref": with_a_reference,
    "type float16": lambda x: x.astype(np.float16).astype(x.dtype),
    "bfloat16": lambda x: x.astype(jnp.bfloat16),
    "complex64": lambda x: abs(x * 1j),
    "int4": lambda x: x.astype(jnp.int4).astype(x.dtype),
    "key<rbg>": lambda x: random.uniform(random.key(x.astype(int), impl="rbg")),
    "type key<rbg>": lambda x: random.key_data(random.key(x.astype(int), impl="rbg")),
    "key<urbg>": lambda x: random.key(x.astype(int), impl="unsafe_rbg"),
    "fill": lambda x: jnp.take(random.split(random.key(0)), x.astype(int)),
    "unknown": lambda x: lax.cond(x > 0, UNKNOWN.bind, lambda x: x, x),
    "bitcast": lambda x: lax.bitcast_convert_type(x, np.uint8),
    "sort": lambda x: jnp.sort(jnp.full(2000, x)),
    "entries": lambda x: jnp.full(2**27, x).sum(),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(DoesNotFit, match=reason):
        HostKernel(Kernel(lambda _, x: REFUSED[reason](x), (), ONE), 4)


def test_keys_of_another_generator_are_refused_as_inputs_and_constants():
    key = random.key(0, impl="rbg")
    for function, shared in [(lambda key, _: key, key), (lambda *_: random.bits(key), ())]:
        with pytest.raises(DoesNotFit, match="rbg"):
            Kernel(function, shared, ONE)


@pytest.mark.parametrize(
    "triple, processor, width, words",
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 8, ["fpcr", "fmla"]),
        ("arm64-apple-darwin", "apple-m1", 4, ["fpcr", "fmla"]),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", 16, ["ldmxcsr", "zmm"]),
    ],
)
def test_it_assembles_for_other_processors(triple, processor, width, words):
    def function(table, x):
        arm = x.argmax()
        x = lax.while_loop(lambda x: x[arm] < 9, lambda x: x.at[arm].add(table[arm]), x)
        return jnp.log(x).max(), x > 0

    kernel = HostKernel(Kernel(function, *np.ones((2, 40), np.float32)), width, triple)
    machine = llvm.Target.from_triple(triple).create_target_machine(processor)
    assembly = machine.emit_assembly(optimised(kernel.source, machine)).lower()
    assert [word for word in words if word not in assembly] == []
