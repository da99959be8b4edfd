"""Bayes-optimal play on coins with one Beta prior, by backward induction in NumPy's float64.

The records with the same pulls form a block, which has an axis for each arm's wins. The arms are
alike a priori, so only the blocks whose pulls ascend are kept.
"""

import bisect
import decimal
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from .tables import in_threads, kept

MAX_ARMS = 16
_MAX_WORK = 10**11  # records × arms
_MAX_RECORDS = 2**27  # of one round, of which two are held at once
_MAX_BYTES = 2**27 - 1  # of a table: the largest array that the kernel takes
_LONGEST = 1_500  # past every limit
_TIE = 1e-13

Pulls = tuple[int, ...]
Prior = tuple[float, float]


@functools.cache
def records(n_arms: int) -> np.ndarray:
    """How many records are kept of each number of rounds. It is exact below 2^53."""
    counts = np.zeros((n_arms + 1, _LONGEST))
    counts[:, 0] = 1
    for pulls in range(1, _LONGEST):
        for arms in range(1, n_arms + 1):
            counts[arms, pulls:] += (pulls + 1) * counts[arms - 1, :-pulls]
    return counts[-1]


@functools.cache
def longest_horizon(n_arms: int, table: bool = False) -> int:
    """That `best_reward` may be asked for, or else `decisions`."""
    if n_arms > MAX_ARMS:
        return 0

    def is_too_long(horizon: int) -> bool:
        each = records(n_arms)[:horizon]
        if table:
            blocks = math.comb(horizon + n_arms - 1, n_arms)
            return n_arms * each.sum() / 8 + 5 * blocks > _MAX_BYTES
        return n_arms * each.sum() > _MAX_WORK or each[-1] > _MAX_RECORDS

    return bisect.bisect(range(1, _LONGEST), False, key=is_too_long)


def require_reach(owner: str, horizon: int, n_arms: int, table: bool = False) -> None:
    if horizon <= (longest := longest_horizon(n_arms, table)):
        return
    advice = "Gittins comes close up to horizon 800, and OptimisticGittins at any horizon"
    if n_arms > MAX_ARMS:
        raise ValueError(f"{owner} takes at most {MAX_ARMS} arms, not {n_arms:,}; {advice}")
    count = math.comb(horizon + 2 * n_arms - 1, 2 * n_arms)
    raise ValueError(
        f"{owner} reaches horizon {longest:,} on {n_arms} arm{'s' * (n_arms > 1)}, not "
        f"{horizon:,}, which has {decimal.Decimal(count):.1e} records of wins and losses; {advice}"
    )


def best_reward(
    horizon: int,
    n_arms: int,
    prior: Prior,
    done: Callable[[int], object] = lambda records: None,
    decided: Callable[[Pulls, np.ndarray], None] | None = None,
) -> float:
    """The most wins that a policy can expect.

    `done` is told of each round's records, and `decided` which arms are best in each block.
    """

    @functools.cache
    def means(arm: int, pulls: int) -> np.ndarray:
        wins = np.arange(pulls + 1).reshape(-1, *[1] * (n_arms - 1 - arm))
        return (prior[0] + wins) / (prior[0] + prior[1] + pulls)

    def pulling(arm: int, pulls: Pulls, value: np.ndarray) -> np.ndarray:
        if not later:
            value[...] = means(arm, pulls[arm])
            return value
        # The arm changes places with the last that has as many pulls, so that they still ascend.
        last = bisect.bisect(pulls, pulls[arm]) - 1
        after = later[*pulls[:last], pulls[arm] + 1, *pulls[last + 1 :]].swapaxes(arm, last)
        lost, won = (after[(slice(None),) * arm + (part,)] for part in np.s_[:-1, 1:])
        np.subtract(won, lost, out=value)
        value += 1
        value *= means(arm, pulls[arm])
        value += lost
        return value

    def fill(block: tuple[Pulls, np.ndarray]) -> None:
        pulls, best = block
        if decided is None:
            other = np.empty_like(pulling(0, pulls, best))
            for arm in range(1, n_arms):
                np.maximum(best, pulling(arm, pulls, other), out=best)
            return
        values = np.empty((n_arms, *best.shape))
        for arm, value in enumerate(values):
            pulling(arm, pulls, value)
        decided(pulls, values >= values.max(axis=0, out=best) * (1 - _TIE))

    counts = records(n_arms)[:horizon].astype(np.int64)
    rooms = np.empty((2, counts[-1]))  # taken in turn, as fresh memory costs more than the sums
    later: dict[Pulls, np.ndarray] = {}
    for t in reversed(range(horizon)):
        blocks = _blocks(rooms[t % 2], t, n_arms)
        in_threads(fill, list(blocks.items()), counts[t] / len(blocks))
        later = blocks
        done(int(counts[t]))
    return later[(0,) * n_arms].item()


def _blocks(room: np.ndarray, t: int, n_arms: int) -> dict[Pulls, np.ndarray]:
    blocks = {}
    for pulls in _ascending(t, n_arms):
        size = math.prod(shape := [n + 1 for n in pulls])
        blocks[pulls], room = room[:size].reshape(shape), room[size:]
    return blocks


def _ascending(total: int, count: int, least: int = 0) -> Iterator[Pulls]:
    if count == 1:
        yield (total,)
        return
    for first in range(least, total // count + 1):
        yield from ((first, *rest) for rest in _ascending(total - first, count - 1, first))


class Decisions(NamedTuple):
    """A bit for each arm in each record, which is set if no arm is better."""

    bits: np.ndarray  # each block's [K, *wins], packed into bytes
    starts: np.ndarray  # each block's first byte, by the block's number
    terms: np.ndarray  # [K, horizon]: summed over a block's pulls, they give its number

    @property
    def horizon(self) -> int:
        return self.terms.shape[1]

    def best(self, pulls: Array, wins: Array) -> Array:
        """The best arms after a record that is shorter than the horizon: [K]."""
        bits, starts, terms = map(jnp.asarray, self)
        arms = jnp.arange(len(pulls), dtype=jnp.int32)
        keys = pulls * len(pulls) + arms
        follows = keys[:, None] < keys[None]
        place = len(pulls) - 1 - follows.sum(axis=1, dtype=jnp.int32)
        strides = jnp.where(follows, pulls[None] + 1, 1).prod(axis=1, dtype=jnp.int32)
        bit = place * (pulls + 1).prod(dtype=jnp.int32) + (wins * strides).sum(dtype=jnp.int32)
        start = starts[terms[place, pulls].sum(dtype=jnp.int32)]
        return (bits[start + (bit >> 3)].astype(jnp.int32) >> (bit & 7)) & 1 == 1


@kept
def decisions(horizon: int, n_arms: int, prior: Prior) -> Decisions:
    # The combinatorial number system, on pulls that are made distinct by adding their places.
    terms = np.array([[math.comb(n + k, k + 1) for n in range(horizon)] for k in range(n_arms)])
    places, packed = np.arange(n_arms), {}

    def pack(pulls: Pulls, is_best: np.ndarray) -> None:
        packed[terms[places, pulls].sum()] = np.packbits(is_best, bitorder="little")

    best_reward(horizon, n_arms, prior, decided=pack)
    numbers = sorted(packed)
    starts = np.zeros(numbers[-1] + 1, np.int32)
    starts[numbers[1:]] = np.cumsum([len(packed[number]) for number in numbers[:-1]])
    return Decisions(np.concatenate([packed[x] for x in numbers]), starts, terms.astype(np.int32))
