"""Policies that pull the arm with the largest index."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..choices import Argmax
from ..numerics.programs import depends
from ..numerics.streams import Stream
from ..numerics.tally import Tally
from ..parameters import built_in_class, overridden
from .base import NO_DRAWS, Learner, Memory, Round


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
        return stats.drawing(now.stream)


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


class TallyLearner(Learner):
    """A learner whose memory is each arm's pulls and total reward."""

    def start(self, n_arms: int) -> Tally:
        return Tally.empty(n_arms)

    def update(self, memory: Tally, arm: Array, reward: Array, stream: Stream) -> Tally:
        return memory.record(arm, reward)


class Ranking(Learner):
    """A learner that pulls the largest of its `scores`, with uniform ties."""

    @abc.abstractmethod
    def scores(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The memory, in which a solver may keep its last solution, and each arm's score."""

    def _ranks(self, memory: Memory, now: Round) -> tuple[Memory, Array]:
        """The scores on any scale that keeps their order. A finer one rounds fewer into ties."""
        return self.scores(memory, now)

    def choice(self, memory: Memory, now: Round) -> tuple[Memory, Argmax]:
        memory, ranks = self._ranks(memory, now)
        return memory, Argmax(ranks)

    def __check_init__(self) -> None:
        parent = built_in_class(self)
        is_unread = not (hasattr(parent, "index") or overridden(self, parent))
        if is_unread and callable(getattr(type(self), "index", None)):
            raise TypeError(
                f"{type(self).__name__} gives an index, which {parent.__name__} never calls; "
                "subclass IndexPolicy instead, or override scores(memory, now)"
            )


class IndexPolicy(Ranking, TallyLearner):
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

    def start(self, n_arms: int) -> Tally:
        """The variance costs time in every round, so it is kept only if the index reads it."""
        each, one = jnp.ones(n_arms), jnp.ones(())
        stream = Stream(NO_DRAWS.key, NO_DRAWS.position, span=64)

        def index(variance: Array) -> Array:
            found = self.index(Stats(each, each, variance, one, one).drawing(stream))
            if jnp.shape(found) != (n_arms,):
                raise ValueError(
                    f"{type(self).__name__}.index must return one number for each of the {n_arms} "
                    f"arms, not shape {jnp.shape(found)}"
                )
            return found

        return Tally.empty(n_arms, variance=depends(index, each))
