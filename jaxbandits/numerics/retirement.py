"""Gittins indices of a coin with a Beta law, from the choice between it and a sure reward.

Let the sure reward be λ, the coin's mean m, and the rounds left worth S in all. The right to retire
is then worth R = max(S (λ - m), γ E[R after one pull]), and the index is the λ at which the two
are equal. Every index here is given as its bonus, the amount by which it exceeds m.
"""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from .tables import in_threads, kept

Prior = tuple[float, float]


def lookahead(discount: float, lifetimes: float) -> float:
    """The pulls after which a reward is worth exp(-lifetimes) of one now."""
    if discount in (0, 1):
        return math.inf if discount else 1
    return math.ceil(lifetimes / -math.log(discount)) + 1


def solved_bonus(
    a: np.ndarray, b: np.ndarray, discount: float, rounds: float, depth: int
) -> np.ndarray:
    """For vectors a and b, with no retiring after `depth` pulls. `rounds` may be infinite.

    Pulling gains a convex, piecewise linear function of λ, so Newton's steps rise to its root.
    """
    mean, wins = a / (a + b), np.arange(depth)[:, None]
    bonus, going = np.zeros(len(a)), np.arange(len(a))
    while len(going):
        own, total, sure = a[going], (a + b)[going], (mean + bonus)[going]
        for pulls in reversed(range(depth)):
            chance = (own + wins[: pulls + 1]) / (total + pulls)
            if pulls == depth - 1:
                left = rounds - pulls
                span = left if discount == 1 else (1 - discount**left) / (1 - discount)
                worth = np.stack([span * (chance - sure), np.full(chance.shape, span)])
            else:  # the gain from pulling, and the discounted number of pulls
                later = worth * (discount * (worth[0] > 0))
                worth = later[:, :-1] + chance * (later[:, 1:] - later[:, :-1])
                worth[0] += chance - sure
                worth[1] += 1
        step = worth[0, 0] / worth[1, 0]
        bonus[going] += step
        going = going[step > 1e-6 * bonus[going] + 1e-15]
    return bonus


def position(pulls: Any, wins: Any, rounds_left: Any = None) -> Any:
    """Of a record in a table of bonuses."""
    place = (pulls * (pulls + 1) >> 1) + wins
    if rounds_left is None:
        return place
    last = pulls + rounds_left - 1
    return place + last * (last + 1) * (last + 2) // 6


@kept
def finite_bonuses(horizon: int, prior: Prior) -> np.ndarray:
    """For every record and rounds left that add up to the horizon or less."""
    table = np.zeros(position(0, 0, horizon + 1), np.float32)
    _calibrate(table, prior, 1, horizon, 2048, 32)
    return table


class Discounted(NamedTuple):
    """A table for short records. Past it, m (1 - m) / bonus is nearly linear in a + b."""

    near: np.ndarray
    lines: np.ndarray  # [2, nodes]: its intercept and slope, at even steps of m

    @property
    def longest(self) -> int:
        return (math.isqrt(8 * len(self.near) + 1) - 3) // 2

    def bonus(self, pulls: Array, wins: Array, a: Array, b: Array) -> Array:
        near, lines = map(jnp.asarray, self)
        mean, last = a / (a + b), lines.shape[1] - 1
        place = jnp.clip(mean * (last + 2) - 1, 0, last)
        node = jnp.minimum(place.astype(jnp.int32), last - 1)
        low, high = (lines[0, x] + lines[1, x] * (a + b) for x in (node, node + 1))
        far = mean * (b / (a + b)) / (low + (place - node.astype(float)) * (high - low))
        is_near = pulls <= self.longest
        place = position(*(jnp.where(is_near, x, 0) for x in (pulls, wins)))
        return jnp.where(is_near, near[place], far)


