"""Rules that end a run and recommend an arm, for `simulate(..., stop=rule)`."""

from .base import Rule
from .rules import GLR, AtHorizon, ProbabilityBest, ZTest

__all__ = ["GLR", "AtHorizon", "ProbabilityBest", "Rule", "ZTest"]
