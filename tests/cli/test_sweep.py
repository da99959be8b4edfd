import shutil

import jax
import pytest
from click.testing import CliRunner

from jaxbandits.cli import main
from tests.support import ROOT
from tests.sweeps.shared import TEXT


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "sweep.toml").write_text(TEXT)
    return tmp_path / "sweep.toml"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests" / "sweeps" / "format_1" / "finished", tmp_path / "stored")


def test_sweep_prints_a_table_and_is_otherwise_quiet(file, tmp_path):
    result = run("sweep", file, "--out", tmp_path / "out")
    assert (result.exit_code, result.stderr) == (0, "")
    header, *rows, _ = map(str.split, result.stdout.splitlines())
    assert header == ["policy", "alpha", "instance", "regret", "stderr"]
    assert [row[:3] for row in rows] == [["UCB", a, i] for a in ("0.5", "2") for i in "01"]
    assert f"Played on {jax.devices()[0].device_kind}" in result.stdout
    assert (tmp_path / "out" / "regret.png").read_bytes().startswith(b"\x89PNG")


def test_dry_run(file, tmp_path):
    result = run("sweep", file, "--out", tmp_path / "out", "--dry-run")
    assert result.exit_code == 0, result.output
    for fact in ("4 cells (variant 2 x instance 2)", "4.8e+04 rounds", "0.1 MB", "about 0:0"):
        assert fact in result.stdout
    assert not (tmp_path / "out").exists()


def test_observing_counts_in_the_dry_run_and_the_engine_overrides_the_files(file):
    file.write_text('observe = ["pulls", "mean"]\nengine = "kernel"\n' + TEXT)
    result = run("sweep", file, "--dry-run", "--engine", "xla")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "0.4 MB" in result.stdout  # 160 runs of about 90 rounds, at 4 + 2 × (8 + 4) bytes


def test_a_process_joined_by_hand_takes_its_own_gpu_and_heeds_sigterm(file, monkeypatch):
    settings = {}

    def initialize(*arguments, **options):
        raise ValueError(f"joined with {arguments[1:]}")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    peers = ("--coordinator", "127.0.0.1:1", "--processes", 2, "--process-id", 1)
    assert "joined with (2, 1, [3])" in run("sweep", file, *peers, "--gpu", 3).stderr
    assert settings["jax_enable_preemption_service"] is False
    assert "--gpu goes with" in run("sweep", file, "--gpu", 3).stderr


@pytest.mark.parametrize(
    ("host", "variable", "bound"),
    [
        ("node-1", "", None),  # JAX's default is every interface
        ("localhost", "", "localhost:1"),
        ("127.0.0.1", "", "127.0.0.1:1"),
        ("[::1]", "", "[::1]:1"),
        ("127.0.0.1", "127.0.0.2:1", None),  # JAX then reads its variable
    ],
)
def test_only_a_loopback_coordinator_is_kept_to_loopback(file, monkeypatch, host, variable, bound):
    def initialize(*arguments, coordinator_bind_address=None, **options):
        raise ValueError(f"bound to {coordinator_bind_address}.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda name, value: None)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", variable)
    if not variable:
        monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS")
    peers = ("--coordinator", f"{host}:1", "--processes", 2, "--process-id", 0)
    assert f"bound to {bound}." in run("sweep", file, *peers).stderr


def test_a_file_names_a_users_class_only_with_import(file, tmp_path):
    file.write_text("minimize = true\n" + TEXT.replace("UCB", "Mine"))
    (tmp_path / "own.py").write_text("import jaxbandits as jb\nclass Mine(jb.UCB): pass")
    assert "unknown policy 'Mine'" in run("sweep", file, "--dry-run").stderr
    result = run("sweep", file, "--dry-run", "--import", tmp_path / "own.py")
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith("Smaller is better")


def test_a_fault_is_one_line(file):
    file.write_text(TEXT.replace("alpha", "alhpa"))
    result = run("sweep", file)
    assert result.exit_code == 1
    [line] = result.stderr.splitlines()
    assert "policies[0]: unknown key 'alhpa'" in line
    assert "go together" in run("sweep", file, "--processes", 2).stderr


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "regret.png"),
        ("--select instance=1 --select horizon=1.2e1 --log", "time.png"),
        ("--x horizon --average instance", "against.png"),
        ("--x horizon --y instance --select pulls_per_arm=2", "heat.png"),
        ("--select instance=1 --lower-bound Bernoulli --log-y --math", "time.png"),
        ("--ranked --average instance", "pulls.png"),
        ("--kind final --select policy=commit", "final.png"),
        ("--kind pulls --select horizon=6", "pulls.png"),
    ],
)
def test_plot(stored, options, name):
    result = run("plot", stored, *options.split())
    assert result.exit_code == 0, result.output
    assert (stored / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kind heat --x horizon", "takes both --x and --y"),
        ("--select horizon=7", "has no value '7'; found 6, 12"),
        ("--select gap=1", "found policy, pulls_per_arm, horizon, instance"),
        ("--kind final --lower-bound 2", "--kind final takes no --lower-bound"),
        ("--out figure.doc", ".png, .pdf or .svg"),
    ],
)
def test_plot_refuses(stored, options, message):
    result = run("plot", stored, *options.split())
    assert result.exit_code != 0
    assert message in result.stderr
