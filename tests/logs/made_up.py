"""Logs that plain NumPy makes, and the shortest ways to analyse them."""

import numpy as np
import pandas as pd

import jaxbandits as jb
from jaxbandits.files.logs import read_log

COUNTS = {"arm": "arm", "successes": "wins", "trials": "trials", "batch": "day"}


def table(wins, trials):
    """From counts that are [K] or [days, K]. The arms are A, B, and so on."""
    wins, trials = np.broadcast_arrays(np.atleast_2d(wins), trials)
    day, arm = np.indices(wins.shape).reshape(2, -1)
    names = np.array(list("ABCDEFGH"))[arm]
    return pd.DataFrame({"day": day + 1, "arm": names, "wins": wins.flat, "trials": trials.flat})


def analyzed(wins, trials, **options):
    return jb.analyze(table(wins, trials), **COUNTS, **options)


def as_log(wins, trials):
    return read_log(table(wins, trials), None, **COUNTS)


def thompson(rates, sizes, logs, seed=0):
    """The wins and trials of Thompson sampling in batches, with no floor: [logs, days, K] each."""
    random, arms = np.random.default_rng(seed), np.arange(len(rates))
    wins, trials = np.zeros((2, logs, len(sizes), len(rates)), int)
    for day, size in enumerate(sizes):
        won, lost = wins.sum(axis=1), (trials - wins).sum(axis=1)
        chosen = random.beta(1 + won, 1 + lost, (size, *won.shape)).argmax(axis=-1)
        trials[:, day] = np.sum(chosen[..., None] == arms, axis=0)
        wins[:, day] = random.binomial(trials[:, day], rates)
    return wins, trials
