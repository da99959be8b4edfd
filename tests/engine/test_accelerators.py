"""Programs for GPUs and TPUs, as far as a machine without one can check them."""

import collections
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.compiler import DoesNotFit
from jaxbandits.engine.execution import compiling
from jaxbandits.engine.execution.tiles import Tiling, choose_tiling
from jaxbandits.numerics import backend
from jaxbandits.simulation.requests import job_for

COINS = jb.Bernoulli(np.linspace(0.1, 0.9, 10))
TAILS = jb.GeneralizedPareto(-1, [2, 1], 0.2)
Card = collections.namedtuple("Card", "platform number")


def cards(count, platform="gpu"):
    return tuple(Card(platform, number) for number in range(count))


@pytest.mark.parametrize("target, platform", [("gpu", "cuda"), ("tpu", "tpu")])
def test_the_engine_lowers_with_no_host_work_in_a_round(target, platform):
    for policy, arms in [(jb.Thompson(), COINS), (jb.KLUCB(models.MomentBound(7, 0.7)), TAILS)]:
        run = jax.jit(lambda p, a: jb.simulate(p, a, horizon=1000, runs=4096).regret)
        with backend.compiling_for(target):
            module = jax.export.export(run, platforms=(platform,))(policy, arms).mlir_module()
        assert "callback" not in module and "xla_cpu" not in module and "4096x" in module


@pytest.mark.slow
def test_the_accelerator_layout_plays_the_same_runs():
    def pulls():
        policies = (jb.UCB(jnp.array([1, 2])), jb.KLUCB(batch=0.5), jb.Thompson())
        return [jb.simulate(policy, COINS, horizon=333, runs=50).pulls for policy in policies]

    with backend.compiling_for("gpu"):
        traced = jax.jit(lambda: pulls())()
    jax.tree.map(np.testing.assert_array_equal, traced, pulls())


def test_a_tile_is_bounded_by_each_runs_own_parameters():
    arms = jb.Discrete(np.arange(1000.0), np.full((2, 2, 1000), 1e-3))
    job = job_for(jb.UCB(), arms, horizon=100, runs=1e6, save_at=[100])
    lanes = choose_tiling(job, devices=cards(1)).lanes
    assert lanes > 1000 and lanes * 2 * 2 * 1000 * 4 < 2**29


def test_every_card_of_every_process_gets_a_tile():
    job = job_for(jb.UCB(), COINS, horizon=100, runs=2**16)
    tiling = choose_tiling(job, devices=cards(4), processes=2)
    assert (tiling.width, tiling.tiles, len(tiling.devices)) == (2**13, 1, 4)


@pytest.mark.parametrize("arms, method", [(COINS, "leap"), (jb.Gaussian([1e8 + 1, 1e8]), "step")])
def test_what_needs_float64_is_refused_on_a_tpu(arms, method):
    job = job_for(jb.UCB(), arms, horizon=100, method=method)
    with pytest.raises(ValueError, match="JAX_PLATFORMS=cpu"):
        choose_tiling(job, devices=cards(1, "tpu"))


@pytest.mark.parametrize(
    "platform, version, capability, expected",
    [("gpu", "cuda 13000", "12.0", 12), ("gpu", "rocm 7", "gfx942", None), ("tpu", "", "", None)],
)
def test_only_nvidias_cards_take_the_kernel(platform, version, capability, expected):
    client = types.SimpleNamespace(platform_version=version)
    device = types.SimpleNamespace(
        platform=platform, client=client, compute_capability=capability, device_kind="this one"
    )
    assert compiling.nvidia_capability(device) == expected
    if expected is None:
        job = job_for(jb.UCB(), COINS, horizon=9, engine="kernel")
        with pytest.raises(DoesNotFit, match="NVIDIA cards, and this device is this one"):
            compiling.programs_for(job, Tiling(1, 1, 2, (device,)))


def test_the_kernel_is_refused_inside_jit_on_a_card():
    with backend.compiling_for("gpu"), pytest.raises(DoesNotFit, match="outside jit"):
        jax.jit(lambda: jb.simulate(jb.UCB(), COINS, horizon=9, engine="kernel"))()


class Uniform(jb.Family):
    high: jb.Parameter = jb.parameter(ndim=1)

    @property
    def means(self):
        return self.high / 2

    def sample(self, stream):
        return self.quantile(stream.uniform())

    def quantile(self, u):
        return self.high * u


def test_a_tpu_leaves_a_quadratures_float64_to_the_host():
    arms, moment = Uniform([1, 0.5]), jax.jit(lambda arms: jb.moment(arms, 2))
    with backend.compiling_for("tpu"):
        np.testing.assert_allclose(jb.moment(arms, 2), [1 / 3, 1 / 12], 1e-4)
        module = moment.lower(arms).as_text()
    assert "callback" in module and "f64" not in module


def test_results_stay_in_the_hosts_memory():
    result = jb.simulate(jb.UCB(), jb.Bernoulli([0.9, 0.6]), horizon=300, runs=100)
    assert isinstance(result.regret, jax.Array)
    assert {device.platform for device in result.regret.devices()} == {"cpu"}
