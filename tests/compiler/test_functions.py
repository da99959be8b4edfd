"""The compiler's elementary functions, against NumPy, SciPy and XLA."""

import itertools
import math

import jax
import numpy as np
import pytest
from jax import lax
from jax.extend.core import jaxprs_in_params
from scipy import special

from jaxbandits.compiler.functions import FUNCTIONS

COUNT = 6000
ALLOWED = {
    *("add", "sub", "mul", "div", "neg", "abs", "sqrt", "floor", "round", "min", "max", "clamp"),
    *("eq", "ne", "lt", "le", "gt", "ge", "select_n", "and", "or", "not", "while"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("convert_element_type", "bitcast_convert_type"),
}


def spread(rng, info):
    """Both signs of every normal size, and more of the sizes near 1."""
    wide, narrow = rng.uniform(info.minexp, info.maxexp, COUNT), rng.uniform(-26, 11, COUNT)
    sizes = rng.permutation(
        np.hstack([2**wide, 2**narrow, rng.uniform(0, 2, COUNT), rng.uniform(0, 30, COUNT)])
    )
    return [sizes * rng.choice([-1, 1], sizes.size)]


def pairs(rng, info):
    return spread(rng, info) + spread(rng, info)


def exponents(rng, info):
    return [np.hstack([*spread(rng, info), rng.uniform(-1.1, 1.1, COUNT) * info.maxexp])]


def powers(rng, info):
    """Results of every size, many with whole exponents."""
    (x,) = spread(rng, info)
    y = rng.uniform(-1.1, 1.1, x.size) * info.maxexp / np.log2(abs(x))
    return [x, np.where(rng.random(x.size) < 0.5, y.round(), y)]


def angles(rng, info):
    """With the floats nearest to multiples of π / 2, where the reduction cancels most."""
    multiples = np.round(2 ** rng.uniform(0, 30, COUNT)) * (np.pi / 2)
    hardest = 16367173 * 2.0**72 if info.bits == 32 else 6381956970095103 * 2.0**797
    return [np.hstack([*spread(rng, info), multiples, [hardest]])]


def unit(rng, info):
    return [np.hstack([*spread(rng, info), 1 - 2 ** -rng.uniform(0, info.nmant + 1, COUNT)])]


def double(function):
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


def lgamma(x):
    """SciPy's has only absolute accuracy around the roots at 1 and 2, where a series is used."""
    k, t = np.arange(2, 60), np.where(x < 1.5, x - 1, x - 2)
    series = t * (1 - np.euler_gamma + t * np.polyval((special.zetac(k) / k)[::-1], -t))
    near = series - np.where(x < 1.5, np.log(x), 0)
    return np.where((x > 0.5) & (x < 3), near, double(special.gammaln)(x))


def erf_inv(x):
    """A step of Newton's method removes SciPy's own error of a few ulp."""
    y = double(special.erfinv)(abs(x))
    erf, erfc = (double(np.vectorize(f))(y) for f in (math.erf, math.erfc))
    excess = np.where(y < 0.5, erf - abs(x), 1 - abs(x) - erfc)
    return np.sign(x) * np.where(y == np.inf, y, y - excess * np.exp(y * y) * np.pi**0.5 / 2)


def digamma(x):
    """SciPy's reflection loses digits near the poles, so it is done here in the wider type."""
    pi, rest = 4 * np.arctan(np.longdouble(1)), x - x.round()
    mirrored = double(special.digamma)(1 - x) - pi / np.tan(pi * np.where(rest, rest, np.nan))
    return np.where(x < 0, mirrored, double(special.digamma)(x))


# The reference, the arguments and the bound in ulp.
CASES = {
    "exp": (np.exp, exponents, 1.1),
    "exp2": (np.exp2, exponents, 1.5),
    "expm1": (np.expm1, exponents, 2),
    "log": (np.log, spread, 1.5),
    "log1p": (np.log1p, spread, 2),
    "pow": (np.power, powers, 1),
    "logistic": (special.expit, exponents, 3),
    "tanh": (np.tanh, spread, 3),
    "rsqrt": (lambda x: 1 / np.sqrt(x), spread, 2),
    "cbrt": (np.cbrt, spread, 1),
    "rem": (np.fmod, pairs, 0),
    "sin": (np.sin, angles, 3),
    "cos": (np.cos, angles, 3),
    "tan": (np.tan, angles, 4),
    "atan": (np.arctan, spread, 2),
    "atan2": (np.arctan2, pairs, 3),
    "asin": (np.arcsin, unit, 4),
    "acos": (np.arccos, unit, 4),
    "sinh": (np.sinh, exponents, 4),
    "cosh": (np.cosh, exponents, 4),
    "asinh": (np.arcsinh, spread, 4),
    "acosh": (np.arccosh, spread, 4),
    "atanh": (np.arctanh, unit, 4),
    "erf": (double(special.erf), spread, 4),
    "erfc": (double(np.vectorize(math.erfc)), spread, 6),
    "erf_inv": (erf_inv, unit, 6),
    "lgamma": (lgamma, spread, 8),
    "digamma": (digamma, spread, 6),
}
each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def strict():
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"), np.errstate(all="ignore"):
        yield


def arity(name):
    return 2 if name in ("pow", "rem", "atan2") else 1


def run(name, *arguments):
    """Arguments are repeated up to one length, so that each function is compiled once."""
    padded = [np.resize(x, 6 * COUNT) for x in arguments]
    return np.asarray(jax.jit(FUNCTIONS[name])(*padded))[: arguments[0].size]


def check_accuracy(name, dtype, evaluate):
    reference, draw, bound = CASES[name]
    info = np.finfo(dtype)
    if np.finfo(np.longdouble).eps >= info.eps:
        pytest.skip("The reference needs a wider type.")
    arguments = [x.astype(dtype) for x in draw(np.random.default_rng(0), info)]
    exact = reference(*(x.astype(np.longdouble) for x in arguments))
    value, rounded = evaluate(*arguments), exact.astype(dtype)
    finite, size = np.isfinite(rounded), abs(rounded)
    np.testing.assert_array_equal(value[~finite], rounded[~finite])
    if "gamma" in name:  # terms cancel near the roots, other than lgamma's at 1 and 2
        x = arguments[0]
        terms = np.where(x < 0, 1 + np.log1p(-x), name == "digamma")
        size = np.maximum(size, terms)
    allowed = np.where(size < 2 * info.tiny, 2 * info.tiny, bound * np.spacing(size))
    np.testing.assert_array_equal(arguments[0][finite & ~(abs(value - exact) <= allowed)], [])


@each_function
@each_type
def test_accuracy(name, dtype):
    check_accuracy(name, dtype, lambda *arguments: run(name, *arguments))


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "pow", "erfc"])
@each_type
def test_accuracy_without_fused_products(name, dtype):
    check_accuracy(name, dtype, lambda *xs: np.asarray(FUNCTIONS[name](*xs)))


