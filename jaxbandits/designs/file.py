"""The TOML file that describes one trial and its scenarios."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from .. import models
from ..analysis.characteristics import is_null, scenario_jobs
from ..arms.base import Arms
from ..arms.gaps import level_means
from ..arms.negation import minimized, pivot_for
from ..engine.execution.job import Job
from ..engine.loop.feedback import Feedback
from ..files.names import Names, unknown
from ..parameters import as_given
from ..simulation.requests import MAX_HORIZON
from ..stopping.trial import Trial
from ..sweeps.axes import Term, as_numbers
from ..sweeps.calls import is_line, read_object
from ..sweeps.feedback import read_feedback
from ..sweeps.instances import read_laws
from ..sweeps.settings import SettingError, at, check_keys, read_toml, validated, whole

MAX_SCENARIOS, MAX_ARMS = 24, 24  # as many as a figure's legend holds


class _Calibration(pydantic.BaseModel):
    rate: Annotated[pydantic.StrictFloat, pydantic.Field(gt=0, lt=1)] = 0.05
    scenario: pydantic.StrictStr | None = None


class _Settings(pydantic.BaseModel):
    title: pydantic.StrictStr | None = None
    arms: list[pydantic.StrictStr] | None = None
    horizon: Annotated[int, whole(1, MAX_HORIZON["leap"])]
    runs: Annotated[int, whole(2, 10**7)] = 10_000
    seed: Annotated[int, whole(0, 2**63 - 1)] = 0
    minimize: pydantic.StrictBool = False
    method: Literal["step", "leap"] | None = None
    engine: Literal["auto", "xla", "kernel"] = "auto"
    feedback: dict[str, Any]
    trial: dict[str, Any] = {}
    calibrate: Any = True
    scenarios: dict[str, Any]


class Design(NamedTuple):
    title: str
    names: list[str]  # of the arms
    trial: Trial  # as it was written, so with a prior on the outcomes
    outcomes: dict[str, Arms]  # by scenario
    minimize: bool
    rate: float | None  # of false winners, if it is to be calibrated
    null: str | None  # the scenario in which that is done
    seed: int
    options: dict[str, Any]  # of `simulate`

    @property
    def calibration_runs(self) -> int:
        """So many that the calibration adds little to the standard error of a scenario."""
        return 4 * self.options["runs"]

    @property
    def rewards(self) -> dict[str, Arms]:
        arms = list(self.outcomes.values())
        return dict(zip(self.outcomes, minimized(arms) if self.minimize else arms, strict=True))

    @property
    def played(self) -> Trial:
        """With its prior on the rewards."""
        if not self.minimize:
            return self.trial
        model, prior = self.trial.model, [as_given(x) for x in self.trial.prior]
        if isinstance(model, models.Bernoulli):
            prior.reverse()
        elif isinstance(model, models.Gaussian):
            prior[0] = pivot_for(list(self.outcomes.values())) - prior[0]
        elif prior:
            raise SettingError(
                f"minimize: models.{type(model).__name__} cannot be turned round; use "
                'model = { name = "Gaussian", std = "unknown" }'
            )
        return dataclasses.replace(self.trial, prior=prior)

    def jobs(self) -> dict[str, Job]:
        """Under another key than the calibration's."""
        return scenario_jobs(self.played, self.rewards, None, key=self.seed + 1, **self.options)


def read_design(file: Path, names: Names, **overrides: Any) -> Design:
    """The design, of which every scenario is known to be playable."""
    try:
        design = _design(validated(_Settings, read_toml(file) | overrides), file.stem, names)
        design.jobs()
        return _with_null(design) if design.rate else design
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error


