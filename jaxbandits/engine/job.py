"""A checked request for runs, and its lanes."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arms.base import Arms, require_arms
from ..numerics.streams import Words, key_words
from ..parameters import as_count, batch_shape, check, is_traced, position_in, split_cells
from ..policies.base import Policy
from .leap_rules import require_leaps
from .run import Setting
from .tiles import Lanes

MAX_HORIZON = {"step": 2**31 - 1, "leap": 10**12}
MAX_RESULT_BYTES = 16 * 2**30


class Outcome(NamedTuple):
    """What the lanes produced, each field with one leading axis over them."""

    regret: Any
    reward: Any
    pulls: Any
    unconverged: Any
    trace: Any


@dataclasses.dataclass(frozen=True)
class Job:
    """Lanes are numbered row-major over (*shape, runs).

    A caller that splits its work sets `instances`, the number of each instance of the arms in
    row-major order, and `first_run`, so that every part meets the luck it would in the whole.
    """

    policy: Policy
    arms: Arms
    horizon: int
    runs: int
    key: Words
    save_at: np.ndarray
    trace: bool = False
    instances: np.ndarray | None = None
    first_run: int = 0
    method: str = "step"

    @staticmethod
    def checked(
        policy: Policy,
        arms: Arms,
        *,
        horizon: Any,
        runs: Any = 1,
        key: Any = 0,
        save_at: Any = None,
        trace: bool = False,
        instances: np.ndarray | None = None,
        first_run: int = 0,
        method: str = "step",
    ) -> "Job":
        if not isinstance(policy, Policy):
            raise TypeError(f"policy must be a policy such as UCB(), not {policy!r}")
        require_arms(arms)
        horizon, runs = as_count(horizon, "horizon"), as_count(runs, "runs")
        if method not in MAX_HORIZON:
            raise ValueError(f'method must be "step" or "leap", not {method!r}')
        if horizon > MAX_HORIZON[method]:
            raise ValueError(
                f"horizon must be at most {MAX_HORIZON['step']:,} to step, and "
                f'{MAX_HORIZON["leap"]:,} with method="leap", not {horizon:,}'
            )
        if method == "leap":
            require_leaps(policy, arms)
            if trace:
                raise ValueError('method="leap" skips rounds, so it cannot be used with trace=True')
        rounds = default_rounds(horizon) if save_at is None else _listed_rounds(save_at, horizon)
        job = Job(
            policy, arms, horizon, runs, key_words(key), rounds, trace, instances, first_run, method
        )
        if job.result_bytes > MAX_RESULT_BYTES:
            raise ValueError(
                f"the result would take {job.result_bytes / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_RESULT_BYTES // 2**30} GiB; ask for fewer runs or saved rounds"
                + (", or drop trace=True" if trace else "")
            )
        if not is_traced((policy, arms)):
            check((policy, arms))
            for need in policy.requirements(arms.hull):
                need.enforce()
        return job

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return batch_shape((self.policy, self.arms))

    @property
    def size(self) -> int:
        """The number of lanes."""
        return math.prod(self.shape) * self.runs

    @property
    def result_bytes(self) -> int:
        pairs = len(self.save_at) + self.arms.n_arms + self.horizon * self.trace
        return self.size * 8 * pairs

    @property
    def stops(self) -> np.ndarray:
        """The rounds at which the engine takes a snapshot."""
        return np.arange(1, self.horizon + 1) if self.trace else self.save_at


class LaneSource:
    """Cuts a job's parameters into lanes."""

    def __init__(self, job: Job) -> None:
        self.job, self.shape = job, job.shape
        self.setting = Setting.of(job.policy, job.arms, job.method == "leap")
        if self.setting.leaps:
            self.setting = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), self.setting)
        self._arms_shape = batch_shape(job.arms)
        self.shared = split_cells(self.setting, self.shape, 0)[1]

    def take(self, numbers: np.ndarray, count: int) -> Lanes:
        """The lanes with these numbers, and the last of them again until there are `count`."""
        job = self.job
        cells, run = np.divmod(numbers.take(np.arange(count), mode="clip"), job.runs)
        instance = position_in(self._arms_shape, self.shape, cells)
        if job.instances is not None:
            instance = np.ravel(job.instances)[instance]
        own = split_cells(self.setting, self.shape, cells)[0] if self.shape else self._nothing
        return Lanes(own, instance.astype(np.uint32), (run + job.first_run).astype(np.uint32))

    @functools.cached_property
    def _nothing(self) -> Any:
        return split_cells(self.setting, (), 0)[0]


def default_rounds(horizon: int) -> np.ndarray:
    """About 100 rounds, half evenly spaced and half evenly spaced in log t."""
    if horizon <= 100:
        return np.arange(1, horizon + 1)
    spaced = np.concatenate([np.linspace(0, horizon, 51)[1:-1], np.geomspace(1, horizon, 56)[:-1]])
    return np.append(np.unique(np.rint(spaced).astype(np.int64)), horizon)


def _listed_rounds(save_at: Any, horizon: int) -> np.ndarray:
    if is_traced(save_at):
        raise TypeError("save_at sets a shape, so it must not be traced; use a list or NumPy")
    rounds = np.ravel(save_at)
    if rounds.dtype.kind not in "iuf":
        raise TypeError(f"save_at must list rounds, not {save_at!r:.80}")
    wrong = ~((rounds >= 1) & (rounds <= horizon) & (rounds == np.round(rounds)))
    if wrong.any():
        raise ValueError(
            f"save_at must list whole rounds from 1 to {horizon}, not {rounds[wrong][0]}"
        )
    return np.union1d(rounds.astype(np.int64), [horizon])
