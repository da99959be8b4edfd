"""An experiment's log: which arm paid what, in which batch."""

import inspect
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .batches import ordered_batches
from .columns import Column, listed, tidy
from .sources import Source, naming
from .tables import Table, read_table

MAX_TRIALS = 10**12
_OPTIONS = [name for name in inspect.signature(read_table).parameters if name != "instance"][1:]


class Log(NamedTuple):
    """Each entry is `count` equal rewards of an arm. They are in the order of their batches."""

    arms: list[Any]  # the names
    batches: list[Any]  # the labels, in order
    arm: np.ndarray
    batch: np.ndarray
    reward: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    line: np.ndarray
    are_coins: bool  # then only a success that is shared among arms is neither 0 nor 1
    missing: int = 0  # values that the table lacked

    @property
    def size(self) -> int:
        return int(self.count.sum())

    @property
    def batch_sizes(self) -> np.ndarray:
        return np.bincount(self.batch, self.count, len(self.batches)).astype(np.int64)

    def taken(self, entries: Any) -> "Log":
        fields = ("arm", "batch", "reward", "count", "line")
        return self._replace(**{name: getattr(self, name)[entries] for name in fields})

    def by_arm(self) -> list["Log"]:
        ends = np.bincount(self.arm, minlength=len(self.arms)).cumsum()
        return list(map(self.taken, np.split(self.arm.argsort(kind="stable"), ends[:-1])))

    def sums(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's trials and total reward, [G, K], given each batch's group from 0 to G - 1."""
        shape = groups.max() + 1, len(self.arms)
        cells = groups[self.batch] * shape[1] + self.arm
        trials, totals = (
            np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
            for weights in (self.count, self.count * self.reward)
        )
        return trials.astype(np.int64), totals.astype(float)

    def stretches(self, most: int) -> np.ndarray:
        """Each batch's group, among at most so many runs of about as many batches."""
        return np.arange(len(self.batches)) * min(most, len(self.batches)) // len(self.batches)

    def merged(self) -> "Log":
        """Of coins: one entry for an arm's wins in a batch, and one for its losses."""
        cells, places = np.unique(self.batch * len(self.arms) + self.arm, return_inverse=True)
        trials, wins = (np.bincount(places, x) for x in (self.count, self.count * self.reward))
        batch, arm = np.divmod(cells, len(self.arms))
        return _of_counts(self.arms, self.batches, arm, batch, wins, trials, np.zeros_like(arm))

    def place(self, name: Any, option: str) -> int:
        """The number of the arm that an option names."""
        if (text := tidy(name)) not in (names := list(map(tidy, self.arms))):
            raise ValueError(
                f"{option}: there is no arm {name!r:.80}; the arms are {listed(names)}"
            )
        return names.index(text)


def read_log(source: Source, arms: Sequence[Any] | None, **options: Any) -> Log:
    """`arms` may list the names, in order. The options are those of `read_table`."""
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise TypeError(f"the log must be a DataFrame or a file's path, not {source!r:.80}")
    for name in sorted(options.keys() - set(_OPTIONS)):
        raise TypeError(f"there is no option {name!r}; those of the table are {listed(_OPTIONS)}")
    table = read_table(source, **options)
    column, is_frame = table.labels[-1], isinstance(source, pd.DataFrame)

    def names(column: Column, rows: Any) -> list[Any]:
        """Numbers in a DataFrame stay numbers."""
        cells, texts = (x[column.codes[rows]] for x in (column.cells, column.texts))
        pairs = zip(cells, texts, strict=True)
        return [x.item() if is_frame and isinstance(x, np.generic) else text for x, text in pairs]

    with naming(source):
        arm, texts = pd.factorize(column.texts)
        arm = arm[column.codes]
        firsts = np.unique(arm, return_index=True)[1]
        if arms is not None:
            arm = _places(column, firsts, texts, arms)[arm]
        arms = names(column, firsts) if arms is None else list(arms)
        batch, labels = np.zeros_like(arm), ["all"]
        if len(table.labels) > 1:
            batch, firsts = ordered_batches(table.labels[0], arm, options.get("decimal"))
            labels = names(table.labels[0], firsts)
        return _entries(table, arms, labels, arm, batch)._replace(missing=int(table.absent.sum()))


def _places(column: Column, firsts: np.ndarray, texts: Any, arms: Sequence[Any]) -> np.ndarray:
    given = {tidy(name): place for place, name in enumerate(arms)}
    if isinstance(arms, str) or len(given) < len(arms):
        raise ValueError(f"--arms must list each arm once, not {arms!r:.80}")
    for row, text in zip(firsts, texts, strict=True):
        if text not in given:
            raise column.error(row, f"{text!r} is not among --arms, which are {listed(given)}")
    return np.array([given[text] for text in texts])


def _entries(table: Table, arms: Any, labels: Any, arm: np.ndarray, batch: np.ndarray) -> Log:
    lines, rows = table.labels[-1].lines, np.flatnonzero(table.used)
    rows = rows[np.lexsort((lines[rows], batch[rows]))]
    arm, batch, lines, values = arm[rows], batch[rows], lines[rows], table.values[rows]
    if not table.are_counts:
        coins = bool(np.isin(values, (0, 1)).all())
        return Log(arms, labels, arm, batch, values[:, 0], np.ones_like(arm), lines, coins)
    if (total := values[:, 1].sum()) > MAX_TRIALS:
        raise ValueError(f"it has {total:.3g} trials, and the limit is {MAX_TRIALS:.0e}")
    return _of_counts(arms, labels, arm, batch, values[:, 0], values[:, 1], lines)


def _of_counts(
    arms: Any, labels: Any, arm: Any, batch: Any, wins: Any, trials: Any, lines: Any
) -> Log:
    whole, share = np.divmod(wins, 1)
    rewards = np.stack([np.ones_like(share), share, np.zeros_like(share)], -1).ravel()
    counts = np.stack([whole, share > 0, trials - np.ceil(wins)], -1).ravel().astype(np.int64)
    arm, batch, lines = (np.repeat(each, 3) for each in (arm, batch, lines))
    return Log(arms, labels, arm, batch, rewards, counts, lines, True).taken(counts > 0)
