"""Elementary functions in float32 and float64, made of arithmetic and bit operations alone.

Each is right to a few ulp, whether or not products are fused into sums. Subnormals may count as 0.
"""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from math import inf, nan, pi
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import chebyshev

Pair = tuple[Any, Any]  # a sum of two floats, left undone so as to keep more digits

# The float32 polynomials are those of Cephes, which XLA also uses on CPUs.
_EXP = (0.5, 0.16666665459, 4.1665795894e-2, 8.3334519073e-3, 1.3981999507e-3, 1.98756915e-4)
_LOG = (
    (0.33333331174, -0.24999993993, 0.20000714765),
    (-0.16668057665, 0.14249322787, -0.12420140846),
    (0.1167699874, -0.1151461031, 7.0376836292e-2),
)
_LN2 = (0.693359375, -2.1219444005469057e-4), (0.6931471803691238, 1.9082149292705877e-10)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _pick(x: Array, single: Any, double: Any) -> Any:
    return single if x.dtype == np.float32 else double


def _tiny(x: Array) -> float:
    return _pick(x, 2.0**-126, 2.0**-1022)


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, _pick(x, np.int32, np.int64))


def _float(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, f"float{8 * bits.dtype.itemsize}")


def _where(condition: Array, a: Any, b: Any) -> Array:
    """Unlike `jnp.where`, this never lets a Python number in as a float64."""
    like = b if isinstance(a, int | float) else a
    a, b = (lax.full_like(like, v) if isinstance(v, int | float) else v for v in (a, b))
    return lax.select(condition, a, b)


def _signed(size: Array, sign: Array) -> Array:
    return _where(_bits(sign) < 0, -size, size)


def _clamp(low: float, x: Array, high: float) -> Array:
    return lax.clamp(x.dtype.type(low), x, x.dtype.type(high))