def _design(settings: _Settings, stem: str, names: Names) -> Design:
    if not 1 <= len(settings.scenarios) <= MAX_SCENARIOS:
        raise SettingError(
            f"scenarios: expected 1 to {MAX_SCENARIOS}, not {len(settings.scenarios)}"
        )
    outcomes = {
        label: _arms(entry, f"scenarios.{label:.80}", settings.seed, names)
        for label, entry in settings.scenarios.items()
    }
    first = next(iter(outcomes.values()))
    if first.n_arms > MAX_ARMS:
        raise SettingError(f"scenarios: a page shows at most {MAX_ARMS} arms, not {first.n_arms}")
    labels = [f"Arm {n}" for n in range(first.n_arms)] if settings.arms is None else settings.arms
    for place, texts in ("arms", labels), ("scenarios", list(outcomes)):
        for n, text in enumerate(texts):
            if not (is_line(text) and len(text) <= 80) or text in texts[:n]:
                expected = "different names, each a line of at most 80 characters"
                raise SettingError(f"{place}: expected {expected}, not {text!r:.100}")
    for label, arms in outcomes.items():
        if arms.n_arms != len(labels):
            raise SettingError(f"scenarios.{label}: expected {len(labels)} arms, not {arms.n_arms}")

    table = dict(settings.trial)
    check_keys(table, "trial", [field.name for field in dataclasses.fields(Trial)])
    if isinstance(control := table.get("control"), str):
        if control not in labels:
            raise SettingError(f"trial.control: {unknown('arm', control, labels)}")
        table["control"] = labels.index(control)
    trial = _one(read_object(names, table | {"name": Trial}, "trial", Trial))
    feedback: Feedback = _one(read_feedback(settings.feedback, settings.seed, names))
    options = settings.model_dump(include={"horizon", "runs", "method", "engine"})
    rate, null = _calibration(settings.calibrate)
    return Design(
        title=stem if settings.title is None else settings.title,
        names=labels,
        trial=trial,
        outcomes=outcomes,
        minimize=settings.minimize,
        rate=rate,
        null=null,
        seed=settings.seed,
        options=options | {"feedback": feedback},
    )


def _arms(entry: Any, place: str, seed: int, names: Names) -> Arms:
    """A list holds the rates of an outcome that is 0 or 1."""
    if isinstance(entry, list):
        with at(place):
            if not (((rates := as_numbers(entry)) >= 0) & (rates <= 1)).all():
                raise ValueError(
                    f"a list holds rates from 0 to 1, not {entry!r:.80}; for other outcomes write "
                    '{ family = "Gaussian", mean = [...], std = ... }'
                )
        entry = {"family": "Bernoulli", "p": entry}
    return _one(read_laws(entry, place, seed, names))


def _one(term: Term) -> Any:
    if term.axes:
        raise SettingError(
            f"{term.axes[0].place}: a design takes one value here, and a list would be a sweep's "
            "axis; for a threshold at each look, write { by_look = [...] }"
        )
    return term.build({})


def _calibration(entry: Any) -> tuple[float | None, str | None]:
    if entry is False:
        return None, None
    if not (entry is True or isinstance(entry, Mapping)):
        raise SettingError(f"calibrate: expected false, or a table with a rate, not {entry!r:.80}")
    found = validated(_Calibration, {} if entry is True else entry, "calibrate")
    return found.rate, found.scenario


def _with_null(design: Design) -> Design:
    """By default it is the first scenario of equal arms, or else the first with no true winner."""
    means = {label: level_means(arms, False) for label, arms in design.rewards.items()}
    nulls = [label for label in means if is_null(design.trial, means[label])]
    if design.null is None and nulls:
        return design._replace(null=min(nulls, key=lambda label: np.ptp(means[label]) > 0))
    if design.null is None:
        raise SettingError(
            "scenarios: calibration needs one in which any winner is false, such as equal arms; "
            "add one, or keep your thresholds with calibrate = false"
        )
    if design.null not in means:
        raise SettingError(f"calibrate.scenario: {unknown('scenario', design.null, means)}")
    if design.null not in nulls:
        raise SettingError(f"calibrate.scenario: {design.null} has a true winner, so it is no null")
    return design
