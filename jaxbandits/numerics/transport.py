"""The least transportation cost of giving two samples one mean u, for the classes of `duals`.

The cost KL_inf⁻(leader, u) + ratio × KL_inf(rival, u) is convex in u, and the duals' multipliers
give its slope. A place from 0 to 1 names each u, from the weightier sample's mean to the other's.
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from . import duals
from .descent import Minimum, Pair, Solver, solve_each
from .duals import Sample

_STEPS = 200

Move = tuple[Sample, Array, Array]  # a sample, its target, and the length of their unit


class Transport(NamedTuple):
    place: Array
    leader: Minimum  # each one's KL_inf there
    rival: Minimum
    converged: Array


class _Search(NamedTuple):
    found: Transport
    slope: Array
    bracket: Pair
    trial: Array
    strides: Pair  # the last two
    taken: Array


class _Path(NamedTuple):
    """Two samples, and the means among which they meet."""

    leader: Sample
    rival: Sample
    ends: Pair  # the rival's and the leader's
    leader_first: Array
    sign: Array  # -1 if the rewards have been reflected

    @staticmethod
    def between(leader: Sample, rival: Sample, ratio: Array) -> "_Path":
        if leader.powers is not None:  # data outside the class may meet outside their means
            inside = (leader.excess <= 0) & (rival.excess <= 0)
            ends = jnp.where(inside, rival.mean, -1), jnp.where(inside, leader.mean, 1)
            return _Path(leader, rival, ends, ratio < 1, jnp.ones_like(leader.mean))
        high = (
            leader.mean + ratio * rival.mean > (1 + ratio) / 2
        )  # floats are finer near 0 than near 1

        def reflected(sample: Sample) -> Sample:
            values = jnp.where(high, 1 - sample.values, sample.values)
            return Sample(sample.weights, values, jnp.sum(sample.weights * values))

        leader, rival = reflected(leader), reflected(rival)
        ends = rival.mean, leader.mean
        return _Path(leader, rival, ends, ratio < 1, jnp.where(high, -1.0, 1.0))

    def shares(self, place: Array) -> Pair:
        """How much of the way the leader goes, and the rival."""
        down, up = (
            jnp.where(self.leader_first, *x) for x in [(place, 1 - place), (1 - place, place)]
        )
        return down, up

    def mean_at(self, place: Array) -> Array:
        down, up = self.shares(place)
        return down * self.ends[0] + up * self.ends[1]

    def moves(self, place: Array) -> list[Move]:
        """Each one's move as a rise of its mean."""
        mean = self.mean_at(place)

        def move(sample: Sample, sign: Array) -> Move:
            if sample.powers is not None:
                origin, unit = jnp.zeros_like(mean), sign
            else:  # measured from u, so that no digit of a small distance to the end is lost
                room = jnp.where(sign > 0, 1 - mean, mean)
                origin, unit = mean, sign * jnp.maximum(room, 1e-15)
            values, own, target = ((x - origin) / unit for x in (sample.values, sample.mean, mean))
            return sample._replace(values=values, mean=own), target, jnp.abs(unit)

        return [move(self.leader, -self.sign), move(self.rival, self.sign)]


def least_cost(
    leader: Sample, rival: Sample, ratio: Array, solver: Solver, skip: Array
) -> Transport:
    """Secant steps on the slope, with bisection whenever they stray or stall."""
    path, eps = _Path.between(leader, rival, ratio), float(jnp.finfo(ratio.dtype).eps)
    length = path.sign * (path.ends[1] - path.ends[0])

    def attempt(search: _Search) -> _Search:
        last, place = search.found, search.trial

        def solve(problem: tuple[Move, Pair]) -> tuple[Minimum, Array]:
            (sample, target, unit), start = problem
            found = duals.klinf(sample, target, start, solver)
            return found, duals.klinf_slope(sample, target, found) * length / unit

        # From the solution for a distant mean, a solver may stall under a moment bound.
        near = jnp.abs(place - last.place) < jnp.minimum(place, 1 - place) / 10
        starts = [
            jax.tree.map(lambda x: jnp.where(near, x, 0), each.point)
            for each in (last.leader, last.rival)
        ]
        problems = zip(path.moves(place), starts, strict=True)
        both = solve_each(solve, jax.tree.map(lambda *x: jnp.stack(x), *problems))  # one solver
        (down, fall), (up, rise) = (jax.tree.map(itemgetter(side), both) for side in (0, 1))
        slope = jnp.where(jnp.isinf(up.value), jnp.inf, ratio * rise - fall)
        slope = jnp.where(jnp.isinf(down.value), -jnp.inf, slope)
        slope = jnp.where(path.leader_first, -slope, slope)
        low = jnp.where(slope < 0, place, search.bracket[0])
        high = jnp.where(slope < 0, search.bracket[1], place)

        # At first, each cost is taken for a parabola about its own mean.
        shares = path.shares(place)
        parabolas = fall / shares[0] + ratio * rise / shares[1]
        secant = (slope - search.slope) / (place - last.place)
        trial = place - slope / jnp.where(search.taken == 0, parabolas, secant)
        sound = (low < trial) & (trial < high) & (jnp.abs(trial - place) < search.strides[0] / 2)
        trial = jnp.where(sound, trial, (low + high) / 2)

        # By convexity, the least cost is within |slope| × the bracket of this one.
        cost = down.value + ratio * up.value
        close = (jnp.abs(slope) * (high - low) <= eps**0.5 / 8 * cost) & jnp.isfinite(cost)
        finest = eps * jnp.maximum(high, jnp.abs(path.mean_at(place)) / length / 2)
        found = Transport(place, down, up, close | (high - low <= finest))
        strides = search.strides[1], jnp.abs(trial - place)
        return _Search(found, slope, (low, high), trial, strides, search.taken + 1)

    def going(search: _Search) -> Array:
        solved = search.found.leader.converged & search.found.rival.converged
        return solved & ~search.found.converged & (search.taken < _STEPS)

    zero, pooled = jnp.zeros_like(ratio), jnp.minimum(ratio, 1) / (1 + ratio)
    unsolved = Minimum(duals.cold(), zero, jnp.array(True))
    blank = Transport(pooled, unsolved, unsolved, skip | (length <= 0))
    first = _Search(blank, zero, (zero, zero + 1), pooled, (zero + 2, zero + 2), jnp.int32(0))
    found = lax.while_loop(going, attempt, first).found
    return found._replace(
        converged=found.converged & found.leader.converged & found.rival.converged
    )


def differentiable_least_cost(
    leader: Sample, rival: Sample, ratio: Array, solver: Solver, skip: Array
) -> Transport:
    """The place is held, which leaves the derivative of the whole cost right."""
    held = lax.stop_gradient((leader, rival, ratio))
    found = least_cost(*held, solver, skip)
    down, up = _Path.between(leader, rival, ratio).moves(found.place)
    return found._replace(
        leader=duals.moving_klinf(*down[:2], found.leader),
        rival=duals.moving_klinf(*up[:2], found.rival),
    )
