"""How long the command takes with an empty compilation cache, with a full one, and for --help."""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def seconds(folder: str, *arguments: str) -> float:
    variables = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    variables["JAX_COMPILATION_CACHE_DIR"] = os.path.join(folder, "cache")
    command = [sys.executable, "-m", "jaxbandits", *arguments]
    started = time.perf_counter()
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return time.perf_counter() - started


def trial() -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        compare = ("compare", "--means", "0.9,0.6", "--out", folder)
        return seconds(folder, *compare), seconds(folder, *compare), seconds(folder, "--help")


def main() -> None:
    trials = [trial() for _ in range(5)]
    first, second, help_seconds = map(statistics.median, zip(*trials, strict=True))
    print("| Measure | Figure |\n|---|---|")
    print(f"| First `jaxbandits compare --means 0.9,0.6` | {first:.1f} s |")
    print(f"| Second | {second:.1f} s |")
    print(f"| Second over first | {second / first:.2f} |")
    print(f"| `jaxbandits --help` | {help_seconds:.2f} s |")


if __name__ == "__main__":
    main()
