"""A design's rules and figures, in words that a committee can read."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..engine.loop.feedback import Feedback
from ..stopping.looks import ByLook, over_looks
from .file import Design

Rows = list[list[str]]


def number(value: Any) -> str:
    return f"{float(value):.7g}"


def _threshold(value: Any, complement: bool = False) -> str:
    values = over_looks(value).astype(float)
    listed = ", ".join(map(number, np.round(1 - values, 12) if complement else values))
    return f"{listed} at successive looks" if isinstance(value, ByLook) else listed


def rules(design: Design) -> Iterator[str]:
    """The protocol, a sentence at a time."""
    yield f"{'Smaller' if design.minimize else 'Larger'} outcomes are better."
    yield from _schedule(design.options["feedback"], design.options["horizon"])
    yield from _shares(design)
    yield from _decisions(design)
    prior = ", ".join(map(number, design.trial.prior))
    prior = f"the prior ({prior})" if prior else "a flat prior"
    yield f"Probabilities are Bayesian, under the model {design.trial.model!r} and {prior}."


def _schedule(feedback: Feedback, horizon: int) -> Iterator[str]:
    when = f"every {feedback.every:,} patients"
    if feedback.at is not None:
        when = f"{', '.join(f'{n:,}' for n in feedback.at if n <= horizon) or 'no'} patients"
    yield f"At most {horizon:,} patients are randomised, and the data are looked at after {when}."
    if feedback.longest:
        delay = f"{'up to ' * feedback.is_random}{feedback.longest:,}"
        yield f"An outcome is known once {delay} more patients have been randomised."
    if feedback.leaves_unread(horizon):
        yield "A trial that has not stopped ends with a final analysis of all its patients."


def _shares(design: Design) -> Iterator[str]:
    trial, who = design.trial, "Patients"
    if trial.control is not None:
        yield f"The first control is {design.names[trial.control]}."
    if trial.control_share is not None:
        is_sqrt, who = isinstance(trial.control_share, str), "The other patients"
        if is_sqrt:
            yield "With j other arms active, the control gets a share of √j / (√j + j)."
        else:
            yield f"The control gets a share of {_threshold(trial.control_share)}."
    if not over_looks(trial.power).any():
        yield f"{who} are shared evenly among the active arms."
        return
    power = (
        "" if (over_looks(trial.power) == 1).all() else f", to the power {_threshold(trial.power)}"
    )
    yield f"{who} are shared in proportion to each active arm's probability of being best{power}."
    if over_looks(trial.min_share).any():
        yield f"No such arm gets a share below {_threshold(trial.min_share)}."


def _decisions(design: Design) -> Iterator[str]:
    trial, above = design.trial, _threshold(design.trial.superiority)
    follows = trial.inferiority is None
    below = _threshold(trial.superiority if follows else trial.inferiority, follows)
    if trial.control is None:
        yield f"An arm is dropped if its probability of being best is below {below}."
        yield f"The trial stops for superiority if an arm's is above {above}."
        if trial.equivalence is not None:
            margin, sure = map(_threshold, trial.equivalence)
            yield (
                "It stops for equivalence if the probability that all active arms lie within "
                f"{margin} of each other is above {sure}."
            )
        return
    yield f"An arm is dropped if its probability of beating the control is below {below}."
    yield f"If it is above {above}, the arm becomes the control, and the old control is dropped."
    for name, bound, claim in (
        ("equivalence", trial.equivalence, "lies within {} of the control"),
        ("futility", trial.futility, "is not better than the control by at least {}"),
    ):
        if bound is not None:
            margin, sure = map(_threshold, bound)
            chance = f"the probability that it {claim.format(margin)}"
            yield f"An arm is dropped for {name} if {chance} is above {sure}."
    yield "The trial stops when one arm is left. It recommends the control that it has at its end."


def calibration(design: Design) -> str:
    if design.rate is None:
        return "The thresholds are as they were given, and were not calibrated."
    error = math.sqrt(design.rate * (1 - design.rate) / design.calibration_runs)
    return (
        f"The threshold for superiority was calibrated to {_threshold(design.trial.superiority)}, "
        f"for a type I error of {100 * design.rate:g}% in the scenario {design.null}. "
        f"That used {design.calibration_runs:,} simulated trials, so the true rate is within about "
        f"{200 * error:.2g} points of it. The figures below come from other trials."
    )


def overall(design: Design, table: pd.DataFrame) -> Rows:
    """A row for each figure that the design can have, and a column for each scenario."""
    trial, control = design.trial, design.names[design.trial.control or 0]
    headings = {
        "type_1_error": "Type I error",
        "power": "Power",
        "superiority": "Ended by superiority",
        "equivalence": "Ended by equivalence" * (trial.equivalence is not None),
        "futility": "Ended by futility" * (trial.futility is not None),
        "horizon": "Ended without a stop",
        "correct": "Recommended a best arm",
        "size_mean": "Patients, mean",
        "size_p25": "Patients, lower quartile",
        "size_median": "Patients, median",
        "size_p75": "Patients, upper quartile",
        "regret": "Benefit lost",
        "bias": f"Difference from {control}, bias",
        "rmse": f"Difference from {control}, RMSE",
    }
    shares = list(headings)[:7]
    return [[text, *_cells(table, x, x in shares)] for x, text in headings.items() if text]


def by_arm(design: Design, table: pd.DataFrame, figure: str) -> Rows:
    is_share = figure != "patients"
    return [[name, *_cells(table, f"{figure}[{name}]", is_share)] for name in design.names]


def _cells(table: pd.DataFrame, name: str, is_share: bool) -> Iterator[str]:
    """Each with its standard error in brackets."""
    for value, error in zip(table[name], table[f"{name}_stderr"], strict=True):
        digits = 1 - math.floor(math.log10(error)) if error > 0 else 4
        is_count = name.startswith(("size", "patients"))
        form = ".1%" if is_share else f"z,.{0 if is_count else max(digits, 0)}f"
        bracket = f" ({error:{form}})" * (not math.isnan(error))
        yield "" if math.isnan(value) else f"{value:{form}}{bracket}"
