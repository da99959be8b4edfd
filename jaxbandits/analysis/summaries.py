"""`summarize`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..stopping.figures import columns
from .cells import Cells, label_of
from .optimum import Optimum
from .results import STOPS, Results, require_pairs

_LISTED = 12


def summarize(
    results: Results,
    over: str | Sequence[str] = (),
    against: str | None = None,
    *,
    optimum: bool = False,
) -> pd.DataFrame:
    """The regret at the horizon as a table, averaged over some axes.

    Where `instance` is averaged and was drawn from a prior, the standard errors come from the
    spread between instances, so the figure is the Bayesian regret. Otherwise they are for the
    instances as played. One run, or one instance from a prior, gives NaN.

    Args:
        results: What `sweep` or `load` returned, or a selection from it. Or a result of `simulate`,
            or a dict of them by label. Their batch becomes the axes `instance`, where the arms
            vary, and `setting`, where only the policy or the rule does.
        over: The axes to average, with equal weights.
        against: The policy to subtract, run by run. If it has several variants, name one, as in
            "UCB, alpha=0.5".
        optimum: Add the column `optimum`, which is `optimal_regret`, or NaN where that is out of
            reach. It needs a sweep over a Beta prior, and `instance` in `over`.

    Returns:
        A row for each policy and value of the other axes, with the columns `policy`, each of those
        axes, `regret` and `stderr`. `against` adds `difference`, which is negative where the row's
        policy does better, and `difference_stderr`. A stopping rule adds `stopped`, `correct`,
        `rounds_mean` and `rounds_p90`, each with its `_stderr`.

    Examples:
        >>> certain = jb.Bernoulli([[1, 0], [1, 1]])
        >>> policies = [jb.RoundRobin(), jb.Greedy()]
        >>> results = jb.sweep(arms=certain, policies=policies, horizon=100, runs=2)
        >>> jb.summarize(results, over="instance", against="Greedy")
               policy  regret  stderr  difference  difference_stderr
        0  RoundRobin    25.0     0.0        24.5                0.0
        1      Greedy     0.5     0.0         0.0                0.0
        >>> result = jb.simulate(jb.RoundRobin(), certain, horizon=100, runs=2)
        >>> jb.summarize({"even": result})
          policy  instance  regret  stderr
        0   even         0    50.0     0.0
        1   even         1     0.0     0.0
    """
    cells = Cells(results, over)
    dataset = cells.results
    axes = [name for name in cells.table if name not in cells.over]
    axes = [name for name in axes if name != "horizon" or dataset[name].ndim]
    groups, baselines = cells.groups(axes), None
    table = cells.table[axes].iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    if against is not None:
        require_pairs(results)
        own = [name for name in axes if dataset[name].dims == dataset["policy"].dims]
        baselines = _baselines(table, own if dataset["policy"].ndim else ["policy"], str(against))
    stops = [cells.of(dataset[name]) for name in STOPS if "stops" in dataset.attrs]
    found = cells.sampling.summary(groups, cells.of(dataset["final_regret"]), baselines, stops)
    added = dict(zip(("regret", "stderr"), found.pop("regret"), strict=True)) | columns(found)
    if optimum:
        added["optimum"] = Optimum(cells).means(groups)
    if taken := added.keys() & set(axes):
        raise ValueError(f"the summary adds a column {min(taken)}, which is the name of an axis")
    return table.assign(**added)


def _baselines(table: pd.DataFrame, own: list[str], against: str) -> np.ndarray:
    """For each row, the row of the named variant that is alike on the axes that variants share."""
    if "policy" not in table:
        raise ValueError("against needs the policies apart, so policy cannot be averaged")
    variants = table[own].drop_duplicates()
    names = [label_of(row) for row in variants.to_dict("records")]
    found = np.array([name == against for name in names])
    found = found if found.any() else (variants["policy"] == against).to_numpy()
    if found.sum() != 1:
        fault = "has several variants; name one" if found.any() else "is no policy here"
        names = [name for name, hit in zip(names, found, strict=True) if hit] or names
        listed = ", ".join(f"'{name}'" for name in names[:_LISTED]) + ", ..." * (
            len(names) > _LISTED
        )
        raise ValueError(f"against: '{against}' {fault}; found {listed}")
    rows = table.reset_index(names="variant").merge(variants[found], on=own)
    if not (shared := [name for name in table if name not in own]):
        return np.full(len(table), rows["variant"].item())
    return table[shared].merge(rows, "left", on=shared)["variant"].to_numpy()
