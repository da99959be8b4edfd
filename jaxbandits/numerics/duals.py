"""The duals of KL_inf and of its inverse, for rewards in [0, 1] or with E|X|^p ≤ 1.

All four are written on one box. A point (u, s) names multipliers by a ray from the origin and by
the share s in [0, 1] of the way along it to the edge of the feasible region. With the ray's
`tilt` of each reward,

    KL_inf(x) = max of L = E log(1 + s tilt),         for the rays of the target x,
    upper(C)  = min of (length / s) (1 - exp(L - C)),  for the rays of the target 0.

On [0, 1] there is one ray: tilt = (x - X) / length, and length = 1 - x. Under a moment bound the
ray u = log y ends where the optimal law gains an atom at y. With price = 1 / (p y^ε),
tilt = (x - X + price (|X|^p - 1)) / length, and length = ε y / p + price - x.

Both are centred, so that log1p and expm1 keep small divergences and levels accurate in float32.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from .derivatives import one_unless_differentiated
from .descent import Expansion, Minimum, Pair, Solver, minimise
from .elementary import log1p

_LEAST_SHARE = 1e-10
_NO_LAW = -1.001  # every law in either class has a mean above this
FIRST_ORDER_ONLY = (
    "the envelope theorem gives KL_inf and its inverse first derivatives only; "
    "take a difference of jax.grad at two nearby values"
)


class Sample(NamedTuple):
    """Weighted rewards in the class's own units. `powers` and `epsilon` are None on [0, 1]."""

    weights: Array  # they sum to 1
    values: Array
    mean: Array
    powers: Array | None = None  # |values|^p, or its mean over a bin
    epsilon: Array | None = None

    @property
    def excess(self) -> Array:
        """By how much the sample's moment is above the bound."""
        if self.powers is None:
            return -jnp.ones_like(self.mean)
        return jnp.sum(self.weights * (self.powers - 1), axis=-1)


class Optimum(NamedTuple):
    """The multipliers, and the optimal law: weights on the rewards and on one more atom."""

    multipliers: Array
    weights: Array
    atom: Array
    mass: Array


class _Ray(NamedTuple):
    tilt: Array
    length: Array
    price: Array
    atom: Array
    turn: Array | None  # the derivative of tilt by u
    growth: Array  # the derivative of log length by u
    bend: Array  # the curvature of the region's edge


class _Sums(NamedTuple):
    """L, the mean size of its terms, and the first two moments of their derivatives."""

    value: Array
    size: Array
    s: Array
    ss: Array
    u: Array
    us: Array
    uu: Array


def cold() -> Pair:
    """A start that asks for the solver's own guess."""
    return jnp.zeros(()), jnp.zeros(())


def klinf(sample: Sample, target: Array, start: Pair, solver: Solver) -> Minimum:
    """KL_inf, and the dual point that attains it."""
    inside = (target <= sample.mean) & (sample.excess <= 0)
    skip = inside | (target >= 1)
    target = jnp.where(skip, 0, target)

    def expand(point: Pair) -> Expansion:
        ray = _ray(sample, target, point[0])
        sums = _sums(sample, ray, point[1])
        mass = point[1] * sums.s
        curvature = (sums.uu + jnp.maximum(mass, 0) * ray.bend / ray.length, sums.us, sums.ss)
        gradient = (-sums.u, -sums.s)
        return _expansion(sample, point, -sums.value, sums.size, gradient, curvature, mass)

    first = _into_box(sample, _klinf_start(sample, target, start))
    point, value, converged = minimise(expand, first, solver, skip, -math.inf)
    value = jnp.where(inside, 0, jnp.where(skip, jnp.inf, jnp.maximum(-value, 0)))
    return Minimum(_kept(converged & ~skip, point), value, converged)


def klinf_slope(sample: Sample, target: Array, found: Minimum) -> Array:
    """The derivative of KL_inf by its target: the multiplier of the mean."""
    u, share = found.point
    return share / _ray(sample, jnp.where(share > 0, target, 0), u).length