@each_function
@each_type
def test_special_values_are_those_of_xla(name, dtype):
    sizes = np.array([0, 0.5, 1, 2, 3, 2000, np.finfo(dtype).max, np.inf, np.nan], dtype)
    arguments = np.array(list(itertools.product([*sizes, *-sizes], repeat=arity(name)))).T
    value, expected = run(name, *arguments), np.asarray(getattr(lax, name)(*arguments))
    if name == "digamma":  # older versions of JAX give NaN at 0
        expected = np.where(arguments[0] == 0, -1 / arguments[0], expected)
    near = 10 * np.finfo(dtype).eps
    np.testing.assert_allclose(value, expected, near, near if "gamma" in name else 0)
    zero = (expected == 0) & (name != "lgamma")
    np.testing.assert_array_equal(np.signbit(value[zero]), np.signbit(expected[zero]))


@each_type
def test_results_that_fit_a_float_are_exact(dtype):
    x, y = np.array(list(itertools.product(range(-25, 26), range(6)))).T
    np.testing.assert_array_equal(run("pow", x.astype(dtype), y.astype(dtype)), x**y)
    np.testing.assert_array_equal(run("cbrt", (x**3).astype(dtype)), x)
    np.testing.assert_array_equal(run("exp2", x.astype(dtype)), 2.0**x)
    np.testing.assert_array_equal(run("lgamma", np.array([1, 2], dtype)), 0)
    np.testing.assert_array_equal(run("exp", np.zeros(1, dtype)), 1)
    x = spread(np.random.default_rng(0), np.finfo(dtype))[0].astype(dtype)
    np.testing.assert_array_equal(run("pow", x, np.ones_like(x)), x)


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


@each_function
@each_type
def test_only_simple_operations_of_the_same_width_are_used(name, dtype):
    traced = jax.make_jaxpr(FUNCTIONS[name])(*[dtype(1)] * arity(name))
    assert traced.out_avals[0].dtype == dtype
    for equation in equations(traced.jaxpr):
        assert equation.primitive.name in ALLOWED
        for variable in (*equation.invars, *equation.outvars):
            assert variable.aval.shape == ()
            assert variable.aval.dtype.itemsize <= dtype().itemsize
