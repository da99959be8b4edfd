"""The search for the `superiority` at which a trial has a given rate of false winners."""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..stopping.looks import ByLook, over_looks
from ..stopping.trial import OUTCOMES, Trial

_LEAST_TAIL = 1e-6  # of 1 - superiority, which the quadrature still resolves
_MOST_STEPS = 30


def names_a_winner(trial: Trial, ends: Any) -> np.ndarray:
    """For each run of a result: whether the control was beaten, or with none, an arm superior."""
    if trial.control is None:
        return np.asarray(ends.outcome_code) == OUTCOMES.index("superiority")
    return np.asarray(ends.control_beaten)


def calibrated_trial(
    trial: Trial,
    rate_of: Callable[[Trial], np.ndarray],
    rate: float,
    runs: int,
    n_arms: int,
    shape: tuple[int, ...] = (),
) -> Trial:
    """`rate_of` gives each cell's rate, on the same random numbers in every call."""
    is_by_look = isinstance(trial.superiority, ByLook)
    tails = 1 - over_looks(trial.superiority).astype(float) if is_by_look else np.ones(1)
    if not (tails > 0).any(axis=-1).all():
        raise ValueError("calibrate scales each 1 - superiority, but here all of them are 0")

    def with_factor(log_factor: np.ndarray) -> Trial:
        # Rounded, so that the design as it is printed is the one that was played.
        values = np.round(1 - np.exp(log_factor)[..., None] * tails, 7)
        superiority = ByLook(values) if is_by_look else values[..., 0]
        return dataclasses.replace(trial, superiority=superiority)

    with np.errstate(divide="ignore"):
        widest = np.log(0.999 * _widest_tails(trial, n_arms) / tails).min(axis=-1)
    least, first = (np.log(x / tails.max(axis=-1)) for x in (_LEAST_TAIL, rate / 5))
    ends = (np.broadcast_to(x, shape) for x in (least, first.clip(least, widest), widest))
    found, reached, is_bracketed = _search(lambda x: rate_of(with_factor(x)), rate, runs, *ends)
    _require_reached(reached, ~is_bracketed, rate, runs)
    return with_factor(found)


def _search(
    rate_at: Callable[[Any], Any], rate: float, runs: int, low: Any, x: Any, high: Any
) -> tuple[Any, Any, Any]:
    """The x whose rate is just below `rate`, that rate, and whether a higher one was seen.

    The log of the rate is nearly x plus a constant, so false position needs few steps.
    """
    slack = max(1.5 / runs, math.sqrt(rate * (1 - rate) / runs) / 10)
    below, above = np.full((2, *x.shape), np.nan)  # the rates at low and at high, once known
    going = np.ones(x.shape, bool)
    for _ in range(_MOST_STEPS):
        found = rate_at(x)
        rises, falls = going & (found <= rate), going & (found > rate)
        low, below = np.where(rises, x, low), np.where(rises, found, below)
        high, above = np.where(falls, x, high), np.where(falls, found, above)
        going = ~(below > rate - slack) & (high - low > 1e-3)
        if not going.any():
            break
        short, over = (
            np.log((rate - slack / 2) / np.maximum(y, 0.5 / runs)) for y in (below, above)
        )
        between = low + (high - low) * np.clip(short / (short - over), 0.1, 0.9)
        beyond = np.where(np.isnan(above), low + 1.2 * short + 0.01, high + 1.2 * over - 0.01)
        x = np.where(going, np.where(np.isnan(between), beyond.clip(low, high), between), low)
    return low, below, ~np.isnan(above)


def _widest_tails(trial: Trial, n_arms: int) -> Any:
    """The largest 1 - superiority that leaves a valid trial."""
    if trial.inferiority is not None:
        return 1 - over_looks(trial.inferiority).astype(float)
    return 1 / (n_arms if trial.control is None else 2)


def _require_reached(reached: np.ndarray, is_widest: np.ndarray, rate: float, runs: int) -> None:
    if np.isnan(reached).any():
        raise ValueError(
            f"no superiority gives a rate as low as {rate:g}; check that the null arms are equal, "
            "and that the inferiority does not by itself drop all arms but one"
        )
    short = reached < rate - 2 * math.sqrt(rate * (1 - rate) / runs)
    if (short & is_widest).any():
        raise ValueError(
            f"no superiority gives a rate as high as {rate:g}: the most is {reached.min():.3g}, "
            "as the trial ends in other ways first, or has too few outcomes"
        )
    if short.any():
        warnings.warn(
            f"many trials tie in their probabilities, so the nearest rate below {rate:g} is "
            f"{reached.min():.3g}; looks after very few outcomes often do this",
            stacklevel=4,
        )
