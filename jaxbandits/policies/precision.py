"""Warning of instances on which float32 changes what a policy does."""

import warnings

import equinox as eqx
import jax
import numpy as np

from ..arms.base import Arms
from ..parameters import split_cells
from .base import Policy


def warn_of_rounding(policy: Policy, arms: Arms, horizon: int) -> None:
    """Warn if a gap, and its noise over the horizon, are both too fine for the policy to see.

    The parameters must be concrete. It uses NumPy, so that ordinary inputs compile nothing more.
    """
    if jax.enable_x64.value:
        return
    means = np.asarray(arms.means, float)
    means, finest = np.broadcast_arrays(means, policy.finest_gaps(means, horizon))
    gaps = means.max(axis=-1, keepdims=True) - means
    leader = np.arange(arms.n_arms) == gaps.argmin(axis=-1)[..., None]
    close = (gaps < finest) & ~leader
    if not (cells := close.any(axis=-1)).any():
        return
    means, finest, gaps, leader, close = (x[cells] for x in (means, finest, gaps, leader, close))
    try:  # only in those cells, as a variance may take a quadrature
        few = eqx.combine(*split_cells(arms, cells.shape, np.flatnonzero(cells)))
        variances = np.broadcast_to(np.asarray(few.variances, float), gaps.shape)
    except NotImplementedError:  # a law that is not known
        variances = np.zeros_like(gaps)
    noise = np.sqrt(variances + variances[leader][:, None])
    # Equal means may have been rounded together. That matters only if single rewards are as fine.
    tied = (noise > 0) & (noise < finest)
    lost = close & np.where(gaps > 0, noise / horizon**0.5 < finest, tied)
    if lost.any():
        mean, gap = means[lost][0], gaps[lost][0]
        warnings.warn(
            f"float32 cannot rank arms with means {mean + gap:.9g} and {mean:.9g} over {horizon:,} "
            "rounds, so the regret may be wrong. It needs float64: build the arms and the policy, "
            "and run, under `with jax.enable_x64():`, or set JAX_ENABLE_X64=1.",
            stacklevel=4,
        )
