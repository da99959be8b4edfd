"""What is compiled and checked: every policy and model, some families, and observers."""

from typing import Any, NamedTuple

import jaxbandits as jb
from jaxbandits import models

from ..benchmarks.timing import TEN_MEANS


class Case(NamedTuple):
    policy: jb.Policy
    arms: jb.Arms
    observe: Any = None


def cases() -> dict[str, Case]:
    """Only those on the benchmark's ten arms have a bare name."""
    ten, waits = jb.Bernoulli(TEN_MEANS), jb.Exponential([1, 0.8, 0.5])
    tails, moment = jb.GeneralizedPareto(-1, [2, 1], 0.2), models.MomentBound(7, 0.7)
    shares = jb.Beta([3, 2], [2, 2])
    plain = [
        *(jb.UCB(), jb.KLUCB(), jb.Thompson(), jb.IMED(), jb.MOSS(), jb.UCBTuned(), jb.UCBV()),
        *(jb.BayesUCB(), jb.RoundRobin(), jb.Greedy(), jb.ExploreThenCommit(), jb.EpsilonGreedy()),
        *(jb.DecayingEpsilonGreedy(), jb.SuccessiveElimination(), jb.Boltzmann(0.02)),
        *(jb.SoftElim(0.5), jb.Rescaled(jb.UCB(), -1, 2)),
        *(jb.TrackAndStop(), jb.TopTwo(), jb.SuccessiveRejects(), jb.SequentialHalving()),
    ]
    found = {type(policy).__name__: Case(policy, ten) for policy in plain}
    for model in (models.Gaussian(), models.Poisson(), models.Exponential()):
        for kind in (jb.KLUCB, jb.Thompson):
            found[f"{kind.__name__}({type(model).__name__}), 3 arms"] = Case(kind(model), waits)
    families = [
        *(jb.Gaussian([1, 0.5]), jb.Poisson([3, 30]), shares, jb.StudentT([3, 4], [1, 0]), tails),
        *(
            jb.Discrete([[0, 1, 3]], [[0.4, 0.4, 0.2], [0.5, 0.4, 0.1]]),
            jb.Empirical([range(50), range(40)]),
        ),
    ]
    found |= {f"UCB on {type(arms).__name__}": Case(jb.UCB(), arms) for arms in families}
    return found | {
        "KLUCB(batch=0.1)": Case(jb.KLUCB(batch=0.1), ten),
        "KLUCB(Bounded), 2 arms": Case(jb.KLUCB(models.Bounded()), shares),
        "Thompson(Bounded), 2 arms": Case(jb.Thompson(models.Bounded()), shares),
        "KLUCB(MomentBound), 2 arms": Case(jb.KLUCB(moment), tails),
        "KLUCB(MomentBound, batch=0.1), 2 arms": Case(jb.KLUCB(moment, batch=0.1), tails),
        "IMED(MomentBound), 2 arms": Case(jb.IMED(moment), tails),
        "TopTwo(Bounded), 2 arms": Case(jb.TopTwo(models.Bounded()), shares),
        "TrackAndStop(MomentBound), 2 arms": Case(jb.TrackAndStop(moment), tails),
        "RobustUCB, 2 arms": Case(jb.RobustUCB(7, 0.7), tails),
        "UCB, observing pulls and means": Case(jb.UCB(), ten, ["pulls", "mean"]),
        "Thompson, observing probabilities": Case(jb.Thompson(), shares, ["probabilities"]),
    }
