"""The posterior probabilities by which a trial compares its arms."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ..numerics import largest
from ..numerics.margins import Margins, Scale, margins
from ..numerics.selection import pick
from ..parameters import plays_as
from . import posteriors
from .posteriors import Posterior

_SAME = Scale(lambda x: x, lambda x: x)
_LOG = Scale(lambda x: jnp.log(jnp.maximum(x, 0)), jnp.exp)
_LOGIT = Scale(lambda x: _LOG.forward(x) - _LOG.forward(1 - x), lambda x: 1 / (1 + jnp.exp(-x)))


class Comparison(NamedTuple):
    """The laws of K means. Its figures mean nothing until every one of them is `proper`."""

    family: Callable[..., largest.UnimodalDensities]
    parameters: tuple[Array, ...]
    proper: Array
    scale: Scale

    @staticmethod
    def of(posterior: Posterior) -> "Comparison":
        if (kind := plays_as(posterior, _SCALES)) is None:
            raise ValueError(
                f"a trial cannot integrate {type(posterior).__name__}; use a model with a built-in "
                "posterior, such as models.Bernoulli() or models.Gaussian(std=None)"
            )
        family, proper, parameters = posterior._integrable()  # type: ignore[attr-defined]
        if _SCALES[kind] is _SAME:  # only differences matter, and floats are finest near 0
            parameters = (parameters[0] - parameters[0].max(), *parameters[1:])
        return Comparison(family, parameters, proper, _SCALES[kind])

    def best(self, among: Array) -> Array:
        """Each arm's probability of being the best of those marked: [K]."""
        return largest.among(self.family(*self.parameters), among)

    def beats(self, control: Array, among: Array) -> Array:
        """Each marked arm's probability of being above the control, and 0 for the others: [K]."""
        of_control = [pick(each, control) for each in self.parameters]

        def of_arm(*own: Array) -> Array:
            pair = self.family(*map(jnp.stack, zip(own, of_control, strict=True)))
            return largest.among(pair, True)[0]

        def if_marked(arm: tuple[Array, ...]) -> Array:
            return lax.cond(arm[0], of_arm, lambda *_: jnp.zeros_like(arm[1]), *arm[1:])

        return lax.map(if_marked, (among, *self.parameters))

    def lead(self, control: Array) -> Array:
        """About how many standard deviations each arm is above the control: [K]."""
        laws = self.family(*self.parameters)
        return laws.centre_from(control) / jnp.hypot(laws.width, pick(laws.width, control))

    def within(self, margin: Array, control: Array, among: Array) -> Margins:
        return margins(self.family(*self.parameters), self.scale, margin, control, among)


_SCALES: dict[type, Scale] = {
    posteriors.BetaPosterior: _LOGIT,
    posteriors.NormalPosterior: _SAME,
    posteriors.StudentPosterior: _SAME,
    posteriors.GammaPosterior: _LOG,
    posteriors.InverseGammaPosterior: _LOG,
}
