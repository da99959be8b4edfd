"""What is compiled and checked: every policy and model, some families, and each way to play."""

from typing import Any

import jaxbandits as jb
from jaxbandits import models, stopping

from ..benchmarks.timing import TEN_MEANS


def case(policy: jb.Policy, arms: jb.Arms, **options: Any) -> dict[str, Any]:
    """Arguments of `simulate`."""
    return {"policy": policy, "arms": arms, **options}


def cases() -> dict[str, dict[str, Any]]:
    """Only those on the benchmark's ten arms have a bare name."""
    ten, waits = jb.Bernoulli(TEN_MEANS), jb.Exponential([1, 0.8, 0.5])
    tails, moment = jb.GeneralizedPareto(-1, [2, 1], 0.2), models.MomentBound(7, 0.7)
    shares, two = jb.Beta([3, 2], [2, 2]), jb.Bernoulli([0.6, 0.4])
    random_delay = jb.Feedback(delay=jb.Poisson([10]), max_delay=50)
    trial = jb.Allocation(jb.Thompson(), burn_in=20, floor=0.1, power=0.5)
    plain = [
        *(jb.UCB(), jb.KLUCB(), jb.Thompson(), jb.IMED(), jb.MOSS(), jb.UCBTuned(), jb.UCBV()),
        *(jb.BayesUCB(), jb.RoundRobin(), jb.Greedy(), jb.ExploreThenCommit(), jb.EpsilonGreedy()),
        *(jb.DecayingEpsilonGreedy(), jb.SuccessiveElimination(), jb.Boltzmann(0.02)),
        *(jb.SoftElim(0.5), jb.Rescaled(jb.UCB(), -1, 2)),
        *(jb.TrackAndStop(), jb.TopTwo(), jb.SuccessiveRejects(), jb.SequentialHalving()),
        *(jb.OptimisticGittins(), jb.IDS(), jb.KnowledgeGradient(), jb.MED()),
        jb.ExplorationSampling(),
    ]
    found = {type(policy).__name__: case(policy, ten) for policy in plain}
    for model in (models.Gaussian(), models.Poisson(), models.Exponential()):
        for kind in (jb.KLUCB, jb.Thompson):
            found[f"{kind.__name__}({type(model).__name__}), 3 arms"] = case(kind(model), waits)
    families = [
        *(jb.Gaussian([1, 0.5]), jb.Poisson([3, 30]), shares, jb.StudentT([3, 4], [1, 0]), tails),
        *(
            jb.Discrete([[0, 1, 3]], [[0.4, 0.4, 0.2], [0.5, 0.4, 0.1]]),
            jb.Empirical([range(50), range(40)]),
        ),
    ]
    found |= {f"UCB on {type(arms).__name__}": case(jb.UCB(), arms) for arms in families}
    return found | {
        "KLUCB(batch=0.1)": case(jb.KLUCB(batch=0.1), ten),
        "KLUCB(Bounded), 2 arms": case(jb.KLUCB(models.Bounded()), shares),
        "Thompson(Bounded), 2 arms": case(jb.Thompson(models.Bounded()), shares),
        "KLUCB(MomentBound), 2 arms": case(jb.KLUCB(moment), tails),
        "KLUCB(MomentBound, batch=0.1), 2 arms": case(jb.KLUCB(moment, batch=0.1), tails),
        "IMED(MomentBound), 2 arms": case(jb.IMED(moment), tails),
        "TopTwo(Bounded), 2 arms": case(jb.TopTwo(models.Bounded()), shares),
        "TrackAndStop(MomentBound), 2 arms": case(jb.TrackAndStop(moment), tails),
        "RobustUCB, 2 arms": case(jb.RobustUCB(7, 0.7), tails),
        "BayesOptimal, 2 arms": case(jb.BayesOptimal(), two, horizon=100),
        "Gittins, 2 arms": case(jb.Gittins(), two, horizon=100),
        "UCB, observing pulls and means": case(jb.UCB(), ten, observe=["pulls", "mean"]),
        "Thompson, observing probabilities": case(jb.Thompson(), shares, observe=["probabilities"]),
        "UCB, in batches": case(jb.UCB(), ten, feedback=jb.Feedback(every=100)),
        "UCB, with a fixed delay": case(jb.UCB(), ten, feedback=jb.Feedback(delay=50)),
        "UCB, with random delays": case(jb.UCB(), ten, feedback=random_delay),
        "Thompson, in late batches": case(jb.Thompson(), ten, feedback=jb.Feedback(20, 30)),
        "UCB, stopped by ZTest, 2 arms": case(jb.UCB(), two, stop=stopping.ZTest(2.5)),
        "TopTwo, stopped by GLR, 2 arms": case(jb.TopTwo(), two, stop=stopping.GLR()),
        "Allocation(Thompson), 10 arms": case(jb.Allocation(jb.Thompson(), 20, 0.02), ten),
        "Allocation(Thompson), tempered, in batches and stopped, 2 arms": case(
            trial, two, feedback=jb.Feedback(every=10), stop=stopping.ProbabilityBest(0.99)
        ),
        "Trial, 2 arms": case(jb.Trial(0, futility=(0.05, 0.9)), two, feedback=jb.Feedback(50)),
        "Thompson of unknown variance, 3 arms": case(jb.Thompson(models.Gaussian(None)), waits),
        "UCB, by leaps, 2 arms": case(jb.UCB(), two, method="leap"),
        "KLUCB, by leaps, 2 arms": case(jb.KLUCB(), two, method="leap"),
        "UCB, in float64, 2 arms": case(jb.UCB(), jb.Gaussian([1e8 + 1, 1e8])),
    }
