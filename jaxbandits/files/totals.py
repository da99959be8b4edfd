"""Finding totals in a table by their labels and by their sums."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from .columns import Column

Parts = Mapping[str, np.ndarray]  # the rows under each name
TOTAL = "(?i)(grand |sub-?)?(totaa?l[est]?|sum|summe|gesamt(ergebnis)?|итого|[合总總総][计計])"


def labelled(table: list[Column], labels: list[Column], counts: bool) -> np.ndarray:
    """Whether each row is called a total. `labels` are the columns of instances and arms."""
    starts = re.compile(rf"{TOTAL}( ?[:：]| [-–—] )").match
    alone = re.compile(TOTAL + "|average|mean" * (not counts)).fullmatch
    marks = [column.where(starts) for column in table]
    for column in labels:
        subtotals = {"--", *(f"{name} Total" for name in column.texts)}
        marks.append(column.where(subtotals.__contains__))
    for column in (table[0], *labels):  # a bare word that an arm has in several rows is a name
        bare = column.where(alone)
        keys = np.stack([each.codes[bare] for each in (column, *labels)], -1)
        _, places, uses = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        bare[bare.copy()] = uses[places.ravel()] == 1
        marks.append(bare)
    return np.any([mark & ~mark.all() for mark in marks], 0)


def summing(instances: Mapping[str, Parts], values: np.ndarray) -> list[int]:
    """Rows that sum up others. `values` is [rows, 1] of rewards, or [rows, 2] of counts."""
    among = _among_rewards if values.shape[1] == 1 else _among_counts
    # Some of many instances add up by chance, but a name for totals adds up wherever it stands.
    sums = Counter(name for arms in instances.values() for name in set(among(arms, values)))
    uses = Counter(name for arms in instances.values() for name in arms)
    found = [r for a in instances.values() for n, r in a.items() if 4 * sums[n] >= uses[n]]
    whole = {name: np.concatenate(list(arms.values())) for name, arms in instances.items()}
    return [row for rows in (*found, *(whole[n] for n in among(whole, values))) for row in rows]


def _among_counts(parts: Parts, counts: np.ndarray) -> Iterator[str]:
    """Two counts seldom agree by chance, unless with one other arm's, which is a tie.

    A pair is one complex number. Shared conversions are rounded, so sums need only agree to 0.5.
    """
    pairs = {name: counts.view(complex)[rows, 0] for name, rows in parts.items()}
    sums = {name: own for name, each in pairs.items() if (own := complex(each.sum())).imag}
    total, twins = sum(sums.values()), Counter(sums.values())
    rests = {n: total - own * twins[own] for n, own in sums.items() if len(sums) - twins[own] > 1}
    large = [name for name, rest in rests.items() if sums[name].imag >= rest.imag]
    grand = [n for n in large if abs(np.append(pairs[n], sums[n]) - rests[n]).min() < 0.5]
    pooled = {own for name, own in sums.items() if len(parts[name]) > 1 and len(sums) > 3}
    yield from grand or (n for n, own in sums.items() if len(parts[n]) == 1 and own in pooled)
    # With several totals, each sums the arms on one side of it: all, or those since the last.
    for names in () if grand else (list(sums), list(sums)[::-1]):
        before = since = last = 0j
        for place, name in enumerate(names):
            own = sums[name]
            if own.real and any(abs(own - s) < 0.5 < abs(s - last) for s in (before, since)):
                since, start = 0j, re.sub("(?<=:).*", "", name)  # "Total:" in another language
                footer = [other for other in sums if other.startswith(start)] == names[place:]
                yield from names[place:] if footer else [name]
            else:
                before, since, last = before + own, since + own, own


def _among_rewards(parts: Parts, values: np.ndarray) -> Iterator[str]:
    """Only a name with a single row, or a word for totals, is in doubt."""
    lone = [name for name in parts if len(parts[name]) == 1 or re.fullmatch(TOTAL, name)]
    rewards = values[np.concatenate(list(parts.values()))]
    if np.isin(rewards, (0, 1)).all() or np.count_nonzero(rewards) < 3:
        return
    sums = {name: values[rows].sum().round(9) for name, rows in parts.items()}
    pooled, total = [sums[name] for name in parts.keys() - lone], rewards.sum()
    subtotals = set(pooled) - {0} if len(lone) >= len(pooled) > 1 else set()
    # A few single rows among arms that have many are so odd that they may be rounded, or means.
    odd = len(lone) < 4 and len(pooled) > 1
    near = [sum(pooled), sum(pooled) / (len(rewards) - len(lone))] if odd else []
    for name in lone:
        exact = math.isclose(2 * sums[name], total) or sums[name] in subtotals
        if exact or any(math.isclose(sums[name], value, rel_tol=2e-3) for value in near):
            yield name


def wide_totals(values: np.ndarray) -> np.ndarray:
    """Whether each row of a matrix is, in every column, the sum of two or more others."""
    halves = np.isclose(2 * values, values.sum(axis=0), 1e-6, 0).all(axis=1)
    return halves & (np.count_nonzero(values, axis=0).max() > 2)
