"""How "auto" comes to use the kernel on a card, or to do without it."""

import logging
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.compiler import DoesNotFit, ptx
from jaxbandits.engine.execution import compiling, first_use
from jaxbandits.engine.execution.tiles import choose_tiling
from jaxbandits.simulation.requests import job_for
from tests.engine import cards
from tests.support import ROOT

ARMS = jb.Bernoulli([0.9, 0.6])


def engine_for(runs=4, engine="auto"):
    job = job_for(jb.RoundRobin(), ARMS, horizon=10, runs=runs, engine=engine)
    return compiling.programs_for(job, choose_tiling(job, platform="gpu")).engine


def refused_launch(target, results, **_):
    def driver(*operands):
        raise RuntimeError("no PTX today")

    return lambda *operands: jax.pure_callback(driver, results, *operands)


def test_a_sound_card_is_tried_once_and_gets_the_kernel():
    with cards.pretended(fresh=True) as patch:
        assert engine_for() == "kernel"
        patch.setattr(first_use, "_played", None)
        assert engine_for(runs=5) == "kernel"


@pytest.mark.slow
@pytest.mark.parametrize(
    "right, wrong",
    [("mul i32 %block, 128", "mul i32 %block, 160"), ("fdiv float", "fmul float")],
    ids=["blocks", "arithmetic"],
)
def test_a_card_that_plays_other_runs_gets_xla_and_one_warning(right, wrong):
    thread = cards._thread
    with cards.pretended(fresh=True) as patch:
        patch.setattr(cards, "_thread", lambda source: thread(source.replace(right, wrong)))
        if "block" in right:  # lanes that are never written must not send a loop astray
            patch.setattr(cards, "_UNWRITTEN", 0)
        with pytest.warns(RuntimeWarning, match="of a trial's 300 runs were not XLA's") as said:
            assert [engine_for(), engine_for(runs=5)] == ["xla", "xla"]
    assert len(said) == 1


def test_a_trial_that_raises_is_an_objection():
    with cards.pretended(fresh=True) as patch:
        patch.setattr(compiling, "ptx_kernels", lambda *_: 1 / 0)
        with pytest.warns(RuntimeWarning, match="a trial raised ZeroDivisionError"):
            assert engine_for() == "xla"


@pytest.mark.parametrize("launch", [lambda *_, **__: 1 / 0, refused_launch], ids=["compile", "run"])
def test_a_job_whose_kernel_fails_falls_back_unless_the_kernel_was_asked_for(launch):
    with cards.pretended(fresh=True) as patch:
        patch.setattr(first_use, "_objections", {"cpu": None})
        patch.setattr(jax.ffi, "ffi_call", launch)
        with pytest.warns(RuntimeWarning, match=r"by zero|no PTX today") as said:
            assert [engine_for(), engine_for(runs=5)] == ["xla", "xla"]
        assert len(said) == 1
        assert (jb.simulate(jb.RoundRobin(), ARMS, horizon=10, runs=4).pulls == 5).all()
        with pytest.raises(Exception, match=r"by zero|no PTX today"):
            engine_for(engine="kernel")


def test_a_job_that_does_not_fit_a_card_is_only_logged(caplog):
    with cards.pretended() as patch, caplog.at_level(logging.INFO, "jaxbandits"):
        patch.setattr(ptx, "_MOST_ARRAYS", 3)
        assert engine_for(runs=6) == "xla" and "a card takes 3" in caplog.text
        with pytest.raises(DoesNotFit, match="a card takes 3"):
            engine_for(runs=6, engine="kernel")


def play_on_three_cards():
    options = {"horizon": 50, "runs": 200, "policy": jb.UCB(np.array([0.5, 2])), "arms": ARMS}
    with cards.pretended():
        found = jb.simulate(**options, engine="kernel")
        assert {len(key[-1][1].devices) for key in compiling._compiled} == {3}
    np.testing.assert_array_equal(found.pulls, jb.simulate(**options).pulls)


@pytest.mark.slow
def test_several_cards_share_a_tile():
    code = "from tests.engine.test_first_use import *; play_on_three_cards()"
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=variables, check=True)
