"""However a sweep is broken off or extended, its numbers are those of an unbroken one."""

import resource
import signal

import filelock
import jax
import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.engine.execution import executor
from jaxbandits.sweeps import journal, plan, runner
from tests.sweeps.shared import HORIZON, RUNS, SETTINGS, contents, finish, interrupt, start_python

FINISHED = {"results.nc", "summary.csv"}


def names(folder):
    return {file.name for file in folder.iterdir()} - {".lock"}


def watch_restores(monkeypatch):
    """The rounds from which checkpoints go on."""
    starts, restore = [], journal._restore

    def watched(file, fresh):
        starts.append((block := restore(file, fresh)).t)
        return block

    monkeypatch.setattr(journal, "_restore", watched)
    return starts


@pytest.fixture
def one_thread(monkeypatch):
    monkeypatch.setattr(executor, "cores", lambda: 1)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "moment", ["during:grid", "during:block", "after:block", "during:results", "after:results"]
)
def test_kill(moment, unbroken, tmp_path):
    status, errors = finish(start_python("-m", "tests.sweeps.victim", tmp_path, moment))
    assert status == -signal.SIGKILL, errors
    played = []
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, progress=played.append), unbroken)
    assert names(tmp_path) == FINISHED
    if moment == "after:block":
        assert sum(played) < 4 * RUNS * HORIZON
    if moment.endswith("results"):
        assert not played


def test_ctrl_c_keeps_finished_runs_and_load_says_so(unbroken, tmp_path, one_thread):
    interrupt(tmp_path, tile_width=64)
    with pytest.warns(UserWarning, match="unfinished: 64 of 160 runs"):
        partial = jb.load(tmp_path)
    assert not partial.attrs["complete"]
    xr.testing.assert_equal(partial["regret"], unbroken["regret"].where(partial["done"]))
    np.testing.assert_allclose(partial["regret_mean"], partial["regret"].mean("run"), rtol=1e-5)
    played = []
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, progress=played.append), unbroken)
    assert sum(played) == 96 * HORIZON


class Dice(jb.Policy):
    """Its state holds a JAX key."""

    def init(self, key, n_arms, horizon):
        return self.step(key, 0.0)

    def step(self, state, reward):
        state, key = jax.random.split(state)
        return state, jax.random.randint(key, (), 0, 2)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "settings",
    [
        {"horizon": 3_000},
        {"horizon": 70_000, "runs": 1, "policies": [Dice]},
        {"horizon": 1e10, "runs": 1, "method": "leap", "policies": ["UCB"]},
        {"feedback": {"every": [7, 20], "delay": 11}},
    ],
    ids=["tile", "key in state", "leap", "rewards pending"],
)
def test_long_runs_resume_from_their_middle(settings, tmp_path, monkeypatch, one_thread):
    whole, advance = jb.sweep(SETTINGS, **settings), executor._Player.advance

    def halfway(player, *arguments):
        """A call's length is set by the clock, and one might play the whole run."""
        player.programs.reach = player.job.horizon // 2
        return advance(player, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "SAVE_SECONDS", 0)
        patch.setattr(executor._Player, "advance", halfway)
        interrupt(tmp_path, at_once=True, **settings)
    starts = watch_restores(monkeypatch)
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, **settings), whole)
    assert 0 < max(starts) < settings.get("horizon", HORIZON)
    assert names(tmp_path) == FINISHED


@pytest.mark.parametrize("room", [2_000, 40_000, 70_000])  # for nothing, the grid, the blocks too
def test_full_disk(room, unbroken, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="the same command resumes"):
            jb.sweep(SETTINGS, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path), unbroken)
    assert names(tmp_path) == FINISHED


def test_more_runs_cost_only_the_new_ones(unbroken, tmp_path):
    jb.sweep(SETTINGS, tmp_path, runs=20)
    interrupt(tmp_path, runs=30)
    played = []
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, progress=played.append), unbroken)
    assert sum(played) == 4 * 10 * HORIZON
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, progress=played.append), unbroken)
    assert sum(played) == 4 * 10 * HORIZON


def test_a_request_for_more_runs_can_be_withdrawn(unbroken, tmp_path, one_thread):
    jb.sweep(SETTINGS, tmp_path)
    interrupt(tmp_path, at_once=True, runs=40_000)
    xr.testing.assert_identical(jb.load(tmp_path), unbroken)
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path), unbroken)
    assert names(tmp_path) == FINISHED


