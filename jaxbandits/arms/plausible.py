"""What a table of rewards leaves open of its arms' means, and arms that it may have come from."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from ..numerics.selection import pick
from ..numerics.streams import Stream
from ..parameters import as_given, parameter
from .base import Arms, Sampler, Support
from .discrete import Bernoulli
from .empirical import Empirical, integers
from .gaps import exact_means

_APART = 0.025  # the level of the test that tells the leading arms apart
_NODES = 1000  # of the integral for the leader's chance, over all instances


class Sample(NamedTuple):
    """What was observed of each arm. Each field is [instances, K]."""

    size: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # divided by the size
    # How far its rewards may reach.
    low: np.ndarray
    high: np.ndarray
    is_coin: np.ndarray

    @staticmethod
    def of(arms: Arms, trials: Any) -> "Sample":
        """Of a table's coins or `Empirical` arms, which had so many trials."""
        mean = exact_means(arms)
        if not isinstance(arms, Empirical):
            ones = np.ones_like(mean)
            return Sample(trials, mean, mean * (1 - mean), 0 * ones, ones, ones.astype(bool))
        size, start = np.asarray(arms.size), np.asarray(arms.start)
        squares = (as_given(arms.pool) - mean.repeat(size.ravel())) ** 2
        variance = np.add.reduceat(squares, start.ravel()).reshape(size.shape) / size
        # An arm may stray from its mean as far as any other has, within the instance's range.
        least, greatest = as_given(arms.least), as_given(arms.greatest)
        down, up = (x.max(-1, keepdims=True) for x in (mean - least, greatest - mean))
        down, up = (np.where(variance.any(-1, keepdims=True), x, np.inf) for x in (down, up))
        low, high = _ends(arms)
        reach = np.maximum(mean - down, low), np.minimum(mean + up, high)
        return Sample(size, mean, variance, *reach, np.zeros(mean.shape, bool))

    def posterior(self) -> "Posterior":
        """A Beta law with the mean and variance of the rewards, and of one more at each end.

        On coins it is the uniform prior's posterior. Other rewards have an unknown spread, so as in
        Student's test their mean has one degree of freedom fewer than they have rewards.
        """
        width = np.where(self.high > self.low, self.high - self.low, 1)
        seen, count = (self.mean - self.low) / width, self.size + 2
        mean = (self.size * seen + 1) / count
        squares = self.size * (self.variance / width**2 + (seen - mean) ** 2)
        divisor = np.where(self.is_coin, count + 1, np.maximum(self.size - 1, 1))
        variance = (squares + mean**2 + (1 - mean) ** 2) / count / divisor
        weight = np.maximum(mean * (1 - mean) / variance - 1, 2)
        return Posterior(mean * weight, (1 - mean) * weight, self.low, self.high - self.low)

    def leading(self) -> np.ndarray:
        """A mask of the j largest means, for the largest j that χ² cannot tell apart.

        They are told apart only if both their pooled variance and their own variances say so, since
        the first misleads where spreads differ, and the second where successes are few.
        """
        order = np.argsort(-self.mean, kind="stable")
        own = Sample(*(np.take_along_axis(x, order, -1) for x in self))
        gap, posterior = own.mean - own.mean[:, :1], own.posterior()

        def between(weight: np.ndarray) -> np.ndarray:
            total, first, second = (np.cumsum(weight * gap**power, -1) for power in range(3))
            return second - first**2 / total

        ranks, spread = np.arange(gap.shape[-1]), between(own.size)
        pooled = (spread + np.cumsum(own.size * own.variance, -1)) / np.cumsum(own.size, -1)
        bar = special.chdtri(np.maximum(ranks, 1), _APART)
        precision = 1 / np.where(posterior.width > 0, posterior.variance, 1)
        alike = (spread <= bar * pooled) | (between(precision) <= bar)
        return order.argsort() <= np.where(alike, ranks, 0).max(-1, keepdims=True)

    def pooled(self, mask: np.ndarray) -> "Sample":
        """These arms as one: [instances, 1]."""
        over: Any = {"axis": -1, "keepdims": True, "where": mask}
        size = self.size.sum(**over)
        mean = (self.size * self.mean).sum(**over) / size
        variance = (self.size * (self.variance + (self.mean - mean) ** 2)).sum(**over) / size
        low, high = self.low.min(initial=np.inf, **over), self.high.max(initial=-np.inf, **over)
        return Sample(size, mean, variance, low, high, self.is_coin[:, :1])

    def plausible_means(self, draws: int, random: np.random.Generator) -> np.ndarray:
        """Two sets of draws from the posteriors: [2, instances, draws, K].

        Independent draws never make arms equal, so in the second the leading arms share one.
        """
        leading = self.leading()
        apart, shared = (x.posterior().drawn(draws, random) for x in (self, self.pooled(leading)))
        tied = leading & (leading.sum(-1, keepdims=True) > 1)
        return np.stack([apart, np.where(tied[:, None], shared, apart)])

    def leaders_chance(self, random: np.random.Generator) -> np.ndarray:
        """The probability that the arm of the largest observed mean is a best one: [instances]."""
        every, (instances, n_arms) = self.posterior(), self.mean.shape
        leads = np.arange(n_arms) == self.mean.argmax(-1)[:, None]
        leader = Posterior(*(x[leads][:, None] for x in every))
        nodes, chance = max(_NODES // instances, 1), np.zeros(instances)
        for node in range(nodes):  # a random point in each of so many equally likely slices
            level = (node + random.random((instances, 1))) / nodes
            chance += every.below(leader.quantile(level)).prod(-1, where=~leads) / nodes
        return chance


class Posterior(NamedTuple):
    """Each mean is low + width × Beta(a, b)."""

    a: np.ndarray
    b: np.ndarray
    low: np.ndarray
    width: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        weight = self.a + self.b
        return self.width**2 * self.a * self.b / (weight**2 * (weight + 1))

    def drawn(self, count: int, random: np.random.Generator) -> np.ndarray:
        """[instances, count, K]."""
        a, b, low, width = (x[:, None].repeat(count, 1) for x in self)
        return low + width * random.beta(a, b)

    def quantile(self, level: np.ndarray) -> np.ndarray:
        return self.low + self.width * special.betaincinv(self.a, self.b, level)

    def below(self, value: np.ndarray) -> np.ndarray:
        share = (value - self.low) / np.where(self.width > 0, self.width, 1)
        return np.where(
            self.width > 0, special.betainc(self.a, self.b, share.clip(0, 1)), share >= 0
        )


def with_means(arms: Arms, sample: Sample, instances: np.ndarray, means: np.ndarray) -> Arms:
    """These instances of a table's arms, with these [instances, K] means."""
    if not isinstance(arms, Empirical):
        return Bernoulli(means)
    (low, high), seen = (x[instances] for x in _ends(arms)), sample.mean[instances]
    end = np.where(means > seen, high, low)
    # Short of the whole way, where rounding could take a reward beyond the end.
    pull = np.clip((means - seen) / np.where(end == seen, 1, end - seen), 0, 1 - 1e-6)
    start, size = (np.asarray(x)[instances] for x in (arms.start, arms.size))
    variance = (1 - pull) ** 2 * sample.variance[instances]
    return _Moved(arms.pool, start, size, end, pull, means, np.sqrt(variance), low, high)


def _ends(arms: Empirical) -> tuple[np.ndarray, np.ndarray]:
    """Each instance's least and greatest reward: [instances, 1]."""
    least, greatest = as_given(arms.least), as_given(arms.greatest)
    return least.min(-1, keepdims=True), greatest.max(-1, keepdims=True)


class _Moved(Arms, Sampler):
    """Observations that are pulled part of the way to an end of their range, and so stay in it."""

    pool: Array = parameter(ndim=None)
    start: Any = integers()
    size: Any = integers()
    end: Any = parameter(ndim=1)
    pull: Any = parameter(ndim=1)
    mean: Any = parameter(ndim=1)
    std: Any = parameter(ndim=1)
    low: Any = parameter(ndim=1)
    high: Any = parameter(ndim=1)

    @property
    def means(self) -> Array:
        return self.mean

    @property
    def variances(self) -> Array:
        return jnp.square(self.std)

    @property
    def support(self) -> Support:
        return self._between(self.low, self.high, discrete=True)

    def sampler(self) -> Sampler:
        return self

    def sample_arm(self, arm: Array, stream: Stream) -> Array:
        seen = self.pool[pick(self.start, arm) + stream.integer(pick(self.size, arm))]
        return seen + pick(self.pull, arm) * (pick(self.end, arm) - seen)
