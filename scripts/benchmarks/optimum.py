"""The reach of the exact methods. Each case has a new process, so its tables and memory count."""

import subprocess
import sys

from .timing import header, row

TWO, THREE = "jb.Bernoulli([0.3, 0.5])", "jb.Bernoulli([0.3, 0.5, 0.4])"
PLAY = "jb.simulate(jb.{}, {}, horizon={}, runs=1000).mean[-1]"
EXACT = "jb.exact_regret(jb.{}, {}, horizon={})"
CASES = {
    "`optimal_regret`, two arms, T = 200": "jb.optimal_regret(200)",
    "`optimal_regret`, two arms, T = 1,000": "jb.optimal_regret(1000)",
    "1,000 runs of `BayesOptimal`, two arms, T = 300": PLAY.format("BayesOptimal()", TWO, 300),
    "1,000 runs of `BayesOptimal`, three arms, T = 50": PLAY.format("BayesOptimal()", THREE, 50),
    "1,000 runs of `Gittins`, T = 500": PLAY.format("Gittins()", TWO, 500),
    "1,000 runs of `Gittins(0.99)`, T = 100,000": PLAY.format("Gittins(0.99)", TWO, 100_000),
    "`exact_regret` of `BayesOptimal`, two arms, T = 300": EXACT.format("BayesOptimal()", TWO, 300),
    "The same on three arms, T = 50": EXACT.format("BayesOptimal()", THREE, 50),
    "`exact_regret` of `KLUCB`, two arms, T = 300": EXACT.format("KLUCB()", TWO, 300),
    "`exact_regret` of `Thompson`, two arms, T = 300": EXACT.format("Thompson()", TWO, 300),
}
_CASE = """
import resource, time, jaxbandits as jb
jb.simulate, jb.exact_regret, jb.optimal_regret  # which imports them
started = time.perf_counter()
regret = float({})
print(regret, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def main() -> None:
    header("Case", "Regret", "Seconds", "Peak memory, GiB")
    for name, call in CASES.items():
        command = [sys.executable, "-c", _CASE.format(call)]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        regret, seconds, peak = map(float, done.stdout.split())
        gibibytes = peak / (2**30 if sys.platform == "darwin" else 2**20)
        row(name, f"{regret:.4f}", f"{seconds:.1f}", f"{gibibytes:.1f}")


if __name__ == "__main__":
    main()
