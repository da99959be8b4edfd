"""One small sweep that most tests play, so that they share its compiled program."""

import os
import subprocess
import sys

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.execution import compiling
from jaxbandits.sweeps.journal import Journal
from tests.support import ROOT

MEANS, ALPHAS, HORIZON, RUNS = [[0.9, 0.6], [0.9, 0.8]], [0.5, 2.0], 300, 40
SETTINGS = {
    "horizon": HORIZON,
    "runs": RUNS,
    "arms": {"family": "Bernoulli", "p": MEANS},
    "policies": [{"name": "UCB", "alpha": ALPHAS}],
}
TEXT = f"""horizon = {HORIZON}
runs = {RUNS}
seed = 0

[arms]
family = "Bernoulli"
p = {MEANS}

[[policies]]
name = "UCB"
alpha = {ALPHAS}
"""


def assert_same_as_simulated(results, simulated):
    """The cells of the two are in the same order."""
    for name, expected in {
        "regret": simulated.regret,
        "final_regret": simulated.regret[..., -1],
        "final_reward": simulated.reward[..., -1],
        "pulls": simulated.pulls,
    }.items():
        np.testing.assert_array_equal(results[name].values.ravel(), np.ravel(expected), name)


def interrupt(folder, at_once=False, **settings):
    """Ctrl-C once the first block's runs alone are finished, or else before any run is."""
    keep = Journal.keep
    for programs in compiling._compiled.values():
        programs.reach = 16  # a short first call, as in a new process

    def interrupted(journal, block):
        is_first = block.lanes[0] == block.task.lanes[0]
        if not block.finished or (is_first and not at_once):
            keep(journal, block)
        if at_once or (is_first and block.finished):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "keep", interrupted)
        jb.sweep(SETTINGS, folder, **settings)


def contents(folder):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}


def start_python(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Its exit status and error output."""
    try:
        _, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    return process.returncode, errors