def _round(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


def _horner(x: Array, coefficients: Sequence[Any]) -> Array:
    return functools.reduce(lambda value, c: value * x + c, coefficients[::-1])


def _halves(x: Array) -> Pair:
    """Split the digits in two, so that products with the first half of any float are exact."""
    head = _float(_bits(x) & -(1 << _pick(x, 12, 27)))
    return head, x - head


def _add(large: Any, small: Array, rest: Any) -> Pair:
    total = large + small
    return total, (large - total) + small + rest


def _multiply(a: Pair, b: Pair) -> Pair:
    (a0, a1), (b0, b1) = _halves(a[0]), _halves(b[0])
    return _add(a0 * b0, a0 * (b1 + b[1]) + (a1 + a[1]) * (b[0] + b[1]), 0.0)


def _scale(x: Array, k: Array) -> Array:
    """x 2**k, by two factors so that it overflows and underflows where it should."""
    width, bias = _pick(x, (23, 127), (52, 1023))
    both = _bits(k + (2.0**width + 2 * bias))
    half = lax.shift_right_logical(both, both.dtype.type(1))
    return x * _float(half << width) * _float((both - half) << width)


def _reduce(x: Array) -> tuple[Array, Array, Array]:
    """k, a and b, where x = k log 2 + a + b and a has no rounding error."""
    x, (high, low) = _clamp(-_pick(x, 105, 750), x, _pick(x, 89, 710)), _pick(x, *_LN2)
    k = lax.floor(x * math.log2(math.e) + 0.5)
    return k, x - k * high, k * -low


def _exp_rest(r: Array) -> Array:
    """exp(r) - 1 - r, for |r| up to log(2) / 2."""
    return _horner(r, _pick(r, _EXP, [1 / math.factorial(n) for n in range(2, 14)])) * (r * r)


def exp(x: Array) -> Array:
    k, a, b = _reduce(x)
    r = a + b
    return _scale(_exp_rest(r) + r + 1, k)


def _exp_pair(x: Array, rest: Array) -> Array:
    """Its error before the last rounding is so small that a result which fits a float is exact."""
    k, a, b = _reduce(x)
    b += _clamp(-0.01, rest, 0.01)
    head, tail = _add(1.0, a, b + _exp_rest(a + b))
    return _scale(head + tail, k)


def exp2(x: Array) -> Array:
    x = _clamp(-_pick(x, 152, 1080), x, _pick(x, 129, 1025))
    k = _round(x)
    r = (x - k) * math.log(2)
    return _scale(_exp_rest(r) + r + 1, k)


def expm1(x: Array) -> Array:
    k, a, b = _reduce(_clamp(-40, x, inf))
    value = (1 - _scale(lax.full_like(x, 1), -k) + a) + (_exp_rest(a + b) + b)
    return _where(x == 0, x, _scale(value, k))


def tanh(x: Array) -> Array:
    grown = expm1(2 * _clamp(0, abs(x), 20))
    return _signed(grown / (grown + 2), x)


def _split(x: Array) -> Pair:
    """k and f, where x = 2**k (1 + f) and 1 + f is between √½ and √2."""
    width, root = _pick(x, (23, 0x3F3504F3), (52, 0x3FE6A09E667F3BCD))
    bits = _bits(x) - root
    k = lax.convert_element_type(bits >> width, np.int32).astype(x.dtype)
    return k, _float((bits & (1 << width) - 1) + root) - 1


def log(x: Array, extra: Array | None = None) -> Array:
    """The logarithm, with a small `extra` added before the last roundings."""
    (k, f), (high, low) = _split(x), _pick(x, *_LN2)
    small = k * low if extra is None else k * low + extra
    if x.dtype == np.float32:
        square = f * f
        cube = square * f
        value = (_horner(cube, [_horner(f, c) for c in _LOG]) * cube + small) + (f - 0.5 * square)
    else:
        s = f / (2 + f)
        z = s * s
        value = f - (s * (f - z * _horner(z, [2 / n for n in range(3, 23, 2)])) - small)
    edge = _where(x > -_tiny(x), -inf, lax.full_like(x, nan))
    return _where(x < _tiny(x), edge, _where(x < inf, value + k * high, x))


def log1p(x: Array) -> Array:
    total = 1 + x
    return _where(total == 1, x, log(total, ((1 - total) + x) / total))


def _log_pair(x: Array) -> Pair:
    """log(1 + f) is 2 atanh(s) for s = f / (2 + f), and the first two terms are kept as pairs."""
    (k, f), (high, low) = _split(x), _pick(x, *_LN2)
    s0, d0 = _halves(f / (2 + f))[0], _halves(2 + f)[0]
    s = _add(s0, (f - s0 * d0 - s0 * ((2 - d0) + f)) / (2 + f), 0.0)
    z = _multiply(s, s)
    series = z[0] * _horner(z[0], [2 / n for n in range(5, _pick(x, 15, 27), 2)])
    series = _add(2.0, *_multiply(z, _add(683 / 1024, series, -1 / 3072)))
    head, tail = _add(k * high, *_multiply(s, series))
    return _add(head, k * low, tail)


def power(x: Array, y: Array) -> Array:
    size, whole = abs(x), lax.floor(y) == y
    value = _exp_pair(*_multiply(_log_pair(size), (_clamp(-1e20, y, 1e20), 0.0)))
    edge = _where((size < 1) == (y < 0), inf, lax.full_like(x, 0))
    value = _where((size < _tiny(x)) | (size == inf), edge, _where((x < 0) & ~whole, nan, value))
    value = _where((_bits(x) < 0) & whole & (lax.floor(y / 2) != y / 2), -value, value)
    return _where((x == 1) | (y == 0), 1, _where((x != x) | (y != y), nan, value))


def cbrt(x: Array) -> Array:
    size = abs(x)
    root = exp(log(size) * (1 / 3))
    root -= (root - size / (root * root)) * (1 / 3)
    return _signed(_where(size < _tiny(x), 0, _where(size == inf, inf, root)), x)


@jnp.vectorize
def rem(x: Array, y: Array) -> Array:
    """Take away the largest |y| 2**k that fits, which is exact, until none does."""
    size, exponent = abs(y), -(1 << _pick(x, 23, 52))
    rest = lax.while_loop(
        lambda r: r >= size,
        lambda r: r - _float(_bits(size) + ((_bits(r) - _bits(size)) & exponent)),
        _where((abs(x) < inf) & (size >= _tiny(x)), abs(x), nan),
    )
    return _signed(rest, x)


def erfc(x: Array) -> Array:
    """The midpoint rule on its integral over a Gaussian, with a term for the integrand's pole."""
    step, count = _pick(x, (11 / 16, 6), (15 / 32, 13))
    size = _clamp(0, abs(x), 28)
    square, rest = _multiply((size, 0.0), (size, 0.0))
    nodes = [((n - 0.5) * step) ** 2 for n in range(count, 0, -1)]
    total = sum(2 * step / pi * math.exp(-node) / (node + square) for node in nodes)
    pole = _where(size < pi / step, 2 / (1 + exp(2 * pi / step * size)), 0)
    value = size * total * _exp_pair(-square, -rest) + pole
    return _where(x < 0, 2 - value, value)


def erf(x: Array) -> Array:
    terms = [2 / pi**0.5 / math.factorial(n) / (2 * n + 1) for n in range(_pick(x, 11, 19))]
    return _where(abs(x) < 1, x * _horner(-x * x, terms), _signed(1 - erfc(abs(x)), x))


@functools.cache
def _erf_inv_fit(a: float, degree: int) -> list[float]:
    """erf_inv(x) / x in powers of t = 1 - a + 2 a / √(4 + w), where w = -log(1 - x²)."""
    nodes = chebyshev.chebpts1(400)  # so many that their rounding errors average out
    product = np.exp(4 - (2 * a / (nodes + a - 1)) ** 2)
    tail = product / (2 + 2 * np.sqrt(1 - product))
    ratio = np.vectorize(statistics.NormalDist(0, 0.5**0.5).inv_cdf)(tail) / (2 * tail - 1)
    w = -np.log(4 * tail * (1 - tail))
    t = 1 - a * w / (w + 4 + 2 * np.sqrt(w + 4))
    basis = chebyshev.chebvander(t, degree).T
    fit: Any = np.zeros(1)
    for _ in range(2):  # the second pass fits what the first one lost to rounding
        weights = (basis * (ratio - np.polyval(fit[::-1], t))).sum(1) / (basis**2).sum(1)
        fit = np.polynomial.polynomial.polyadd(fit, chebyshev.cheb2poly(weights))
    return fit.tolist()


def erf_inv(x: Array) -> Array:
    a, degree = _pick(x, (3.625, 14), (2.921875, 37))
    w = -log((1 - x) * (1 + x))
    t = 1 - a * w / (w + 4 + 2 * lax.sqrt(w + 4))
    return x * _where(abs(x) == 1, inf, _horner(t, _erf_inv_fit(a, degree)))


@functools.cache
def _digits(width: int, count: int, inverse: bool) -> list[int]:
    """The first digits of π / 4, or of 2 / π, in base 2**width."""
    size = width * count + 32
    half = functools.reduce(lambda v, n: (1 << size) + v * n // (2 * n + 1), range(size, 0, -1), 0)
    number = (1 << 2 * size) // half if inverse else half // 2
    return [(number >> size - width * n) % 2**width for n in range(1, count + 1)]


@jnp.vectorize
def _quarter_turns(x: Array) -> Pair:
    """k and r, where x = k π / 2 + r up to whole turns. Only a large x enters the loop."""
    width, count, negligible = _pick(x, (12, 17, 2.0**-60), (26, 46, 2.0**-130))

    def add_digit(state: tuple[Array, ...]) -> tuple[Array, ...]:
        scaled, place, k, head, tail = state
        scaled, digit = scaled * 2.0**-width, lax.full_like(x, 0)
        for n, value in enumerate(_digits(width, count, True)):
            digit = _where(place == n, value, digit)
        for half in _halves(scaled):
            term = half * digit
            term -= 4 * _round(term * 0.25)
            larger = abs(head) > abs(term)
            head, tail = _add(_where(larger, head, term), _where(larger, term, head), tail)
            k, head = k + _round(head), head - _round(head)
        return scaled, place + 1, k, *_add(head, tail, 0.0)

    large, zero = (abs(x) > 2.0**width) & (abs(x) < inf), lax.full_like(x, 0)
    start: tuple[Array, ...] = (_where(large, x, 0), zero, zero, zero, zero)
    _, _, turns, head, _ = lax.while_loop(lambda s: abs(s[0]) > negligible, add_digit, start)
    k, r = _round(x * (2 / pi)), x
    for n, digit in enumerate(_digits(width, 5, False), 1):
        r -= k * (2.0 * digit / 2 ** (width * n))
    return _where(large, turns, k), _where(large, head * (pi / 2), _where(k == 0, x, r))


def _sine(k: Array, r: Array) -> Array:
    """sin(k π / 2 + r), for a whole k and |r| up to about π / 4."""
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(_pick(r, 12, 18))]
    k, z = k - 4 * lax.floor(k * 0.25), r * r
    sine = _where(r == 0, r, r + r * z * _horner(z, terms[3::2]))
    value = _where(abs(k - 2) == 1, _horner(z, terms[::2]), sine)
    return _where(k < 2, value, -value)


def cos(x: Array) -> Array:
    k, r = _quarter_turns(x)
    return _sine(k + 1, r)


def _tangent(k: Array, r: Array) -> Array:
    return _sine(k, r) / _sine(k + 1, r)


def _times_pi(x: Array) -> Pair:
    """The quarter turns of π x, up to half turns."""
    x -= _round(x)
    k = _round(2 * x)
    return k, (x - 0.5 * k) * pi


def atan2(y: Array, x: Array) -> Array:
    low, high = lax.min(abs(x), abs(y)), lax.max(abs(x), abs(y))
    t = _where(high == 0, 0, _where(low == inf, 1, low / high))
    s = _where(t > 0.5, (t - 1) / (t + 1), t)
    angle = s - s * s * s * _horner(-s * s, [1 / n for n in range(3, _pick(x, 23, 51), 2)])
    angle = _where(t > 0.5, pi / 4 + angle, angle)
    angle = _where(abs(y) > abs(x), pi / 2 - angle, angle)
    return _signed(_where(_bits(x) < 0, pi - angle, angle), y)


@functools.cache
def _lgamma_series(count: int) -> list[float]:
    """Of lgamma(2 + t) / -t in powers of -t: γ - 1, then (ζ(k) - 1) / k."""
    n, series = 1000, [np.euler_gamma - 1]
    for k in range(2, count):
        tail = (n / (k - 1) + 0.5 + k / (12 * n)) / n**k
        series.append((math.fsum(j**-k for j in range(2, n)) + tail) / k)
    return series


def lgamma(x: Array) -> Array:
    """Stirling's series, or for a small x the recurrence to the Taylor series around 2."""
    size, (limit, count, length) = abs(x), _pick(x, (5, 3, 13), (10, 8, 28))
    n, logarithm = _round(size), log(size)
    t = size - n
    product = _where(n == 0, size * (1 + size), _where(n == 1, size, 1))
    for j in range(2, limit):
        product = _where(n > j, product * (t + j), product)
    near = -t * _horner(-t, _lgamma_series(length)) + _where(n < 2, -log(product), log(product))
    terms = [b / (2 * j * (2 * j - 1)) for j, b in enumerate(_BERNOULLI[:count], 1)]
    rest = _horner(1 / (size * size), terms) / size + (math.log(2 * pi) - 1) / 2
    value = _where(n > limit, (size - 0.5) * (logarithm - 1) + rest, near)
    mirrored = -log(abs(_sine(*_times_pi(x))) / pi) - (logarithm + value)
    infinite = (x == inf) | (size < _tiny(x)) | (x == -n)
    return _where(infinite, inf, _where(x < 0, mirrored, value))


def digamma(x: Array) -> Array:
    """The recurrence up to the asymptotic series, and the reflection for a negative x."""
    z, (shift, count) = _where(x < 0, 1 - x, x), _pick(x, (5, 3), (10, 8))
    far = z + shift
    terms = [b / (2 * j) for j, b in enumerate(_BERNOULLI[:count], 1)]
    rest = (0.5 + _horner(1 / (far * far), terms) / far) / far
    value = log(far) - sum((1 / (z + j) for j in reversed(range(shift))), rest)
    value = _where(x < 0, value - pi / _tangent(*_times_pi(x)), value)
    return _where((x < 0) & (lax.floor(x) == x), nan, value)


def _half_exp(x: Array) -> Array:
    """Which is finite a little beyond where exp is."""
    root = exp(x / 2)
    return root / 2 * root


def sinh(x: Array) -> Array:
    grown = expm1(size := abs(x))
    return _signed(_where(size < 20, (grown + grown / (grown + 1)) / 2, _half_exp(size)), x)


def cosh(x: Array) -> Array:
    grown = exp(size := abs(x))
    return _where(size < 20, (grown + 1 / grown) / 2, _half_exp(size))


def asinh(x: Array) -> Array:
    size = abs(x)
    near = log1p(size + x * x / (1 + lax.sqrt(1 + x * x)))
    return _signed(_where(size < 2.0**28, near, log(size) + math.log(2)), x)


def acosh(x: Array) -> Array:
    near = log1p(x - 1 + lax.sqrt(x - 1) * lax.sqrt(x + 1))
    return _where(x < 2.0**28, near, log(x) + math.log(2))


def atanh(x: Array) -> Array:
    return _signed(log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{f.__name__: f for f in (exp, exp2, expm1, tanh, log, log1p, cbrt, rem)},
    **{f.__name__: f for f in (erf, erfc, erf_inv, cos, atan2, lgamma, digamma)},
    **{f.__name__: f for f in (sinh, cosh, asinh, acosh, atanh)},
    "asin": lambda x: atan2(x, lax.sqrt((1 - x) * (1 + x))),
    "acos": lambda x: atan2(lax.sqrt((1 - x) * (1 + x)), x),
    "pow": power,
    "logistic": lambda x: 1 / (1 + exp(-x)),
    "rsqrt": lambda x: 1 / lax.sqrt(x),
    "sin": lambda x: _sine(*_quarter_turns(x)),
    "tan": lambda x: _tangent(*_quarter_turns(x)),
    "atan": lambda x: atan2(x, lax.full_like(x, 1)),
}
