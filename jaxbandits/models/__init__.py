"""Models: what a policy assumes of the rewards."""

from .base import Model
from .nonparametric import Bounded, MomentBound
from .one_parameter import Bernoulli, Exponential, Gaussian, OneParameter, Poisson
from .posteriors import (
    BetaPosterior,
    GammaPosterior,
    InverseGammaPosterior,
    NormalPosterior,
    Posterior,
)

__all__ = [
    "Bernoulli",
    "BetaPosterior",
    "Bounded",
    "Exponential",
    "GammaPosterior",
    "Gaussian",
    "InverseGammaPosterior",
    "Model",
    "MomentBound",
    "NormalPosterior",
    "OneParameter",
    "Poisson",
    "Posterior",
]