def test_runs_beyond_a_smaller_request_are_kept(unbroken, tmp_path, one_thread):
    interrupt(tmp_path)
    jb.sweep(SETTINGS, tmp_path, runs=20)
    xr.testing.assert_equal(jb.load(tmp_path)["regret"], unbroken["regret"].isel(run=slice(20)))
    played = []
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path, progress=played.append), unbroken)
    assert sum(played) == (4 * 20 - 20 - 4) * HORIZON  # the block held 40 + 24 runs of two cells
    assert names(tmp_path) == FINISHED


def test_a_mistyped_sweep_that_saved_nothing_gives_way(unbroken, tmp_path):
    interrupt(tmp_path, at_once=True, horizon=10**9)
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path), unbroken)


def test_the_engine_may_change_but_a_checkpoint_stays_with_its_own(tmp_path, monkeypatch):
    settings = {"horizon": 3_000, "runs": 1}
    with monkeypatch.context() as patch:
        patch.setattr(journal, "SAVE_SECONDS", 0)
        interrupt(tmp_path, at_once=True, engine="xla", **settings)
    assert any(tmp_path.glob("unfinished/flight-*"))
    starts = watch_restores(monkeypatch)
    xr.testing.assert_identical(
        jb.sweep(SETTINGS, tmp_path, **settings), jb.sweep(SETTINGS, **settings)
    )
    assert not starts


def test_stored_rounds_outlast_a_new_default(unbroken, tmp_path, monkeypatch):
    jb.sweep(SETTINGS, tmp_path, runs=20)
    monkeypatch.setattr(plan, "default_rounds", lambda horizon: np.array([17, horizon]))
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path), unbroken)


def test_other_libraries_are_recorded_and_warned_of(tmp_path, monkeypatch):
    first = jb.sweep(SETTINGS, tmp_path, runs=20).attrs
    later = {"versions": "jax 99", "device": first["device"]}
    monkeypatch.setattr(runner, "environment", lambda: later)
    with pytest.warns(UserWarning, match="goes on with jax 99"):
        results = jb.sweep(SETTINGS, tmp_path)
    assert results.attrs["versions"] == f"{first['versions']}\njax 99"


def test_refusals_leave_the_folder_untouched(tmp_path):
    jb.sweep(SETTINGS, tmp_path)
    before = contents(tmp_path)
    for change, message in [
        ({"seed": 1}, "different sweep .changed: seed"),
        ({"policies": [{"name": "UCB", "alpha": [0.5, 3]}]}, "changed: policies"),
        ({"tile_width": 8}, "changed: tile_width"),
        ({"runs": 39}, "runs can only rise"),
    ]:
        with pytest.raises(ValueError, match=message):
            jb.sweep(SETTINGS, tmp_path, **change)
    with jax.enable_x64(True), pytest.raises(ValueError, match="changed: precision"):
        jb.sweep(SETTINGS, tmp_path)
    assert contents(tmp_path) == before
    with filelock.FileLock(tmp_path / ".lock"):
        with pytest.raises(
            OSError, match=r"another process is writing.* no locks.* delete .*\.lock"
        ):
            jb.sweep(SETTINGS, tmp_path, runs=50)
        assert contents(tmp_path).keys() <= {*before, tmp_path / ".lock"}


def test_another_commands_output_is_not_overwritten(tmp_path):
    (tmp_path / "summary.csv").write_text("policy,regret,stderr\n")
    with pytest.raises(ValueError, match="of no sweep"):
        jb.sweep(SETTINGS, tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["summary.csv"]


def test_a_damaged_block_is_named(unbroken, tmp_path):
    interrupt(tmp_path)
    [block] = tmp_path.glob("unfinished/block-*")
    block.write_bytes(block.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{block.name} is damaged"):
        jb.sweep(SETTINGS, tmp_path)
    block.unlink()
    xr.testing.assert_identical(jb.sweep(SETTINGS, tmp_path), unbroken)


def test_damaged_results_are_an_error_and_take_no_more_runs(unbroken, tmp_path):
    jb.sweep(SETTINGS, tmp_path)
    whole = (tmp_path / "results.nc").read_bytes()
    for start in (whole.index(b"GCOL") + 64, len(whole) // 2):  # in text, and in numbers
        (tmp_path / "results.nc").write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        with pytest.raises(ValueError, match=r"results\.nc is damaged"):
            jb.load(tmp_path)
    whole = whole[:-20]  # the checksum of the whole file is lost as well
    for name in ("regret", "pulls", "regret_mean"):
        start = whole.index(unbroken[name].values.tobytes()) + 256
        (tmp_path / "results.nc").write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        with pytest.raises(ValueError, match=f"results.nc is damaged.* {name} does not match"):
            jb.load(tmp_path)
    with pytest.raises(ValueError, match=r"results\.nc is damaged"):
        jb.sweep(SETTINGS, tmp_path, runs=41)
