"""What a model believes of the arms' means, given their rewards and a prior."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from ..numerics import densities, largest, paired_gammas, samplers
from ..numerics.streams import Stream
from ..parameters import overrides


class Posterior(eqx.Module):
    """Independent laws for the K arms' means. Only `draw` is required."""

    @abc.abstractmethod
    def draw(self, stream: Stream) -> Array:
        """A draw of each arm's mean, on any scale that keeps their order: [K].

        An arm whose posterior is still improper gets infinity.
        """

    def log_density(self, draws: Array) -> Array:
        """Of each draw, on the scale of `draw`. It is 0 for an infinite draw."""
        raise NotImplementedError(self._lacks("log_density"))

    def probability_best(self) -> Array:
        """The chance that each arm's draw is the largest. Improper arms share it evenly: [K]."""
        raise NotImplementedError(self._lacks("probability_best"))

    def _lacks(self, method: str) -> str:
        return f"{type(self).__name__} can only be drawn from: it gives no {method}"


class Integrable(NamedTuple):
    """A built-in posterior as the quadratures take it. An improper arm's parameters are 1."""

    family: Callable[..., largest.UnimodalDensities]
    proper: Array
    parameters: tuple[Array, ...]

    @staticmethod
    def of(family: Any, proper: Array, *parameters: Array) -> "Integrable":
        proper, *broadcast = jnp.broadcast_arrays(proper, *parameters)
        return Integrable(family, proper, tuple(jnp.where(proper, each, 1) for each in broadcast))

    def probability_best(self) -> Array:
        chances, improper = largest.chances(self.family, *self.parameters), ~self.proper
        evenly = improper.astype(float) / jnp.maximum(improper.sum().astype(float), 1)
        return jnp.where(self.proper.all(), chances, evenly)


class BetaPosterior(Posterior):
    """Each mean is Beta(a, b). Draws are logits."""

    a: Array
    b: Array

    def draw(self, stream: Stream) -> Array:
        return paired_gammas.logit_of_beta(self.a, self.b, stream.spread(self.a.shape))

    def log_density(self, draws: Array) -> Array:
        _require(self, "log_density")
        return densities.where_finite(densities.logit_of_beta, draws, self.a, self.b)

    def probability_best(self) -> Array:
        _require(self, "probability_best")
        return largest.chances(largest.logit_of_beta, *jnp.broadcast_arrays(self.a, self.b))

    def _integrable(self) -> Integrable:
        return Integrable.of(largest.logit_of_beta, jnp.array(True), self.a, self.b)


class NormalPosterior(Posterior):
    """Each mean is normal, about total / count and with variance std² / count."""

    total: Array
    count: Array
    std: Array

    @property
    def _moments(self) -> tuple[Array, Array]:
        count = jnp.where(self.count > 0, self.count, 1)
        return self.total / count, self.std / jnp.sqrt(count)

    def draw(self, stream: Stream) -> Array:
        mean, std = self._moments
        return jnp.where(self.count > 0, mean + std * stream.spread(mean.shape).normal(), jnp.inf)

    def log_density(self, draws: Array) -> Array:
        _require(self, "log_density")
        return densities.where_finite(densities.normal, draws, *self._moments)

    def probability_best(self) -> Array:
        _require(self, "probability_best")
        return self._integrable().probability_best()

    def _integrable(self) -> Integrable:
        return Integrable.of(largest.normal, self.count > 0, *self._moments)


class StudentPosterior(Posterior):
    """Each mean is `centre` + `scale` × Student's t, which is improper at a `df` of 0."""

    centre: Array
    scale: Array
    df: Array

    def draw(self, stream: Stream) -> Array:
        half, (top, bottom) = jnp.where(self.df > 0, self.df, 1) / 2, stream.split()
        size, exponent = samplers.gamma_parts(half, bottom.spread(half.shape))
        t = top.spread(half.shape).normal() * jnp.sqrt(half / size) * jnp.exp(-exponent / 2)
        return jnp.where(self.df > 0, self.centre + self.scale * t, jnp.inf)

    def log_density(self, draws: Array) -> Array:
        _require(self, "log_density")
        return densities.where_finite(densities.student, draws, self.df, self.centre, self.scale)

    def probability_best(self) -> Array:
        _require(self, "probability_best")
        return self._integrable().probability_best()

    def _integrable(self) -> Integrable:
        return Integrable.of(largest.student, self.df > 0, self.centre, self.scale, self.df)


