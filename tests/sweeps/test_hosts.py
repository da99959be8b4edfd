"""Several devices, and several processes, give the numbers of one."""

import socket
import types

import jax
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.engine.execution.tiles import choose_tiling
from jaxbandits.sweeps import hosts
from jaxbandits.sweeps.plan import Plan
from tests.sweeps.shared import HORIZON, RUNS, SETTINGS, finish, start_python

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares with CPU numbers")

ON_THREE_DEVICES = """
import sys, jax, jaxbandits as jb
assert jax.local_device_count() == 3
from jaxbandits.sweeps.journal import Journal
lanes, keep = [], Journal.keep
Journal.keep = lambda journal, block: lanes.append(len(block.lanes)) or keep(journal, block)
jb.sweep(sys.argv[1], sys.argv[2])
print(min(lanes), file=sys.stderr)
"""
COUNTING_COMMAND = """
import sys
from jaxbandits.cli import main
from jaxbandits.sweeps import api
played, perform = [], api.perform
api.perform = lambda plan, out, progress: perform(plan, out, played.append)
main(standalone_mode=False)
print(sum(played), file=sys.stderr)
"""


@pytest.mark.slow
def test_several_devices(unbroken, file, tmp_path):
    process = start_python("-c", ON_THREE_DEVICES, file, tmp_path / "out", JAX_NUM_CPU_DEVICES="3")
    status, errors = finish(process)
    assert status == 0, errors
    assert int(errors.split()[-1]) == 4 * RUNS  # each call held the tiles of all three
    xr.testing.assert_identical(jb.load(tmp_path / "out"), unbroken)


@pytest.mark.slow
def test_two_processes(unbroken, file, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["sweep", file, "--out", tmp_path / "out", "--coordinator", address, "--processes", 2]
    processes = [start_python("-c", COUNTING_COMMAND, *command, "--process-id", n) for n in (0, 1)]
    try:
        statuses, errors = zip(*map(finish, processes), strict=True)
    finally:
        for process in processes:
            process.kill()
    assert statuses == (0, 0), errors
    assert [int(text.split()[-1]) for text in errors] == [96 * HORIZON, 64 * HORIZON]
    xr.testing.assert_identical(jb.load(tmp_path / "out"), unbroken)


def test_a_failure_is_told_before_the_wait(monkeypatch, caplog):
    told = []
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(hosts, "_gather", lambda message: told.append(caplog.text))
    with pytest.raises(OSError, match="disk is full"), hosts.together():
        raise OSError("the disk is full")
    assert "the disk is full" in told[0]


@pytest.mark.parametrize("processes", [1, 4, 16])
def test_each_process_gets_a_tile_of_an_accelerator(processes):
    [part] = Plan.read(SETTINGS, runs=2**14).parts
    card = types.SimpleNamespace(platform="gpu")
    assert choose_tiling(part.job, devices=(card,), processes=processes).width == 2**16 / processes
