"""Finding totals in a table by their sums, whatever they are called and wherever they stand."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

Parts = Mapping[str, list[int]]
"""The rows under each name."""


def totals(instances: Mapping[str, Parts], values: np.ndarray) -> Iterator[int]:
    """Rows that sum up others. `values` is [rows, 1] of rewards, or [rows, 2] of counts."""
    among = _among_rewards if values.shape[1] == 1 else _among_counts
    found = [each for arms in instances.values() for each in among(arms, values)]
    # Some of many instances add up by chance, but a name for totals adds up wherever it stands.
    sums = Counter(name for name, _ in found)
    uses = Counter(name for arms in instances.values() for name in arms)
    yield from (row for name, row in found if 4 * sums[name] >= uses[name])
    whole = {name: [r for rows in arms.values() for r in rows] for name, arms in instances.items()}
    yield from (row for _, row in among(whole, values))


def _among_counts(parts: Parts, counts: np.ndarray) -> Iterator[tuple[str, int]]:
    """Two counts seldom agree by chance, unless with one other arm's, which is a tie."""
    sums = np.array([counts[rows].sum(axis=0) for rows in parts.values()])
    pooled = {tuple(own) for own, rows in zip(sums, parts.values(), strict=True) if len(rows) > 1}
    for (name, rows), own, rest in zip(parts.items(), sums, sums.sum(axis=0) - sums, strict=True):
        equal = (counts[rows] == rest).all(axis=1)
        subtotal = len(rows) == 1 and len(parts) > 3 and tuple(own) in pooled
        if len(parts) > 2 and (equal.any() or (own == rest).all() or subtotal):
            yield name, rows[equal.argmax()]


def _among_rewards(parts: Parts, values: np.ndarray) -> Iterator[tuple[str, int]]:
    """Only a name with a single row is in doubt."""
    lone = {name: rows[0] for name, rows in parts.items() if len(rows) == 1}
    rewards = values[[row for rows in parts.values() for row in rows], 0]
    if np.isin(rewards, (0, 1)).all() or np.count_nonzero(rewards) < 3:
        return
    pooled = [values[rows].sum().round(9) for rows in parts.values() if len(rows) > 1]
    subtotals = set(pooled) - {0} if len(lone) >= len(pooled) > 1 else set()
    # A few single rows among arms that have many are so odd that they may be rounded, or means.
    odd = len(lone) < 4 and len(pooled) > 1
    near = [sum(pooled), sum(pooled) / (len(rewards) - len(lone))] if odd else []
    total = rewards.sum()
    for name, row in lone.items():
        own = values[row, 0]
        exact = math.isclose(2 * own, total) or own.round(9) in subtotals
        if exact or any(math.isclose(own, value, rel_tol=2e-3) for value in near):
            yield name, row


def wide_totals(values: np.ndarray) -> Iterator[int]:
    """The rows of a matrix that are, in every column, the sum of two or more others."""
    if np.count_nonzero(values, axis=0).max() > 2:
        halves = np.isclose(2 * values, values.sum(axis=0), 1e-6, 0)
        yield from np.flatnonzero(halves.all(axis=1)).tolist()
