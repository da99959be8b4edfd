"""What a release promises. Run it with the release on the path to store that as `promises.json`."""

import inspect
import json
from pathlib import Path

import jax

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.cli import main

FILE = Path(__file__).with_name("promises.json")
METHODS = "init step record choose start update select index from_gap quantile difference rows"
COINS = jb.Bernoulli([0.55, 0.5, 0.2])
WAITS = jb.Exponential([1, 0.8, 0.5])
FAMILIES = jb.concatenate(
    [
        jb.ScaledBernoulli([0.5], 2),
        jb.Discrete([[0, 1, 3]], [[0.4, 0.4, 0.2]]),
        jb.Empirical([[0.5, 1, 1.5]]),
        jb.Poisson([1]),
        jb.Beta([5], [1]),
        jb.Uniform([0], [2]),
        jb.Gaussian([1]),
        jb.Exponential([1]),
        jb.LogNormal([0], 0.3),
        jb.Pareto([3], 0.7),
        jb.GeneralizedPareto([0], 0.8, 0.2),
        jb.StudentT([4], 1),
    ]
)
CASES = {
    "RoundRobin": (jb.RoundRobin(), COINS),
    "Greedy": (jb.Greedy(), COINS),
    "ExploreThenCommit": (jb.ExploreThenCommit(5), COINS),
    "EpsilonGreedy": (jb.EpsilonGreedy(), COINS),
    "DecayingEpsilonGreedy": (jb.DecayingEpsilonGreedy(), COINS),
    "SuccessiveElimination": (jb.SuccessiveElimination(0.1), COINS),
    "UCB": (jb.UCB(), COINS),
    "KLUCB": (jb.KLUCB(), COINS),
    "KLUCB in batches": (jb.KLUCB(batch=0.1), COINS),
    "KLUCB, MomentBound": (jb.KLUCB(models.MomentBound(2, 1)), COINS),
    "Thompson": (jb.Thompson(), COINS),
    "Thompson, Gaussian": (jb.Thompson(models.Gaussian()), WAITS),
    "Thompson, Poisson": (jb.Thompson(models.Poisson()), WAITS),
    "Thompson, Exponential": (jb.Thompson(models.Exponential()), WAITS),
    "Thompson, Bounded": (jb.Thompson(models.Bounded()), COINS),
    "IMED": (jb.IMED(), COINS),
    "MOSS": (jb.MOSS(), COINS),
    "UCBTuned": (jb.UCBTuned(), COINS),
    "UCBV": (jb.UCBV(), COINS),
    "BayesUCB": (jb.BayesUCB(), COINS),
    "Boltzmann": (jb.Boltzmann(0.1), COINS),
    "SoftElim": (jb.SoftElim(0.5), COINS),
    "Rescaled": (jb.Rescaled(jb.KLUCB(batch=0.1), -1, 2), COINS),
    "UCB on every family": (jb.UCB(), FAMILIES),
}


def pulls(name):
    return jb.simulate(*CASES[name], horizon=150, runs=32, trace=True).pulls


def parameters(function):
    """Each parameter's name, kind and default. A default that is no plain value counts as "..."."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, int | float | str | tuple | None) else "..."

    listed = inspect.signature(function).parameters.values()
    return [f"{p.name} {p.kind.name} {default(p.default)}" for p in listed]


def signatures():
    found = {}
    for module in (jb, jb.models, jb.theory, jb.plots):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                found[label := f"{module.__name__}.{name}"] = parameters(value)
                for method in METHODS.split():
                    if inspect.isfunction(inspect.unwrap(getattr(value, method, None) or len)):
                        found[f"{label}.{method}"] = parameters(getattr(value, method))
    return found


def flags():
    def default(option):
        return repr(option.default) if isinstance(option.default, int | float | str) else ""

    return {
        name: [
            f"{flag} {default(option)}".strip()
            for option in main.get_command(None, name).params
            for flag in option.opts + option.secondary_opts
        ]
        for name in main.list_commands(None)
    }


if __name__ == "__main__":
    promises = {"signatures": signatures(), "flags": flags()}
    promises["pulls"] = {name: pulls(name).tolist() for name in CASES}
    parts = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "}"
        for part, rows in promises.items()
    )
    FILE.write_text("{" + ",\n".join(parts) + "}\n")
    print(f"Recorded {jb.__file__} on JAX {jax.__version__}")
