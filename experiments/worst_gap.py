"""The gap at which each policy suffers most, found by gradient ascent.

Two coins have means (1 + gap) / 2 and (1 - gap) / 2. A small gap costs little per mistake, and a
large one is soon found. The curves, from plain simulation, check where each ascent ends.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxbandits as jb

from . import common

START = 0.03


def coins(gap: Any) -> jb.Arms:
    return jb.Bernoulli(jnp.stack([1 + gap, 1 - gap], axis=-1) / 2)


def ascend(policy: jb.Policy, horizon: int, runs: int, steps: int) -> float:
    """Adam on the gap's logit, with new runs in each step."""

    def loss(logit: jax.Array, key: int) -> jax.Array:
        arms = coins(jax.nn.sigmoid(logit))
        return -jb.expected_regret(policy, arms, horizon=horizon, runs=runs, key=key)

    optimizer = optax.adam(optax.cosine_decay_schedule(12 / steps, steps), b1=0.5, b2=0.9)
    logit = jnp.log(START / (1 - START))
    state = optimizer.init(logit)
    for step in range(steps):
        update, state = optimizer.update(jax.grad(loss)(logit, step + 1), state)
        logit += update
    return float(jax.nn.sigmoid(logit))


def run(out: Path, small: bool = False) -> dict[str, Any]:
    horizon, runs, steps = (200, 1024, 25) if small else (1000, 4096, 60)
    policies: dict[str, jb.Policy] = {"UCB(0.5)": jb.UCB(0.5)}
    if not small:
        policies = {"UCB(2)": jb.UCB(2), **policies, "KLUCB": jb.KLUCB(), "Thompson": jb.Thompson()}
    gaps, numbers = np.geomspace(0.02, 0.8, 16), {}
    figure, (ax,) = common.panels(1)
    for name, policy in policies.items():
        gap = ascend(policy, horizon, runs, steps)
        arms = coins(np.append(gaps, gap))
        result = jb.simulate(policy, arms, horizon=horizon, runs=runs, save_at=[horizon])
        (*curve, regret), stderr = result.mean[:, -1], result.stderr[-1, -1]
        numbers[name] = {"gap": gap, "regret": regret, "stderr": stderr, "curve": curve}
        (line,) = ax.plot(gaps, curve, **common.looks(ax, f"{name}: {gap:.2f}"))
        ax.plot(gap, regret, "o", color=line.get_color())
    ax.set(xscale="log", xlabel="Gap", ylabel=f"Regret after {horizon:,} rounds", ylim=(0, None))
    ticks = [0.02, 0.05, 0.1, 0.2, 0.5]
    ax.set_xticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.set_title("Where gradient ascent ends (dots)")
    jb.plots.share_legend(figure)
    found = {"horizon": horizon, "runs": runs, "gaps": gaps, "policies": numbers}
    return common.save(out, "worst_gap", figure, found)


if __name__ == "__main__":
    common.main(run)
