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
SEARCHES = 14  # halvings of the range of its logarithm, which leave it within 0.1%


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
    """By bisection. `rate_of` gives each cell's rate, on the same random numbers in every call."""
    is_by_look = isinstance(trial.superiority, ByLook)
    tails = 1 - over_looks(trial.superiority).astype(float) if is_by_look else np.ones(1)
    if not (tails > 0).any(axis=-1).all():
        raise ValueError("calibrate scales each 1 - superiority, but here all of them are 0")

    def with_factor(log_factor: np.ndarray) -> Trial:
        values = 1 - _rounded(np.exp(log_factor)[..., None] * tails)
        superiority = ByLook(values) if is_by_look else values[..., 0]
        return dataclasses.replace(trial, superiority=superiority)

    with np.errstate(divide="ignore"):
        widest = np.log(0.999 * _widest_tails(trial, n_arms) / tails).min(axis=-1)
    low, high = (np.broadcast_to(x, shape) for x in (np.log(_LEAST_TAIL / tails.max(-1)), widest))
    reached = np.full(shape, np.nan)  # at `low`
    for _ in range(SEARCHES):
        is_met = reached > rate - 1 / runs
        if is_met.all():
            break
        found = rate_of(with_factor(middle := (low + high) / 2))
        rises = (found <= rate) & ~is_met
        low, reached = np.where(rises, middle, low), np.where(rises, found, reached)
        high = np.where(found > rate, middle, high)
    _require_reached(reached, high == widest, rate, runs)
    return with_factor(low)


def _widest_tails(trial: Trial, n_arms: int) -> Any:
    """The largest 1 - superiority that leaves a valid trial."""
    if trial.inferiority is not None:
        return 1 - over_looks(trial.inferiority).astype(float)
    return 1 / (n_arms if trial.control is None else 2)


def _rounded(tails: np.ndarray) -> np.ndarray:
    """To seven decimals, so that the design as it is printed is the one that was played."""
    return np.round(tails, 7)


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
