"""Ten Bernoulli arms at horizon 10,000, against scalar and vector C in the same run."""

import math
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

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


def compare(programs: list[Path], name: str, policy: jb.Policy, runs: int) -> None:
    """Alternate the programs, so that all meet the same noise, and report medians."""
    arms, ours, theirs = jb.Bernoulli(TEN_MEANS), [], []
    first, result = timed(policy, arms, horizon=HORIZON, runs=runs)
    for _ in range(REPEATS):
        sizes = zip(programs, (1024, 4096), strict=False)
        theirs.append([output(program, name, HORIZON, size, *TEN_MEANS) for program, size in sizes])
        ours.append(timed(policy, arms, horizon=HORIZON, runs=runs)[0])
    for program, (_, regret, stderr) in zip(programs, theirs[-1], strict=True):
        if abs(result.mean[-1] - regret) > 4 * math.hypot(result.stderr[-1], stderr):
            sys.exit(
                f"{name}: regret {result.mean[-1]:.1f} disagrees with {program.name}'s {regret}"
            )
    seconds, c_speeds = np.median(ours), np.median(theirs, axis=0)[:, 0]
    speed = HORIZON * runs / seconds / 1e6
    row(
        type(policy).__name__,
        f"{speed:.1f}",
        *(f"{speed / each:.2f} × {each:.1f}" for each in c_speeds),
        f"{first - seconds:.1f} s",
        f"{result.mean[-1]:.1f} ± {result.stderr[-1]:.1f}",
    )


def main() -> None:
    (memory,) = output(sys.executable, "-c", _MEMORY)  # before this process takes the device
    runs = 4096 if jax.default_backend() == "cpu" else 2**20
    sources = ["baseline", "vector"] if platform.machine() == "x86_64" else ["baseline"]
    header("Policy", "M rounds/s", *(f"Times {name}.c" for name in sources), "Compile", "Regret")
    with tempfile.TemporaryDirectory() as folder:
        programs = [Path(folder) / name for name in sources]
        for program, more in zip(programs, ([], ["-fno-math-errno", "-DK=10"]), strict=False):
            source = Path(__file__).with_name(f"{program.name}.c")
            output("cc", "-O3", "-march=native", "-fopenmp", *more, source, "-o", program, "-lm")
        compare(programs, "ucb", jb.UCB(), runs)
        compare(programs, "ucb", OwnUCB(), runs)
        compare(programs, "klucb", jb.KLUCB(), runs)
        compare(programs, "thompson", jb.Thompson(), runs)
    print(f"\n1,000 runs of a million rounds peak at {memory / 1e9:.2f} GB.")


if __name__ == "__main__":
    main()
