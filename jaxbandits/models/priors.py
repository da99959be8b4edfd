"""What Thompson sampling and Bayesian stopping rules need of a model, beside its `posterior`."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from ..numerics import samplers
from ..numerics.streams import Stream
from ..parameters import (
    Constraint,
    Group,
    Parameter,
    as_floats,
    batch_shape,
    overrides,
    split_cells,
)
from .base import Model, Summary
from .one_parameter import Bernoulli, Exponential, Gaussian, Poisson
from .posteriors import Posterior, gives


def checked_prior(model: Model, prior: Parameter, owner: str) -> Group:
    """The prior as arrays, or the model's default if it is None."""
    default = model.default_prior()
    prior = default if prior is None else prior
    if not (isinstance(prior, tuple | list) or jnp.ndim(prior)) or len(prior) != len(default):
        wanted = f"{len(default)} numbers" if default else "None under this model"
        raise ValueError(f"{owner}: prior must be {wanted}, not {prior!r}")
    with jax.ensure_compile_time_eval():
        return Group(as_floats(value, f"{owner}: prior") for value in prior)


def prior_constraints(model: Model, prior: Group, owner: str = "Thompson") -> Iterator[Constraint]:
    """What the conjugate prior of a built-in model needs of its numbers."""
    if isinstance(model, Bernoulli):
        holds = (prior[0] > 0) & (prior[1] > 0)
        message = "a Beta prior needs two numbers above 0, not ({}, {})"
    elif isinstance(model, Gaussian):
        holds, prior = prior[1] >= 0, Group(prior[1:])
        message = "a Gaussian prior's pseudo-count must be at least 0, not {}"
    elif isinstance(model, Poisson):
        holds = (prior[0] > 0) & (prior[1] >= 0)
        message = "the prior needs a shape above 0 and a rate of at least 0, not ({}, {})"
    elif isinstance(model, Exponential):
        holds = (prior[0] >= 0) & (prior[1] >= 0)
        message = "the prior needs a shape and a rate of at least 0, not ({}, {})"
    else:
        return
    yield Constraint(holds, f"{owner}: {message}", prior)


def tosses_rewards(model: Model) -> bool:
    """Whether its posterior counts a reward r as a win with probability r, and else as a loss."""
    return isinstance(model, Bernoulli)


def record_for_posterior(
    model: Model, summary: Summary, arm: Array, reward: Array, stream: Stream
) -> Summary:
    """`model.record`, for a summary that `model.posterior` will read."""
    if tosses_rewards(model):
        reward = samplers.rounded(jnp.asarray(reward), stream)
    return model.record(summary, arm, reward)


def has_density(model: Model) -> bool:
    """Whether it has a posterior that gives `log_density`."""

    def one_posterior() -> Posterior:
        cell = eqx.combine(*split_cells(model, batch_shape(model), 0))
        return cell.posterior(cell.empty(1), Group(map(jnp.asarray, cell.default_prior())))

    has_posterior = overrides(model, Model, "posterior")
    return has_posterior and gives(eqx.filter_eval_shape(one_posterior), "log_density")