def upper(sample: Sample, level: Array, start: Pair, solver: Solver) -> Minimum:
    """The largest mean within `level` of the sample, or 1 if the class has no law so near."""
    zero = jnp.zeros_like(level)
    skip = (level == 0) | (level == jnp.inf)

    def expand(point: Pair) -> Expansion:
        share = point[1]
        ray = _ray(sample, zero, point[0])
        sums = _sums(sample, ray, share)
        reach, lost = ray.length / share, -jnp.expm1(sums.value - level)
        kept = jnp.exp(sums.value - level)
        value, scale, mass = reach * lost, reach * kept, lost + kept * share * sums.s
        gradient = (value * ray.growth - scale * sums.u, -reach * mass / share)
        ridge = 1 + 4 * jnp.finfo(level.dtype).eps  # a variance may round to below 0
        curvature = (
            scale * (ridge * sums.uu - sums.u**2) + jnp.maximum(mass, 0) * ray.bend,
            scale * (sums.us - sums.u * sums.s),
            scale * (ridge * sums.ss - sums.s**2),
        )
        size = scale * sums.size + jnp.abs(value)
        return _expansion(sample, point, value, size, gradient, curvature, mass)

    first = _into_box(sample, _upper_start(sample, level, start))
    point, value, converged = minimise(expand, first, solver, skip, _NO_LAW)
    found = ~skip & ~(value < _NO_LAW)
    otherwise = jnp.where((level == 0) & (sample.excess <= 0), sample.mean, 1)
    value = jnp.where(found, jnp.minimum(value, 1), otherwise)
    return Minimum(_kept(converged & found, point), value, converged)


def upper_of_mirror(sample: Sample, level: Array, start: Pair, solver: Solver) -> Minimum:
    """`upper` from cold, for the reflection that maps the class onto itself."""
    ends = 1 if sample.powers is None else 0
    mirrored = sample._replace(values=ends - sample.values, mean=ends - sample.mean)
    return upper(mirrored, level, cold(), solver)


def _kept(useful: Array, point: Pair) -> Pair:
    return jnp.where(useful, point[0], 0), jnp.where(useful, point[1], 0)


def _ray(sample: Sample, target: Array, u: Array) -> _Ray:
    zero, epsilon = jnp.zeros_like(u), sample.epsilon
    if sample.powers is None or epsilon is None:
        tilt = (target - sample.values) / (1 - target)
        return _Ray(tilt, 1 - target, zero, zero + 1, None, zero, zero)
    order, atom = 1 + epsilon, jnp.exp(u)
    price = jnp.exp(-epsilon * u) / order
    length = (1 - target) + (epsilon * jnp.expm1(u) + jnp.expm1(-epsilon * u)) / order
    growth, inverse = epsilon * (atom / order - price) / length, 1 / length
    cost = price * inverse * (sample.powers - 1)
    tilt = (target - sample.values) * inverse + cost
    return _Ray(tilt, length, price, atom, -epsilon * cost - growth * tilt, growth, epsilon * atom)


def _gain(ray: _Ray, share: Array) -> Array:
    """s tilt. The tilt is at least -1, but for rounding."""
    return jnp.where(ray.tilt < -1, -share, share * ray.tilt)


def _sums(sample: Sample, ray: _Ray, share: Array) -> _Sums:
    gain = _gain(ray, share)
    log, inverse = log1p(gain), 1 / (1 + gain)
    by_s = ray.tilt * inverse
    # Near a pole, the rounding of the gain outweighs that of its logarithm.
    terms = [log, jnp.maximum(jnp.abs(log), -gain * inverse), by_s, by_s * by_s]
    if ray.turn is not None:
        by_u = share * ray.turn * inverse
        terms += [by_u, by_u * by_s, by_u * by_u]
    sums = [jnp.sum(sample.weights * term, axis=-1) for term in terms]
    return _Sums._make(sums + [jnp.zeros_like(share)] * (len(_Sums._fields) - len(terms)))


