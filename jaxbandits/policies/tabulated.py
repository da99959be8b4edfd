"""What the policies that look each arm's wins and losses up in a table share."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array

from .. import models
from ..arms.assumptions import Assumptions
from ..numerics import samplers
from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import POSITIVE, Domain, Spec, as_floats, as_given, is_traced, replaced
from .index import Ranking


def fixed_numbers(value: Any, name: str, domain: Domain, shape: tuple[int, ...] = ()) -> Any:
    """Python's floats, for a setting from which a table is built on the host."""
    if is_traced(value):
        raise TypeError(f"{name} sets a table, so it must not be traced")
    with jax.ensure_compile_time_eval():
        numbers = np.asarray(as_given(as_floats(value, name)), np.float64)
    if numbers.shape != shape:
        wanted = "a pair of numbers" if shape else "one number"
        raise ValueError(
            f"{name} must be {wanted}, not {value!r:.80}. Each value needs a table of its own, so "
            "make a policy for each, or list the values in a sweep's file"
        )
    if not domain.contains(numbers).all():
        raise ValueError(f"{name} must {'each ' * bool(shape)}be {domain}, not {value!r:.80}")
    return tuple(numbers.tolist()) if shape else numbers.item()


def beta_prior(prior: Any, owner: str) -> tuple[float, float]:
    return fixed_numbers(prior, f"{owner}: prior", POSITIVE, (2,))


def prior_field() -> Any:
    return eqx.field(default=(1.0, 1.0), static=True, metadata={"pair": True})


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Size:
    """What a table was built for. It stays in Python under a trace."""

    n_arms: int
    horizon: int


class Record(NamedTuple):
    tally: Tally
    size: Any  # by which a caller's own loop finds the table, so that no run has to carry it


class Tabulated(Ranking):
    """A reward r in [0, 1] counts as a win with probability r, and else as a loss."""

    _table: Any = eqx.field(
        default=None, init=False, repr=False, metadata={"spec": Spec(ndim=None, floats=False)}
    )
    _size: _Size | None = eqx.field(default=None, init=False, repr=False, static=True)

    @abc.abstractmethod
    def _tabulate(self, n_arms: int, horizon: int) -> Any:
        """Its table, or a refusal."""

    def prepare(self, n_arms: int, horizon: int) -> Self:
        return replaced(self, _table=self._tabulate(n_arms, horizon), _size=_Size(n_arms, horizon))

    def _table_for(self, memory: Record) -> Any:
        if memory.size is None:
            raise TypeError(
                f"{type(self).__name__} builds a table for its horizon, so init needs that as a "
                "Python number; under jit, make it static, as in static_argnums=(1, 2)"
            )
        if memory.size == self._size:
            return self._table
        return self._tabulate(memory.size.n_arms, memory.size.horizon)

    def holding(self, tally: Tally) -> Record:
        return Record(tally, self._size)

    def start(self, n_arms: int) -> Record:
        return self.holding(Tally.empty(n_arms))

    def update(self, memory: Record, arm: Array, reward: Array, stream: Stream) -> Record:
        return memory._replace(tally=memory.tally.record(arm, samplers.rounded(reward, stream)))

    @property
    def assumptions(self) -> Assumptions:
        return models.Bernoulli().assumptions
