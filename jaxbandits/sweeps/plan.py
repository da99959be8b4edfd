"""A sweep, checked whole and cut into jobs."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from ..arms.base import Arms
from ..arms.negation import minimized
from ..engine.execution.job import Job
from ..engine.execution.tiles import Tiling, choose_tiling
from ..engine.loop.outcomes import Outcomes
from ..files.names import Names
from ..simulation.requests import MAX_HORIZON, default_rounds, job_for
from ..stopping.trial import Trial
from ..stopping.trial_parts import rule_beside
from .axes import MAX_CELLS, Axis, Choice, Term, choices, counts, merged, numbers_in, shape_of
from .calls import cells_of, read_policies, read_rule
from .feedback import read_feedback
from .instances import read_arms
from .observed import PREFIX, STOPS, TRIAL_ENDS, Layout, layouts
from .settings import SettingError, Settings, at, read_settings

MAX_RESULT_BYTES = 8 * 2**30
MAX_STEPS = 10**15
MAX_JOBS = 2_000
RESERVED_NAMES = frozenset(
    "variant policy run t arm arm_name arm_mean regret stderr regret_mean regret_stderr "  # noqa: SIM905
    "final_regret final_reward pulls unconverged done tile_width horizon".split()
)


class Part(NamedTuple):
    """The cells that one job plays. Its lanes are numbered row-major over (cells, runs)."""

    label: str
    cells: np.ndarray  # row-major positions in the sweep's grid, ascending
    job: Job


class Plan:
    """The grid has a row for each variant, a policy at one value of each of its own axes."""

    def __init__(self, settings: Settings, folder: Path, names: Names) -> None:
        self.settings, self.folder = settings, folder
        self.horizon, self.horizons = counts(settings.horizon, "horizon", MAX_HORIZON["leap"])
        self.arms, self.data, self.minimize = read_arms(settings, folder, names)
        self.feedback = read_feedback(settings.feedback, settings.seed, names)
        self.rule = read_rule(settings.stop, names)
        self.policies = read_policies(settings.policies, names)
        self.has_trials = any(map(_is_trial, self.policies.values()))
        self.has_stops = self.has_trials or settings.stop is not None
        self.rounds = self._saved_rounds()
        # Those that all variants share.
        self.axes = merged(self.horizon.axes + self.arms.axes + self.feedback.axes + self.rule.axes)
        self.own_axes = {label: self._grid(term)[0] for label, term in self.policies.items()}
        self._check_axes()
        variants = sum(math.prod(shape_of(axes)) for axes in self.own_axes.values())
        self.shape = (variants, *shape_of(self.axes))
        self.observe = Outcomes.checked(settings.observe, False).observe
        self.observed: dict[str, Layout] = {}
        self.parts: list[Part] = []
        self._check_size()  # before any job is made, and again once they say what is observed
        self._tilings: dict[Any, Tiling] = {}
        self.instances = [(choice, self.arms.build(choice)) for choice in choices(self.arms.axes)]
        outcomes = [arms for _, arms in self.instances]
        self._rewards = minimized(outcomes) if self.minimize else outcomes
        self.parts = list(self._parts())
        with at("observe"):
            self.observed = layouts([part.job for part in self.parts])
        self._check_size()

    @staticmethod
    def read(
        source: str | Path | Mapping[str, Any] | None,
        classes: Iterable[type] = (),
        **overrides: Any,
    ) -> "Plan":
        file = Path(source) if isinstance(source, str | Path) else None
        try:
            settings = read_settings(source, **overrides)
            return Plan(settings, file.parent if file else Path(), Names(classes))
        except SettingError as error:
            raise ValueError(f"{file}: {error}" if file else str(error)) from error.__cause__

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def total_rounds(self) -> int:
        return self.cells // len(self.horizons) * sum(self.horizons) * self.settings.runs

    @property
    def precision(self) -> str:
        """The type of the results' floats: the widest in which any cell is played."""
        is_wide = jax.enable_x64.value or any(part.job.is_float64 for part in self.parts)
        return "float64" if is_wide else "float32"

    @property
    def result_bytes(self) -> int:
        floats, saved = np.dtype(self.precision).itemsize, len(self.rounds)
        each_run = floats * (saved + 2) + 8 * self.arms.n_arms + 5
        each_run += (floats + 18) * self.has_stops + (9 + self.arms.n_arms) * self.has_trials
        for sizes, dtype in self.observed.values():
            each_run += saved * math.prod(sizes.values()) * np.dtype(dtype).itemsize
        return self.cells * (self.settings.runs * each_run + 16 * saved)

    def parts_of(self, stored: xr.Dataset) -> Iterator[Part]:
        """With the runs and rounds of a stored grid, as a release may change the default rounds."""
        t, runs = stored["t"].values, int(stored.attrs["runs"])
        for label, cells, job in self.parts:
            yield Part(
                label, cells, dataclasses.replace(job, runs=runs, save_at=t[t <= job.horizon])
            )

    def tiling(self, part: Part, width: int | None) -> Tiling:
        """All the horizons of a policy and shape get one tiling, and so one compiled program."""
        job = dataclasses.replace(part.job, horizon=max(self.horizons))
        leaves, structure = jax.tree.flatten((job.policy, job.arms, job.rule))
        key = (structure, tuple(map(np.shape, leaves)), job.size, repr(job.feedback), width)
        if key not in self._tilings:
            with at(part.label):
                self._tilings[key] = choose_tiling(job, width, processes=jax.process_count())
        return self._tilings[key]

    def _saved_rounds(self) -> np.ndarray:
        longest, listed = max(self.horizons), self.settings.save_at
        if longest > MAX_HORIZON[self.settings.method]:
            raise SettingError(
                f"horizon: the limit is {MAX_HORIZON['step']:,}, not {longest:,}; "
                f'method = "leap" reaches {MAX_HORIZON["leap"]:,}'
            )
        if listed and max(listed) > longest:
            raise SettingError(f"save_at: {max(listed):,} is past the horizon, {longest:,}")
        rounds = default_rounds(longest) if listed is None else np.array(listed, np.int64)
        return np.union1d(rounds, self.horizons)

    def _grid(self, policy: Term) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
        """A policy's own axes, and the shared ones as it sees them."""
        axes = merged(self.axes + policy.axes)
        return axes[len(self.axes) :], axes[: len(self.axes)]

    def _check_axes(self) -> None:
        for axis in (*self.axes, *(axis for axes in self.own_axes.values() for axis in axes)):
            reserved = (
                axis.name in RESERVED_NAMES
                or (self.settings.observe and axis.name.startswith(PREFIX))
                or (self.has_stops and axis.name in STOPS)
                or (self.has_trials and axis.name in TRIAL_ENDS)
            )
            if reserved and (axis.name, axis.place) != ("horizon", "horizon"):
                raise SettingError(f"{axis.place}: the results use the name {axis.name} already")
            if axis.place == "horizon" != axis.name:
                raise SettingError("horizon: its axis is always named horizon")
            seen = set()
            for label in axis.labels:
                if label in seen:
                    raise SettingError(f"{axis.place}: {label} is listed twice")
                seen.add(label)

    def _check_size(self) -> None:
        _limit(self.cells, MAX_CELLS, "cells", "shorten an axis")
        advice = "ask for fewer cells or runs, or list a few rounds in save_at"
        advice += ", or observe less" * bool(self.observe)
        _limit(self.result_bytes, MAX_RESULT_BYTES, "bytes of results", advice)
        if self.settings.method == "step":
            _limit(self.total_rounds, MAX_STEPS, "rounds", 'ask for fewer, or method = "leap"')
        grids = (sum(self._grid(term), ()) for term in self.policies.values())
        jobs = sum(math.prod(len(axis.groups()) for axis in axes) for axes in grids)
        kinds = "combinations of policy, horizon, number of arms, feedback and static setting"
        _limit(jobs, MAX_JOBS, kinds, "shorten one of those axes")

    def _parts(self) -> Iterator[Part]:
        first, settings = 0, self.settings
        for label, term in self.policies.items():
            axes = sum(self._grid(term), ())
            for choice in choices(axes):
                policy, horizon = term.build(choice), self.horizon.build(choice)
                numbers = numbers_in(self.arms.axes, choice)
                arms = self._arms_numbered(numbers)
                with at(label):
                    job = job_for(
                        policy,
                        arms,
                        horizon=horizon,
                        runs=settings.runs,
                        key=settings.seed,
                        save_at=self.rounds[self.rounds <= horizon],
                        instances=numbers,
                        method=settings.method if settings.states_method else None,
                        observe=settings.observe,
                        engine=settings.engine,
                        feedback=self.feedback.build(choice),
                        stop=rule_beside(policy, self.rule.build(choice), self.has_trials),
                    )
                    job.check_assumptions()
                if math.prod(job.shape) != len(numbers):
                    raise SettingError(f"{label}: a parameter has a batch axis that is no axis")
                yield Part(label, first + numbers_in(axes, choice), job)
            first += math.prod(shape_of(axes))

    @functools.cached_property
    def _homes(self) -> np.ndarray:
        """For each instance, its entry in `instances` and its position there."""
        homes = np.empty((2, math.prod(shape_of(self.arms.axes))), np.int64)
        for index, (choice, _) in enumerate(self.instances):
            numbers = self.instance_numbers(choice)
            homes[0, numbers], homes[1, numbers] = index, np.arange(len(numbers))
        return homes

    def instance_numbers(self, choice: Choice) -> np.ndarray:
        return numbers_in(self.arms.axes, choice)

    def _arms_numbered(self, numbers: np.ndarray) -> Arms:
        entries, positions = self._homes[:, numbers]
        return cells_of(self._rewards[entries[0]], positions)


def _is_trial(policy: Term) -> bool:
    return isinstance(policy.build(next(choices(merged(policy.axes)))), Trial)


def _limit(amount: int, limit: int, unit: str, advice: str) -> None:
    if amount > limit:
        raise SettingError(f"the sweep has {amount:,} {unit}, and the limit is {limit:,}; {advice}")
