"""Other sizes, arms and policies than the core benchmark's, to show any cliff."""

import numpy as np

import jaxbandits as jb

from .timing import TEN_MEANS, best_seconds, header, row


def report(label: str, policy: jb.Policy, arms: jb.Arms, horizon: int, runs: int) -> None:
    rounds = horizon * runs * np.prod(arms.shape[:-1])
    row(label, f"{rounds / best_seconds(policy, arms, horizon=horizon, runs=runs) / 1e6:.3g}")


def main() -> None:
    means, random = np.array(TEN_MEANS), np.random.default_rng(0)
    coins, ucb = jb.Bernoulli(means), jb.UCB()
    header("Case", "M rounds/s")
    for policy in (ucb, jb.KLUCB(), jb.Thompson()):
        for n_arms in (2, 10, 100, 1000):
            arms = jb.Bernoulli(np.linspace(0.1, 0.9, n_arms))
            horizon, runs = 3000 if n_arms > 10 else 30_000, 1024 if policy is ucb else 256
            report(f"{type(policy).__name__}, {n_arms:,} arms", policy, arms, horizon, runs)
    report("UCB, one run of 1e7 rounds", ucb, coins, 10**7, 1)
    report("UCB, 1e6 runs of 20 rounds", ucb, coins, 20, 10**6)
    report(
        "UCB, 10,000 instances, one run each",
        ucb,
        jb.Bernoulli(random.random((10_000, 10))),
        3000,
        1,
    )
    for arms in (
        jb.Gaussian(means),
        jb.Pareto(2 + means),
        jb.Beta(10 * means, 2),
        jb.Poisson(means),
        jb.Discrete(np.arange(8), random.dirichlet(np.ones(8), 10)),
        jb.Empirical(random.random((10, 1000))),
    ):
        report(f"UCB, {type(arms).__name__} arms", ucb, arms, 5000, 1024)
    for policy in (
        *(jb.RoundRobin(), jb.Greedy(), jb.ExploreThenCommit(), jb.EpsilonGreedy()),
        *(jb.DecayingEpsilonGreedy(), jb.SuccessiveElimination(), jb.IMED(), jb.MOSS()),
        *(jb.UCBTuned(), jb.UCBV(), jb.Boltzmann(0.1), jb.SoftElim(0.5)),
    ):
        report(type(policy).__name__, policy, coins, 10_000, 1024)


if __name__ == "__main__":
    main()
