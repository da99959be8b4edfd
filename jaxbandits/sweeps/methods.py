"""How each policy's runs were played and analysed, so that no cell mixes runs of two kinds."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from ..policies.robust import RobustUCB
from .plan import Plan

_CHANGES = {
    "precision": "were played in another precision than they would be now",
    "final analysis": "had no final analysis of the rewards that were unread at the horizon",
    "weighted estimates": "have weighted estimates that depend on the rewards' offset",
    "truncation": "are of a RobustUCB that cut all of an arm's rewards at one level",
}


def methods(plan: Plan) -> str:
    """As JSON, by label. The precision is listed job by job if it differs between them."""

    def of(label: str) -> dict[str, Any]:
        jobs = [part.job for part in plan.parts if part.label == label]
        floats = ["float64" if job.is_float64 else "float32" for job in jobs]
        return {
            "precision": floats if len(set(floats)) > 1 else floats[0],
            "final analysis": any(job.rule is not None and job.leaves_unread for job in jobs),
            "weighted estimates": any(job.trace_info.required.weights for job in jobs),
            "truncation": any(_holds_robust_ucb(job.policy) for job in jobs),
        }

    return json.dumps({label: of(label) for label in plan.policies}, ensure_ascii=False)


def _holds_robust_ucb(policy: Any) -> bool:
    nodes = jax.tree.leaves(policy, is_leaf=lambda node: isinstance(node, RobustUCB))
    return any(isinstance(node, RobustUCB) for node in nodes)


def unlike_runs(
    stored: xr.Dataset, wanted: xr.Dataset, done: np.ndarray, labels: Mapping[str, str]
) -> Iterator[str]:
    """Why the saved runs, which `done` marks, cannot stand beside new ones.

    `labels` has each stored policy's label in `wanted`, if that may differ.
    """
    before, now = (json.loads(grid.attrs.get("methods", "{}")) for grid in (stored, wanted))
    unrecorded = dict.fromkeys(_CHANGES, False) | {"precision": stored.attrs["precision"]}
    has_runs = done.reshape(stored.sizes["variant"], -1).any(axis=-1)
    for label in dict.fromkeys(stored["policy"].values[has_runs]):
        old, new = unrecorded | before.get(label, {}), now[labels.get(label, label)]
        for key in (key for key in _CHANGES if old[key] != new[key]):
            yield f"(changed: {key}), as the runs of {label} {_CHANGES[key]}"