def _box(sample: Sample) -> tuple[Pair, Pair]:
    """It stops short of s = 1, where a reward at the atom has a pole, and of overflow in u."""
    precision = jnp.finfo(sample.mean.dtype)
    zero, far = jnp.zeros_like(sample.mean), 0.4 * math.log(precision.max)
    low, high = zero + _LEAST_SHARE, zero + (1 - 8 * float(precision.eps))
    if sample.epsilon is None:
        return (zero, low), (zero, high)
    return (-far / sample.epsilon, low), (zero + far, high)


def _into_box(sample: Sample, point: Pair) -> Pair:
    low, high = _box(sample)
    return jnp.clip(point[0], low[0], high[0]), jnp.clip(point[1], low[1], high[1])


def _expansion(
    sample: Sample,
    point: Pair,
    value: Array,
    size: Array,
    gradient: Pair,
    curvature: tuple[Array, Array, Array],
    mass: Array,
) -> Expansion:
    (u, share), precision = point, jnp.finfo(value.dtype)
    # Near a pole the law's weights sum to 1 - mass > 1. Newton's step for the reciprocal of that
    # sum leaves the pole at once, where the usual one only doubles the distance.
    uu, us, ss = (entry / jnp.maximum(1 - mass, 1) for entry in curvature)
    tiny = precision.tiny / precision.eps
    stride = 0 if sample.epsilon is None else jnp.minimum(2 - jnp.minimum(u, 0), 2 / sample.epsilon)
    return Expansion(
        value,
        size,
        gradient,
        (jnp.maximum(uu, tiny), us, jnp.maximum(ss, tiny)),
        low=_into_box(sample, (u - stride, share / 8)),
        high=_into_box(sample, (u + stride, jnp.ones_like(share))),
        trusted=share - (1 - share) / 2,  # a longer retreat may be from a light reward's pole
    )


def _klinf_start(sample: Sample, target: Array, start: Pair) -> Pair:
    # Outside the class, a low target sends u down to a plateau, which no step would leave again.
    start = _kept(sample.excess <= 0, start)
    warm = start[1] > 0
    share = jnp.where(warm, start[1], 0.5)
    if sample.epsilon is None:
        return start[0], share
    # L rises from s = 0 only on rays with gap + price × excess > 0, so start on one of those.
    gap, excess, order = target - sample.mean, sample.excess, 1 + sample.epsilon
    neutral = jnp.log(jnp.abs(excess / (order * gap))) / sample.epsilon
    margin, u = jnp.log(order) / sample.epsilon, start[0]
    guess = _past_valley(sample, jnp.fmax(u, neutral + margin), _variance(sample) / gap)
    u = jnp.where((excess < 0) & (~warm | (u < neutral)), guess, u)
    u = jnp.where((gap < 0) & (excess > 0) & (u > neutral), neutral - margin, u)
    return u, share


def _upper_start(sample: Sample, level: Array, start: Pair) -> Pair:
    warm = start[1] > 0
    if sample.epsilon is None:
        return start[0], jnp.where(warm, start[1], jnp.minimum(4 * jnp.sqrt(level), 0.5))
    # At a small level, the spare moment goes to an atom of about that mass.
    u = jnp.log1p(jnp.maximum(-sample.excess, 0) / level) / (1 + sample.epsilon)
    u = _past_valley(sample, u, jnp.sqrt(_variance(sample) / (2 * level)))
    return jnp.where(warm, start[0], u), jnp.where(warm, start[1], 0.5)


def _variance(sample: Sample) -> Array:
    return jnp.sum(sample.weights * (sample.values - sample.mean) ** 2, axis=-1)


