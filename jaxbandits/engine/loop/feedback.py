"""`Feedback`: when a policy learns what its arms have paid."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...arms.base import Arms
from ...arms.continuous import Uniform
from ...parameters import as_count, is_traced, parameter

MAX_PENDING = 2**24  # rewards that one run may hold


class Feedback(eqx.Module):
    """Rewards that come late, or are learnt in batches. Rounds are numbered from 1.

    The reward of round s is available at the end of round s + `delay`. At each refresh the policy
    records every available reward that it has not seen, in the order played. It chooses in every
    round, and regret counts every round played.

    Attributes:
        every: The policy is refreshed at the end of rounds `every`, 2 × `every`, and so on.
        delay: A whole number, a list with one for each arm, or an arm family with one law or one
            for each arm. A draw is rounded up, and is independent of the rewards.
        at: The rounds at whose ends the policy is refreshed, in place of `every`.
        max_delay: Longer delays are cut to this. A law with no upper end requires it.
    """

    every: int = eqx.field(static=True)
    delay: Any
    at: tuple[int, ...] | None = eqx.field(static=True)
    max_delay: int | None = eqx.field(static=True)
    longest: int = eqx.field(static=True)  # of the delays

    def __init__(
        self, every: Any = 1, delay: Any = 0, at: Any = None, max_delay: Any = None
    ) -> None:
        self.every = as_count(every, "Feedback: every")
        self.max_delay = (
            None if max_delay is None else as_count(max_delay, "Feedback: max_delay", 0)
        )
        self.at = None if at is None else tuple(sorted(set(_counts(at, "at", 1))))
        if self.at is not None and self.every != 1:
            raise ValueError("Feedback: give every or at, and not both")
        if isinstance(delay, Arms):
            self.delay = delay
        elif np.ndim(delay):
            self.delay = Uniform(*[_counts(delay, "delay", 0)] * 2)
        else:
            self.delay = as_count(delay, "Feedback: delay", 0)
        if self.is_random and len(self.delay.shape) > 1:
            raise ValueError(f"Feedback: delay takes one law, or one for each arm, not {delay!r}")
        self.longest = self._longest()

    @property
    def is_random(self) -> bool:
        return isinstance(self.delay, Arms)

    @property
    def is_instant(self) -> bool:
        return self.every == 1 and self.at is None and not self.is_random and self.longest == 0

    def leaves_unread(self, horizon: int) -> bool:
        """Whether some rewards may not have been recorded by the end of the last round."""
        is_refresh = horizon % self.every == 0 if self.at is None else horizon in self.at
        return self.longest > 0 or not is_refresh

    def looks(self, horizon: int) -> int:
        """How many refreshes can follow a recorded reward, and any final analysis."""
        shortest = self.longest
        if self.is_random and not is_traced(self.delay):
            with jax.ensure_compile_time_eval():
                shortest = min(math.ceil(np.min(self.delay.support.low)), shortest)
        refreshes = (
            max(horizon // self.every - shortest // self.every, 0)
            if self.at is None
            else sum(shortest < s <= horizon for s in self.at)
        )
        return refreshes + self.leaves_unread(horizon)

    def _longest(self) -> int:
        longest = math.inf if self.is_random else self.delay
        if self.is_random and not is_traced(self.delay):
            with jax.ensure_compile_time_eval():
                low, high, _ = map(np.asarray, self.delay.support)
            if low.min() < 0:
                raise ValueError(f"Feedback: a delay cannot be below 0, but {self.delay!r} can")
            longest = np.fmin(high.max(), math.inf)  # an unknown end is NaN
        if longest == math.inf and self.max_delay is None:
            raise ValueError(f"Feedback: {self.delay!r} has no known upper end, so give max_delay")
        return math.ceil(min(longest, math.inf if self.max_delay is None else self.max_delay))

    def refreshes(self, horizon: int, counter: Any) -> "Refreshes":
        """Those within a horizon, as arrays of this integer type."""
        delay, every = (np.asarray(min(x, horizon), counter) for x in (self.longest, self.every))
        if self.at is None:
            return Refreshes(delay, every + (self.every > horizon), None)
        listed = [0, *(s for s in self.at if s <= horizon), horizon + 1]
        return Refreshes(delay, None, np.array(listed, counter))

    def __repr__(self) -> str:
        given = {
            "every": self.every,
            "delay": self.delay,
            "at": self.at,
            "max_delay": self.max_delay,
        }
        return f"Feedback({', '.join(f'{k}={v!r}' for k, v in given.items() if v is not None)})"


def _counts(values: Any, name: str, low: int) -> list[int]:
    if is_traced(values) or np.ndim(values) != 1:
        raise TypeError(f"Feedback: {name} must list whole numbers, not {values!r:.80}")
    return [as_count(value, f"Feedback: each of {name}", low) for value in values]


class Refreshes(eqx.Module):
    """The rounds at whose ends a policy is refreshed. Refresh 0 is before the first round."""

    delay: Any = parameter(ndim=None)  # the longest
    every: Any = parameter(ndim=None)
    listed: Any = parameter(ndim=None)  # in place of `every`, and ending past the horizon

    def count(self, t: Array) -> Array:
        """How many there have been by the end of round t."""
        if self.listed is None:
            return lax.div(t, self.every)
        return jnp.searchsorted(self.listed[1:-1], t, side="right").astype(t.dtype)

    def round(self, number: Array) -> Array:
        if self.listed is None:
            return number * self.every
        return lax.dynamic_index_in_dim(self.listed, number, keepdims=False)

    @property
    def longest_gap(self) -> int:
        """Up to a refresh that comes."""
        return int(self.every if self.listed is None else np.diff(self.listed[:-1]).max(initial=1))
