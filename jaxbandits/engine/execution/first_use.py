"""Whether the kernel plays XLA's runs on a card. "auto" asks before it first uses the kernel."""

from typing import Any

import jax
import numpy as np

from ...arms.continuous import Beta
from ...numerics.streams import key_words
from ...policies.ucb import UCB
from ...stopping.rules import ZTest
from ..loop.outcomes import Outcomes
from ..loop.run import Report
from .executor import Task, execute
from .job import Job
from .tiles import Tiling

_RUNS = 150  # in each of two cells, which fill two blocks of threads and part of a third
_NEAR_TIES = 6  # runs that rounding may turn; a warp has 32
_objections: dict[str, str | None] = {}  # by kind of card, as a process has one version of JAX


def objection(device: Any) -> str | None:
    """Why the kernel is not to be trusted on this kind of card."""
    if device.device_kind not in _objections:
        _objections[device.device_kind] = _compared(device)
    return _objections[device.device_kind]


def _compared(device: Any) -> str | None:
    try:
        with jax.enable_x64(False):
            found, expected = (jax.tree.leaves(_played(x, device)) for x in ("kernel", "xla"))
    except Exception as error:
        return f"a trial raised {type(error).__name__}: {error}"
    same = np.ones(2 * _RUNS, bool)
    for one, other in zip(found, expected, strict=True):
        same &= np.isclose(one, other, 1e-3, 1e-4, equal_nan=True).reshape(len(same), -1).all(-1)
    wrong = np.sum(~same)
    return f"{wrong} of a trial's {len(same)} runs were not XLA's" if wrong > _NEAR_TIES else None


def _played(engine: str, device: Any) -> Report:
    """Floats, counts and flags, shared and not, through several calls.

    Threads part ways in rejections and at stops, and keep their reports in local memory.
    """
    policy, arms = UCB(np.array([0.5, 2])), Beta([3, 2], [2, 2])
    runs = 100, _RUNS, key_words(0), np.arange(20, 101, 20), Outcomes({})
    job = Job(policy, arms, *runs, engine=engine, rule=ZTest(2))
    report = job.room(job.size)
    for _ in execute([Task(job, tiling=Tiling(job.size, 1, 32, (device,)), into=report)]):
        pass
    return report
