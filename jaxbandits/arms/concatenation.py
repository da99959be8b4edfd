"""Arms of different families side by side."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..numerics.streams import Stream
from .base import Arms, Sampler, Support
from .quadrature import Atoms


def concatenate(parts: Iterable[Arms]) -> Arms:
    """The arms of each part in turn. The parts' batch shapes broadcast."""
    listed = () if isinstance(parts, Arms) else tuple(parts)
    if not listed or not all(isinstance(part, Arms) for part in listed):
        raise TypeError(f"concatenate takes a list of one or more arm families, not {parts!r}")
    return Concatenation(listed)


@final
class Concatenation(Arms):
    parts: tuple[Arms, ...]

    @property
    def n_arms(self) -> int:
        return sum(part.n_arms for part in self.parts)

    def join(self, values: Sequence[Array]) -> Array:
        """One [*batch, K] array from an array for each part."""
        batch = jnp.broadcast_shapes(self.shape, *((*v.shape[:-1], 1) for v in values))[:-1]
        return jnp.concatenate([jnp.broadcast_to(v, (*batch, v.shape[-1])) for v in values], -1)

    @property
    def means(self) -> Array:
        return self.join([part.means for part in self.parts])

    @property
    def support(self) -> Support:
        return Support(*map(self.join, zip(*(part.support for part in self.parts), strict=True)))

    @property
    def _bounds(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate((part.n_arms for part in self.parts), initial=0))

    def _placed(self) -> Iterator[tuple[str, Arms, int, int]]:
        """The prefix of each part's paths, the part, and where its arms start and end."""
        for index, (first, end) in enumerate(itertools.pairwise(self._bounds)):
            yield f"parts[{index}].", self.parts[index], first, end

    def sampler(self) -> Sampler:
        return _Switch(tuple(part.sampler() for part in self.parts), self._bounds)

    def atoms(self) -> Atoms:
        values, weights = zip(*(part.atoms() for part in self.parts), strict=True)
        longest = max(table.shape[-1] for table in values)

        def joined(tables: Sequence[Array], padding: str) -> Array:
            full = [jnp.broadcast_to(t, self.shape[:-1] + t.shape[-2:]) for t in tables]
            kept = [(0, 0)] * len(self.shape)
            return jnp.concatenate(
                [jnp.pad(t, [*kept, (0, longest - t.shape[-1])], padding) for t in full], -2
            )

        return Atoms(joined(values, "edge"), joined(weights, "constant"))

    def moments(self, order: Array) -> Array:
        return self.join([part.moments(order) for part in self.parts])

    @property
    def variances(self) -> Array:
        return self.join([part.variances for part in self.parts])

    @property
    def are_coins(self) -> bool:
        return all(part.are_coins for part in self.parts)

    def scored_paths(self) -> set[str]:
        return {at + path for at, part, _, _ in self._placed() for path in part.scored_paths()}

    def observed_paths(self) -> set[str]:
        return {at + path for at, part, _, _ in self._placed() for path in part.observed_paths()}

    def scores(self, arm: Array, reward: Array) -> dict[str, Array]:
        return {
            at + path: jnp.where((first <= arm) & (arm < end), score, 0)
            for at, part, first, end in self._placed()
            for path, score in part.scores(arm - first, reward).items()
        }

    def sightings(self, draws: Array) -> dict[str, Array]:
        return {
            at + path: seen
            for at, part, first, end in self._placed()
            for path, seen in part.sightings(draws[first:end]).items()
        }


class _Switch(Sampler):
    parts: tuple[Sampler, ...]
    bounds: tuple[int, ...] = eqx.field(static=True)

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        reward = jnp.zeros(())
        for part, (first, end) in zip(self.parts, itertools.pairwise(self.bounds), strict=True):
            own = part.sample_arm(jnp.clip(arm, first, end - 1) - first, stream)
            reward = jnp.where(arm >= first, own, reward)
        return reward
