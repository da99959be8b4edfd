"""Policies that pull the arm with the largest index."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ..numerics.programs import depends
from ..numerics.selection import argmax, first_largest, one_hot, only_at, pick
from ..numerics.streams import Stream, word
from ..numerics.tally import Tally
from ..parameters import stands_for
from .base import RANKING, Interval, Memory, Round
from .choices import Largest
from .chooser import NO_DRAWS, Chooser, TallyChooser
from .coins import FULL_STRIDE, Coins, Leap


class _Numbers(NamedTuple):
    pulls: Float[Array, " K"]  # at least 1
    mean: Float[Array, " K"]
    variance: Float[Array, " K"]  # divided by the pulls
    t: Float[Array, ""]  # rounds played so far, at least 1
    horizon: Float[Array, ""]


class Stats(_Numbers):
    """What an index may read. An unpulled arm is taken first, whatever its index.

    It unpacks into `pulls`, `mean`, `variance`, `t` and `horizon`. A random index draws from
    `stream`, which is new in each round.
    """

    stream: Stream = NO_DRAWS

    @property
    def size(self) -> Array:
        """The pulls, by the name that they have in a model's summary."""
        return self.pulls

    def drawing(self, stream: Stream) -> "Stats":
        stats = Stats(*self)
        stats.stream = stream
        return stats

    def _replace(self, **changes: Any) -> "Stats":
        return super()._replace(**changes).drawing(self.stream)

    @staticmethod
    def of(tally: Tally, now: Round) -> "Stats":
        t, horizon = jnp.maximum(now.t, 1).astype(float), now.horizon.astype(float)
        stats = Stats(tally.size, tally.mean, tally.variance, t, horizon)
        return stats.drawing(now.stream.split()[1])  # ties are broken by the first half


def _stats_from(_: None, parts: Any) -> Stats:
    *numbers, stream = parts
    return Stats(*numbers) if stream is None else Stats(*numbers).drawing(stream)


# As a plain named tuple, it would lose its stream on the way into a `jit`.
jax.tree_util.register_pytree_node(
    Stats, lambda stats: ((*stats, vars(stats).get("stream")), None), _stats_from
)


def unpulled_first(pulls: Array, index: Array) -> Array:
    """Scores that rank the unpulled arms above all others."""
    return jnp.where(pulls == 0, jnp.inf, jnp.minimum(index, jnp.finfo(index.dtype).max))


class Ranking(Chooser):
    """A chooser that pulls the largest of its `scores`, with uniform ties."""

    @abc.abstractmethod
    def scores(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The memory, in which a solver may keep its last solution, and each arm's score."""

    def _ranks(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The scores on any scale that keeps their order. A finer one rounds fewer into ties."""
        scored: Any = self.scores(memory, now)  # a subclass may leave the memory out
        return scored if isinstance(scored, tuple) else (memory, scored)

    def next_choice(self, memory: Memory, now: Round) -> tuple[Memory, Largest]:
        memory, ranks = self._ranks(memory, now)
        return memory, Largest(ranks)

    def _scores(self, memory: Memory, now: Round) -> Array:
        return Ranking._ranks(self, memory, now)[1]

    def _stay_with_leader(self, coins: Coins, now: Round, last: Leap) -> Leap:
        """Leap for as long as the leader would lead even if it always paid its worst.

        It holds for a score that grows with t and falls with each such reward.
        """

        def lead(scores: Array) -> tuple[Array, Array]:
            return pick(scores, arm), jnp.max(scores, where=~leader, initial=coins.worst)

        def by_rank() -> Array:
            return argmax(self._ranks(coins.tally, now)[1], now.stream)

        def outlasts() -> Array:
            added = only_at(arm, more, coins.pulls)
            wins = coins.wins + jnp.where(coins.win < coins.loss, added.astype(float), 0)
            worst = coins._replace(pulls=coins.pulls + added, wins=wins).tally
            later = now._replace(t=now.t + jnp.where(leader, 0, more))
            own, rival = lead(self._ranks(worst, later)[1])
            return own > rival

        # Ranks can disagree only with scores that are level but for rounding.
        scores = self._scores(coins.tally, now)
        is_clear = jnp.sum(scores >= scores.max() - 1e-13 * abs(scores.max())) == 1
        arm = lax.cond(is_clear, lambda: first_largest(scores), by_rank)
        leader = one_hot(arm, len(coins.pulls))
        if self.commits:
            return Leap(leader, self.stretch(coins.tally, arm), arm=arm)

        # `more` such rewards shrink a score's height over them by about pulls / (pulls + more).
        own, rival = lead(scores)
        ratio = (own - coins.worst) / (rival - coins.worst)
        estimate = last.stride * pick(coins.tally.size, arm) * (ratio - 1)
        more = jnp.where(jnp.isfinite(own) & (estimate > 0), estimate, 0)
        more = jnp.minimum(more, now.horizon - now.t).astype(jnp.int64)
        certain = lax.cond(more == 0, lambda: jnp.array(True), outlasts)
        stride = jnp.where(certain, jnp.minimum(2 * last.stride, FULL_STRIDE), last.stride / 4)
        return Leap(leader, jnp.where(certain, more + 1, 1), stride, arm)


class IndexPolicy(Ranking, TallyChooser):
    """Pull each arm once, then the one with the largest `index`, with uniform ties.

    Examples:
        >>> class Optimist(jb.IndexPolicy):
        ...     bonus: float = 2.5
        ...
        ...     def index(self, stats):
        ...         return stats.mean + self.bonus / stats.pulls
        >>> jb.simulate(Optimist(), jb.Bernoulli([1, 0]), horizon=100).pulls.tolist()
        [[97, 3]]
    """

    @abc.abstractmethod
    def index(self, stats: Stats) -> Float[Array, " K"]:
        """Each arm's index."""

    def scores(self, memory: Tally, now: Round) -> tuple[Tally, Array]:
        return memory, unpulled_first(memory.pulls, self.index(Stats.of(memory, now)).astype(float))

    def keeps_variance(self, n_arms: int) -> bool:
        """The variance costs time in every round, so it is kept only if the index reads it."""
        each, one, zero = jnp.ones(n_arms), jnp.ones(()), word(0)

        def index(variance: Array) -> Array:
            stats = Stats(each, each, variance, one, one).drawing(
                Stream((zero, zero), zero, span=64)
            )
            found = self.index(stats)
            if jnp.shape(found) != (n_arms,):
                raise ValueError(
                    f"{type(self).__name__}.index must return one number for each of the {n_arms} "
                    f"arms, not shape {jnp.shape(found)}"
                )
            return found

        return depends(index, each)

    def index_interval(self, memory: Tally, now: Round) -> Interval:
        upper = self._scores(memory, now)
        return Interval(2 * memory.mean - upper, upper)

    @stands_for(*RANKING)
    def fluid_index(self, stats: Stats) -> Array:
        return self.index(stats).astype(float)
