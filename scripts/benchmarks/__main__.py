"""Run the named parts of the benchmark, or all of them, each in a process of its own."""

import os
import platform
import subprocess
import sys

PARTS = (
    "core",
    "shapes",
    "cliffs",
    "leaps",
    "trials",
    "heavy_tails",
    "rivals",
    "optimum",
    "sweeps",
    "gradients",
    "command",
    "analysis",
    "release",
)
_DESCRIBE = (
    "import jax; d = jax.devices(); print(f'JAX {jax.__version__}, {len(d)} x {d[0].device_kind}')"
)


def main() -> None:
    parts = sys.argv[1:] or PARTS
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"Unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}.")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, ", end="", flush=True)
    subprocess.run([sys.executable, "-c", _DESCRIBE], check=True)  # this process holds no device
    for part in parts:
        print(f"\n## {part}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"scripts.benchmarks.{part}"], check=True)


if __name__ == "__main__":
    main()
