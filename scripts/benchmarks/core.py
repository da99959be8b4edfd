"""Ten Bernoulli arms at horizon 10,000, against `baseline.c` on all cores in the same run."""

import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxbandits as jb

from .timing import TEN_MEANS, header, row, timed

HORIZON, REPEATS = 10_000, 5
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024
_MEMORY = f"""
import resource, jaxbandits as jb
jb.simulate(jb.UCB(), jb.Bernoulli({TEN_MEANS}), horizon=1e6, runs=1000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * {_RSS_BYTES})
"""


class OwnUCB(jb.IndexPolicy):
    alpha: float = 2.0

    def index(self, stats: jb.Stats) -> jax.Array:
        return stats.mean + jnp.sqrt(self.alpha * jnp.log(stats.t) / stats.pulls)


def output(*command: object) -> list[float]:
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True)
    return [float(word) for word in done.stdout.split()]


def compare(baseline: Path, name: str, policy: jb.Policy, runs: int) -> None:
    """Alternate the two programs, so that both meet the same noise, and report medians."""
    arms, ours, theirs = jb.Bernoulli(TEN_MEANS), [], []
    first, result = timed(policy, arms, horizon=HORIZON, runs=runs)
    for _ in range(REPEATS):
        speed, regret, stderr = output(baseline, name, HORIZON, 1024, *TEN_MEANS)
        theirs.append(speed)
        ours.append(timed(policy, arms, horizon=HORIZON, runs=runs)[0])
    if abs(result.mean[-1] - regret) > 4 * math.hypot(result.stderr[-1], stderr):
        sys.exit(f"{name}: regret {result.mean[-1]:.1f} disagrees with the baseline's {regret}")
    seconds, c_speed = statistics.median(ours), statistics.median(theirs)
    speed = HORIZON * runs / seconds / 1e6
    row(
        type(policy).__name__,
        f"{speed:.1f}",
        f"{c_speed:.1f}",
        f"{speed / c_speed:.1f}",
        f"{first - seconds:.1f} s",
        f"{result.mean[-1]:.1f} ± {result.stderr[-1]:.1f}",
    )


def main() -> None:
    (memory,) = output(sys.executable, "-c", _MEMORY)  # before this process takes the device
    runs = 4096 if jax.default_backend() == "cpu" else 2**20
    header("Policy", "M rounds/s", "C", "Ratio", "Compile", "Regret")
    with tempfile.TemporaryDirectory() as folder:
        baseline, source = Path(folder) / "baseline", Path(__file__).with_name("baseline.c")
        output("cc", "-O3", "-march=native", "-fopenmp", source, "-o", baseline, "-lm")
        compare(baseline, "ucb", jb.UCB(), runs)
        compare(baseline, "ucb", OwnUCB(), runs)
        compare(baseline, "klucb", jb.KLUCB(), runs)
        compare(baseline, "thompson", jb.Thompson(), runs)
    print(f"\n1,000 runs of a million rounds peak at {memory / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