class GammaPosterior(Posterior):
    """Each mean is Gamma(shape, rate), which is improper at rate 0. Draws are logarithms."""

    shape: Array
    rate: Array

    def draw(self, stream: Stream) -> Array:
        return samplers.log_of_gamma(self.shape, stream.spread(self.shape.shape)) - jnp.log(
            self.rate
        )

    def log_density(self, draws: Array) -> Array:
        _require(self, "log_density")
        return densities.where_finite(densities.log_of_gamma, draws, self.shape, self.rate)

    def probability_best(self) -> Array:
        _require(self, "probability_best")
        return self._integrable().probability_best()

    def _integrable(self) -> Integrable:
        return Integrable.of(largest.log_of_gamma, self.rate > 0, self.shape, self.rate)


class InverseGammaPosterior(Posterior):
    """Each 1 / mean is Gamma(shape, rate), which is improper at shape 0. Draws are logarithms."""

    shape: Array
    rate: Array

    def draw(self, stream: Stream) -> Array:
        proper = self.shape > 0
        log = samplers.log_of_gamma(jnp.where(proper, self.shape, 1), stream.spread(proper.shape))
        return jnp.where(proper, jnp.log(self.rate) - log, jnp.inf)

    def log_density(self, draws: Array) -> Array:
        _require(self, "log_density")
        return densities.where_finite(densities.log_of_gamma, -draws, self.shape, self.rate)

    def probability_best(self) -> Array:
        _require(self, "probability_best")
        return self._integrable().probability_best()

    def _integrable(self) -> Integrable:
        def laws(shape: Array, rate: Array) -> largest.UnimodalDensities:
            return largest.negated(largest.log_of_gamma(shape, rate))

        return Integrable.of(laws, self.shape > 0, self.shape, jnp.maximum(self.rate, 1e-30))


class DirichletPosterior(Posterior):
    """Rewards in [0, 1], and the upper end, weighed by a flat Dirichlet draw (Riou and Honda).

    Draws are minus the shortfall from that end, so that arms that always reach it tie exactly.
    """

    counts: Array  # [K, bins]
    totals: Array

    def draw(self, stream: Stream) -> Array:
        counts, shapes, (bins, end) = self.counts, jnp.maximum(self.counts, 1), stream.split()
        scale, exponent = samplers.gamma_parts(shapes, bins.spread(shapes.shape))
        weights = jnp.where(counts > 0, scale * jnp.exp(exponent), 0)
        optimism = -jnp.log(end.spread(counts.shape[:1]).uniform())
        return jnp.sum(weights * (self.totals - counts) / shapes, -1) / (weights.sum(-1) + optimism)

    def _lacks(self, method: str) -> str:
        return (
            f"the posterior of models.Bounded has no {method}: a mean under Dirichlet weights has "
            "no density in closed form. Use a one-parameter model, such as models.Bernoulli()"
        )


_INTEGRABLE = (
    BetaPosterior,
    NormalPosterior,
    StudentPosterior,
    GammaPosterior,
    InverseGammaPosterior,
)


def gives(posterior: Posterior, method: str) -> bool:
    """Whether it has this optional method. A built-in one describes only its own class's `draw`."""
    for kind in _INTEGRABLE:
        if isinstance(posterior, kind):
            return overrides(posterior, kind, method) or not overrides(posterior, kind, "draw")
    return overrides(posterior, Posterior, method)


def _require(posterior: Posterior, method: str) -> None:
    if not gives(posterior, method):
        raise NotImplementedError(posterior._lacks(method))
