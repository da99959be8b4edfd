"""How long a sweep would take."""

import math
import time
from typing import Any

import jax
import numpy as np

from ..engine.execution.executor import Task, execute
from .plan import Part, Plan

_TRIAL_SECONDS = 0.5
_MAX_TRIALS = 16


def seconds(plan: Plan) -> float:
    """An estimate for this machine, from a short trial of each policy's largest job."""
    programs: dict[Any, list[Part]] = {}
    for part in plan.parts:
        kind = part.label, jax.tree.structure(part.job.policy), repr(part.job.feedback)
        programs.setdefault(kind, []).append(part)
    if len(programs) > _MAX_TRIALS:  # one trial stands for all the static settings of a policy
        programs = {label: [p for p in plan.parts if p.label == label] for label in plan.policies}
    total = 0.0
    for parts in programs.values():
        largest = max(parts, key=_work)
        compiling, playing = _trial(plan, largest)
        shapes = {(jax.tree.structure(part.job.policy), part.job.arms.shape) for part in parts}
        total += compiling * len(shapes) + playing * sum(map(_work, parts)) / _work(largest)
    return total


def _effort(part: Part, rounds: int) -> float:
    """Leaps lengthen as a run goes on, unless each is a batch."""
    if part.job.method == "step":
        return rounds
    feedback = part.job.feedback
    return math.log1p(rounds) ** 2 if feedback is None else rounds / feedback.every


def _work(part: Part) -> float:
    return part.job.size * _effort(part, part.job.horizon) * (part.job.arms.n_arms + 8)


def _trial(plan: Plan, part: Part) -> tuple[float, float]:
    """The seconds to compile a job, and to play all of it."""
    job, started = part.job, time.perf_counter()
    task = Task(job, tiling=plan.tiling(part, plan.settings.tile_width))
    next(execute([task._replace(lanes=np.arange(1))]))
    compiled, efforts = time.perf_counter(), {}
    for block in execute([task]):
        efforts[block.lanes[0]] = len(block.lanes) * _effort(part, block.t)
        if (spent := time.perf_counter() - compiled) > _TRIAL_SECONDS:
            break
    return compiled - started, spent * job.size * _effort(part, job.horizon) / sum(efforts.values())