@kept
def discounted_bonuses(discount: float, prior: Prior) -> Discounted:
    longest = 2 * max(round(1 / (1 - discount)), 256)
    depth = longest + int(lookahead(discount, 6))
    near = np.zeros(position(longest + 1, 0), np.float32)
    _calibrate(near, prior, discount, depth, 4096, 256)
    if prior != (1, 1):
        return discounted_bonuses(discount, (1, 1))._replace(near=near)
    means = np.arange(1, longest + 2) / (longest + 2)

    def inverse(pulls: int) -> np.ndarray:
        own = np.arange(1, pulls + 2) / (pulls + 2)
        bonus = near[position(pulls, np.arange(pulls + 1))]
        return np.interp(means, own, own * (1 - own) / np.maximum(bonus, 1e-20))

    # A bonus falls as 1 / (a + b) at the fastest, and as the root of that at the slowest.
    last, steepest = inverse(longest), inverse(longest) / (longest + 2)
    slope = np.clip((last - inverse(longest // 2)) / (longest // 2), steepest / 2, steepest)
    lines = np.stack([last - slope * (longest + 2), slope])
    return Discounted(near, lines.astype(np.float32))


def _calibrate(
    table: np.ndarray, prior: Prior, discount: float, depth: int, steps: int, each: int
) -> None:
    """Fill a table by one recursion for each of a grid of sure rewards, `each` of them at a time.

    The grid is even in the arcsine of the root, on which scale all posteriors are equally wide.
    """
    low, high = np.arcsin(np.sqrt(np.array([prior[0], prior[0] + depth]) / (sum(prior) + depth)))
    grid, lock = np.sin(np.linspace(low, high, steps)) ** 2, threading.Lock()

    def fill(first: int) -> None:
        sure = grid[first : first + each + 2]  # pieces overlap, so that no root falls between two
        for pulls, wins, mean, waiting, retiring in _rights(sure, prior, discount, depth):
            if position(pulls, 0) >= len(table):
                continue
            least, most = (waiting[..., end] > retiring[..., end] for end in (0, -1))
            left, row = np.nonzero(least & ~most)
            crossing = waiting[left, row] - retiring[left, row]
            step = np.argmax(crossing <= 0, axis=-1)
            above, below = (crossing[np.arange(len(step)), x] for x in (step - 1, step))
            bonus = sure[step] - mean[row] + below / (above - below) * (sure[step] - sure[step - 1])
            place = position(pulls, wins[row], left + 1 if discount == 1 else None)
            if discount == 1:  # in the last round the index is the mean, and equal means tie
                bonus[left == 0] = 0
            with lock:
                table[place] = np.maximum(table[place], bonus)

    in_threads(fill, range(0, steps - 2, each), each * depth / 4)


def _rights(sure: np.ndarray, prior: Prior, discount: float, depth: int) -> Iterator[Any]:
    """For pulls from `depth` - 1 down: those, the wins, their means, and the two sides of R.

    The sides are [rounds left, wins, λ], with one entry on the first axis if they are discounted.
    They cover a band of wins: below it the coin is retired at once, and above it all but never.
    """
    (a, b), negligible = prior, 1e-4 * np.diff(sure).min()
    first, rights, spans = 0, np.zeros((0, 0, len(sure)), np.float32), np.zeros(0, np.float32)

    def shortfall(wins: np.ndarray, pulls: int) -> np.ndarray:
        return (sure - (a + wins[:, None]) / (a + b + pulls)).astype(np.float32)

    for pulls in reversed(range(depth)):
        low, high = (math.floor(x * (a + b + pulls) - a) for x in (sure[0], sure[-1]))
        if len(spans):
            low, high = min(low, first - 1), max(high, first + rights.shape[1] - 1)
        wins = np.arange(min(max(low, 0), pulls), min(max(high, 0), pulls) + 1)
        mean = (a + wins) / (a + b + pulls)

        later = np.zeros((len(spans), len(wins) + 1, len(sure)), np.float32)
        start = min(max(first - wins[0], 0), len(wins) + 1)
        later[:, :start] = spans[:, None, None] * shortfall(wins[0] + np.arange(start), pulls + 1)
        later[:, start : start + rights.shape[1]] = rights
        left = np.arange(1, depth - pulls + 1) if discount == 1 else [1 / (1 - discount)]
        spans = np.asarray(left, np.float32)
        retiring = spans[:, None, None] * shortfall(wins, pulls)
        waiting = np.zeros_like(retiring)  # which stays 0 where this is the last round
        own = waiting[len(spans) - len(later) :]
        np.subtract(later[:, 1:], later[:, :-1], out=own)
        own *= mean[:, None].astype(np.float32)
        own += later[:, :-1]
        if discount < 1:
            own -= np.float32(1 - discount) * own
        yield pulls, wins, mean, waiting, retiring

        retired = np.count_nonzero(waiting[-1, :, 0] <= retiring[-1, :, 0])
        end = np.count_nonzero(np.maximum(waiting[-1, :, -1], retiring[-1, :, -1]) > negligible)
        band = np.s_[:, retired:end]
        first, rights = wins[0] + retired, np.maximum(waiting[band], retiring[band])
