"""KL-UCB on (0.9, 0.8), by leaps and by steps, with enough runs to fill every core's tile."""

import os

import jaxbandits as jb

from .timing import best_seconds, header, row


def main() -> None:
    policy, arms, runs = jb.KLUCB(), jb.Bernoulli([0.9, 0.8]), 64 * (os.cpu_count() or 1)
    # A step costs the same in every round, and a billion of them would take half an hour.
    stepping = 1000 * best_seconds(policy, arms, horizon=1e6, runs=runs)
    leaping = best_seconds(policy, arms, horizon=1e9, runs=runs, method="leap")
    trillion = best_seconds(policy, arms, horizon=1e12, method="leap")
    header("Measure", "Figure")
    row(f"{runs} runs to 1e9 by leaps", f"{leaping:.1f} s")
    row("Speed-up over steps, scaled from horizon 1e6", f"{stepping / leaping:.0f}")
    row("One run to 1e12 by leaps", f"{trillion:.1f} s")


if __name__ == "__main__":
    main()
