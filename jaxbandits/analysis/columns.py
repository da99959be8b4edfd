"""The table that papers print, with a column for each policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..numerics.estimates import margin
from .cells import Cells, label_of
from .optimum import Optimum
from .results import Results, require_pairs


class PolicyColumns(NamedTuple):
    """The final regret. Each array is [rows, policies], and a cell with no runs has NaN."""

    rows: pd.DataFrame  # each row's value on each axis that all the policies share
    policies: list[str]
    mean: np.ndarray
    stderr: np.ndarray
    leads: np.ndarray  # whether it is its row's least, or a paired test cannot tell it from that


def by_policy(
    results: Results, over: str | Sequence[str] = (), optimum: bool = False
) -> PolicyColumns:
    """The test is Student's, two-sided and at 5%, on the differences that `summarize` gives."""
    require_pairs(results)
    cells = Cells(results, over)
    dataset, regret = cells.results, cells.of(cells.results["final_regret"])
    if "policy" in cells.over:
        raise ValueError("a column for each policy needs them apart, so policy cannot be averaged")
    axes = [x for x in cells.table if x not in cells.over and (x != "horizon" or dataset[x].ndim)]
    own = [x for x in axes if x == "policy" or "variant" in dataset[x].dims]
    shared = [x for x in axes if x not in own]
    row, column = cells.groups(shared), cells.groups(own)

    def firsts(names: list[str], groups: np.ndarray) -> pd.DataFrame:
        return cells.table[names].iloc[np.unique(groups, return_index=True)[1]]

    policies = list(map(label_of, firsts(own, column).to_dict("records")))
    header = pd.Index([*shared, *policies])
    if header.has_duplicates:
        raise ValueError(f"two columns would be headed {header[header.duplicated()][0]!r}")

    count = len(policies)
    groups = row * count + column
    found = cells.sampling.means(regret, groups, np.arange(len(groups)))
    mean, stderr, freedom = (x.reshape(-1, count) for x in found)
    best = np.nan_to_num(mean, nan=np.inf).argmin(axis=1) + count * np.arange(len(mean))
    behind = cells.sampling.summary(groups, regret, best.repeat(count))["difference"]
    freedom = np.minimum(freedom.ravel(), freedom.ravel()[best].repeat(count))
    is_worse = (behind.mean > margin(behind.stderr, freedom)).reshape(mean.shape)
    rows = firsts(shared, row).assign(**{"optimum": Optimum(cells).means(row)} if optimum else {})
    return PolicyColumns(rows, policies, mean, stderr, ~is_worse & ~np.isnan(mean))