def _past_valley(sample: Sample, u: Array, atom: Array) -> Array:
    """Above order 2 the variance sets the atom, beyond a bent valley that is slow to walk."""
    assert sample.epsilon is not None
    return jnp.where((sample.epsilon > 1) & (sample.excess < 0), jnp.fmax(u, jnp.log(atom) + 1), u)


def _klinf_at(sample: Sample, target: Array, point: Pair) -> Array:
    solved = point[1] > 0
    ray = _ray(sample, jnp.where(solved, target, 0), point[0])
    return jnp.sum(sample.weights * jnp.log1p(_gain(ray, point[1])))


def _upper_at(sample: Sample, level: Array, point: Pair) -> Array:
    solved = point[1] > 0
    share, zero = jnp.where(solved, point[1], 0.5), jnp.zeros_like(level)
    exponent = _klinf_at(sample, zero, (point[0], share)) - jnp.where(solved, level, 1)
    value = -_ray(sample, zero, point[0]).length / share * jnp.expm1(exponent)
    return jnp.where(solved, value, jnp.where((level == 0) & (sample.excess <= 0), sample.mean, 1))


def _by_envelope(
    objective: Callable[[Sample, Array, Pair], Array],
) -> Callable[[Sample, Array, Minimum], Minimum]:
    """Give a solution its derivative. The box is fixed, so that is the objective's there."""

    @jax.custom_jvp
    def value(sample: Sample, argument: Array, found: Minimum) -> Array:
        return found.value

    @value.defjvp
    def jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
        once, found = one_unless_differentiated(primals, FIRST_ORDER_ONLY), primals[2]
        _, change = jax.jvp(lambda s, a: objective(s, a, found.point), primals[:2], tangents[:2])
        return found.value, change * jnp.where(found.converged, once, jnp.nan)

    return lambda sample, argument, found: found._replace(value=value(sample, argument, found))


moving_klinf = _by_envelope(_klinf_at)
_moving_upper = _by_envelope(_upper_at)


def differentiable_klinf(sample: Sample, target: Array, solver: Solver) -> Minimum:
    return moving_klinf(sample, target, klinf(*stop_gradient((sample, target)), cold(), solver))


def differentiable_upper(sample: Sample, level: Array, solver: Solver) -> Minimum:
    return _moving_upper(sample, level, upper(*stop_gradient((sample, level)), cold(), solver))


def klinf_optimum(sample: Sample, target: Array, found: Minimum) -> Optimum:
    share = found.point[1]
    ray = _ray(sample, jnp.where(share > 0, target, 0), found.point[0])
    multipliers = share / ray.length * jnp.stack([jnp.ones_like(share), ray.price])
    known = found.converged & jnp.isfinite(found.value)
    return _optimum(sample, ray, share, jnp.zeros_like(share), multipliers, known)


def upper_optimum(sample: Sample, level: Array, found: Minimum) -> Optimum:
    share, zero = found.point[1], jnp.zeros_like(level)
    ray = _ray(sample, zero, found.point[0])
    multipliers = jnp.stack([ray.length / share - ray.price, jnp.where(share > 0, ray.price, 0)])
    known = (share > 0) | ((level == 0) & (sample.excess <= 0))
    exponent = _klinf_at(sample, zero, found.point) - level
    return _optimum(sample, ray, share, exponent, multipliers, known)


def _optimum(
    sample: Sample, ray: _Ray, share: Array, exponent: Array, multipliers: Array, known: Array
) -> Optimum:
    gain = _gain(ray, share)
    weights = sample.weights * jnp.exp(exponent) / (1 + gain)
    mass = jnp.sum(weights * gain) - jnp.expm1(exponent)  # 1 - Σ weights, without cancellation
    mass = jnp.where(share >= _box(sample)[1][1], jnp.maximum(mass, 0), 0)
    total = weights.sum() + mass
    optimum = Optimum(multipliers, weights / total, ray.atom, mass / total)
    return jax.tree.map(lambda field: jnp.where(known, field, jnp.nan), optimum)
