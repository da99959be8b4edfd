"""The variables that hold what a sweep observes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.execution.job import Job
from ..engine.loop.run import Report
from ..engine.loop.stopper import Verdict

PREFIX = "observed_"
STOPS = ("stopped_at", "stopped", "recommended", "correct", "simple_regret")
TRIAL_ENDS = ("outcome", "control_beaten", "active")


class Layout(NamedTuple):
    """One run's value at one round."""

    sizes: dict[str, int]  # of each dimension, in order
    dtype: str


def layouts(jobs: Sequence[Job]) -> dict[str, Layout]:
    """Under each variable's name, room for the values of all the jobs."""
    rooms = [job.room(0).saved.observed for job in jobs]
    n_arms = [job.arms.n_arms for job in jobs]
    return {PREFIX + name: _layout(name, [x[name] for x in rooms], n_arms) for name in rooms[0]}


def _layout(name: str, values: list[Any], n_arms: list[int]) -> Layout:
    if not re.fullmatch(r"\w+", name):
        raise ValueError(f"a name takes letters, digits and _ alone, not {name!r:.80}")
    if not all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in values):
        raise ValueError(f"{name} must give one array of real numbers; give each part its own name")
    if len({x.ndim for x in values}) > 1:
        raise ValueError(f"{name} must have the same number of axes for every policy and instance")
    sizes: dict[str, int] = {}
    for axis, lengths in enumerate(zip(*(x.shape[2:] for x in values), strict=True)):
        per_arm = list(lengths) == n_arms and "arm" not in sizes
        sizes["arm" if per_arm else f"{PREFIX}{name}_axis{axis}"] = max(lengths)
    dtype = np.result_type(*values)
    return Layout(sizes, "float32" if dtype == np.float16 else dtype.name)  # NetCDF has no halves


def _ends(verdict: Verdict, pulls: np.ndarray) -> dict[str, np.ndarray]:
    """Beside a trial, another design counts as one that drops no arm."""
    is_trial = verdict.active is not None
    return {name: getattr(verdict, name) for name in STOPS} | {
        "outcome": verdict.outcome_code.astype(np.int8),
        "control_beaten": verdict.control_beaten if is_trial else np.zeros(len(pulls), bool),
        "active": verdict.active if is_trial else np.ones(pulls.shape, bool),
    }


def variables_of(report: Report) -> Mapping[str, np.ndarray]:
    """Finished runs, one a row, under the names that they are stored by."""
    saved, _, final = report
    return {
        "regret": saved.regret,
        "final_regret": saved.regret[:, -1],
        "final_reward": saved.reward[:, -1].copy(),
        "pulls": final.pulls,
        "unconverged": final.unconverged,
        **({} if final.verdict is None else _ends(final.verdict, final.pulls)),
        **{PREFIX + name: values for name, values in saved.observed.items()},
    }
