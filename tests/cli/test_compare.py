import csv
import os
import subprocess
import sys
import types

import jax
import matplotlib as mpl
import numpy as np
import pytest
from click.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli import comparison, main, startup

SMALL = ("--horizon", "1e2", "--runs", "64")
HALVED = """
import jaxbandits as jb

class Halved(jb.IndexPolicy):
    bonus: float = 1.0

    def index(self, stats):
        return (stats.mean + self.bonus / stats.pulls).astype("float16").astype(float)
"""
OWN = """
import math
import jaxbandits as jb

class Fixed(jb.Family):
    cost: float = jb.parameter(ndim=1)
    means = property(lambda self: self.cost)
    support = property(lambda self: jb.Support(0, math.inf))

    def sample(self, stream):
        return self.cost

class Largest(jb.IndexPolicy):
    def index(self, stats):
        return stats.mean

class Contrary(jb.Wrapper):
    def translate(self, reward):
        return -reward

class Unbounded(jb.Family):
    mean: float = jb.parameter(ndim=1)
    means = property(lambda self: self.mean)

    def sample(self, stream):
        return self.mean
"""


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plots.csv").write_text("arm;yield\nlow;10\nlow;12,5\nhigh;30\nhigh;50\n")
    return lambda *arguments: CliRunner().invoke(main, ["compare", *arguments])


def rows(path="results/summary.csv"):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_it_ranks_and_writes_what_the_library_computes(compare, tmp_path):
    texts = ["EpsilonGreedy(epsilon=1)", "EpsilonGreedy( 0.2 )"]
    policies = [f"--policy={text}" for text in texts]
    done = compare("--means", "0.9, 0.6", *policies, *SMALL, "--seed", "7")
    assert done.exit_code == 0, done.output
    worst, best = (
        jb.simulate(jb.EpsilonGreedy(e), jb.Bernoulli([[0.9, 0.6]]), horizon=100, runs=64, key=7)
        for e in (1.0, 0.2)
    )
    assert [row["policy"] for row in rows()] == texts[::-1]
    for row, result in zip(rows(), (best, worst), strict=True):
        assert list(row) == ["policy", "regret", "stderr"]
        assert float(row["regret"]) == pytest.approx(result.mean[0, -1])
        assert float(row["stderr"]) == pytest.approx(result.stderr[0, -1])
    curve = [float(row["regret"]) for row in rows("results/curves.csv")[:100]]
    np.testing.assert_allclose(curve, best.mean[0])

    printed = next(line for line in done.stdout.splitlines() if line.startswith(texts[0]))
    expected = [values[0, -1] for values in worst.difference(best)]
    assert [float(cell) for cell in printed.split()[-2:]] == pytest.approx(expected, abs=0.006)
    assert "lower bound: 0.96389 log T" in done.stdout
    assert f"Device: {jax.devices()[0].device_kind}." in done.stdout
    assert not done.stderr  # it is no terminal, so it gets no progress bar
    assert (tmp_path / "results" / "regret.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_rewards_outside_the_unit_range_are_rescaled_and_regret_is_not(compare):
    table = ("--data", "plots.csv", "--arm", "arm", "--reward", "yield")
    done = compare(*table, "--policy", "UCB", *SMALL)
    assert "from 10 to 50, so they are rescaled to [0, 1] for UCB" in done.stdout
    unit = jb.simulate(jb.UCB(), jb.Empirical([[[0, 0.0625], [0.5, 1]]]), horizon=100, runs=64)
    assert float(rows()[0]["regret"]) == pytest.approx(40 * unit.mean[0, -1], rel=1e-3)


def test_instances_with_different_numbers_of_arms_are_averaged(compare, tmp_path):
    counts = "x,a,9,10\nx,b,6,10\ny,a,1,10\ny,b,2,10\ny,c,6,10\n"
    (tmp_path / "tests.csv").write_text(f"test,arm,wins,n\n{counts}")
    table = ("--data", "tests.csv", "--arm", "arm", "--successes", "wins", "--trials", "n")
    done = compare(*table, "--instance", "test", "--policy", "RoundRobin", "--horizon", "60")
    assert "2 instances of 2 to 3 Bernoulli arms, each with 500 runs" in done.stdout
    assert float(rows()[0]["regret"]) == pytest.approx((30 * 0.3 + 20 * 0.9) / 2)
    assert float(rows()[0]["stderr"]) == 0


def test_a_harm_from_standard_input_on_a_console_that_lacks_a_names_letters(tmp_path):
    table = ("--data", "-", "--arm", "arm", "--successes", "died", "--trials", "n")
    command = ["compare", *table, "--policy", "Greedy", *SMALL, "--out", str(tmp_path)]
    data, runner = "arm,died,n\nA,10,10\n药,0,10\n".encode(), CliRunner(charset="cp1252")
    done = runner.invoke(main, command, input=data)
    assert "Read 2 rows: 2 arms in 1 instance." in done.stdout
    assert "Larger is better, so the best arm is 'A'." in done.stdout
    done = runner.invoke(main, [*command, "--minimize"], input=data)
    assert "Means: 'A' 1, '\\u836f' 0." in done.stdout
    assert "Smaller is better, so the best arm is '\\u836f'." in done.stdout


def test_a_users_family_and_policy_with_the_least_mean_sought(compare, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    options = ("--import", "own.py", "--arms", "Fixed([[7, 2, 3], [1, 5, 1]])", "--minimize")
    done = compare(*options, "--policy", "Largest", *SMALL)
    assert done.exit_code == 0, done.output
    assert float(rows()[0]["regret"]) == (5 + 1 + 4) / 2  # one pull of each worse arm


def test_a_users_wrapper_on_a_family_that_gives_no_support(compare, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    options = (
        "--import",
        "own.py",
        "--arms",
        "Unbounded([7, 2])",
        "--horizon",
        "10",
        "--runs",
        "1",
    )
    done = compare(*options, "--policy", "Contrary(Largest)")
    assert done.exit_code == 0, done.output
    assert float(rows()[0]["regret"]) == 9 * 5
    assert "no interval is drawn" in done.stdout and "lower bound" not in done.stdout


def test_the_default_policies_are_those_that_can_play_unbounded_rewards(compare, monkeypatch):
    def planned(policies, groups, **options):
        raise ValueError(f"{list(policies)} on {groups[0].arms.shape}")

    monkeypatch.setattr(comparison, "plan", planned)
    done = compare("--arms", "GeneralizedPareto(-1, [2, 1], 0.2)")
    assert "IMED is left out" in done.stdout
    unknown = "'KLUCB(Gaussian(std=None))', 'Thompson(Gaussian(std=None))'"
    assert f"['ExploreThenCommit', 'EpsilonGreedy', 'UCB', {unknown}] on (1, 2)" in done.stderr
    done = compare("--data", "plots.csv", "--arm", "arm", "--reward", "yield")
    assert "'Thompson', 'RoundRobin'] on" in done.stderr


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("stats.mean + None", "own.py, line 5: TypeError"),
        ("stats.maen", "own.py, line 5: AttributeError"),
        ("jb.UCB(alpha=-1)", "own.py, line 5: ValueError"),
        ("neighbour_of_own.bonus()", "neighbour_of_own.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_users_error_keeps_its_place(compare, tmp_path, monkeypatch, body, expected):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "neighbour_of_own.py").write_text("def bonus():\n    return 1 / 0")
    (tmp_path / "own.py").write_text(
        "import jaxbandits as jb\nimport neighbour_of_own\nclass Mine(jb.IndexPolicy):\n"
        f"    def index(self, stats):\n        return {body}"
    )
    done = compare("--import", "own.py", "--means", "0.9,0.6", "--policy", "Mine")
    (line,) = done.stderr.splitlines()
    assert expected in line


def test_the_devices_are_named(compare, monkeypatch):
    """On a CPU, a command that always said "cpu" would pass any other test."""

    def stop(*_):
        raise KeyboardInterrupt

    def with_cards(*arguments, plan=comparison.plan, **options):
        jobs, card = plan(*arguments, **options), types.SimpleNamespace(device_kind="NVIDIA H100")
        monkeypatch.setattr(jax, "local_devices", lambda backend: [card, card])
        return jobs

    monkeypatch.setattr(comparison, "plan", with_cards)
    monkeypatch.setattr(comparison, "averages_of", stop)
    assert "Device: 2 x NVIDIA H100." in compare("--means", "1,0", "--policy", "UCB").stdout


def test_no_device_is_one_line(compare, monkeypatch):
    """As JAX fails under JAX_PLATFORMS=cuda with no card."""

    def absent(backend):
        raise AssertionError

    monkeypatch.setattr(jax, "local_devices", absent)
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    assert "no device that works, with JAX_PLATFORMS=cuda" in compare("--means", "1,0").stderr


def test_leaps_reach_a_horizon_that_stepping_refuses(compare):
    common = ("--means", "1,0", "--policy", "ExploreThenCommit(5)", "--horizon", "1e12")
    assert 'method="leap"' in compare(*common).stderr
    assert compare(*common, "--runs", "1", "--method", "leap").exit_code == 0
    assert rows() == [{"policy": "ExploreThenCommit(5)", "regret": "5.0", "stderr": "nan"}]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "--means"),
        ("--means 0.9,1.2", "'1.2'"),
        ("--means 0.9,high", "'high'"),
        ("--means 0.9,0.6 --arm arm", "--arm goes with --data"),
        ("--means 0.9,0.6 --wide", "--wide goes with --data"),
        ("--means 0.9,0.6 --arms Gaussian([1,0])", "give one of"),
        ("--arms Gausian([1,0])", "did you mean Gaussian"),
        ("--arms Gaussian(1)", "a value for each arm"),
        ("--arms Gaussian([[[1,0]]])", "one list of instances"),
        ("--arms Gaussian([1,0]) --policy Thompson", "support"),
        ("--means 0.9,0.6 --horizon 10.5", "--horizon"),
        ("--means 0.9,0.6 --runs nan", "--runs"),
        ("--means 0.9,0.6 --runs 1e9", "limit"),
        ("--means 0.9,0.6 --horizons 5", "--horizons"),
        ("--means 0.9,0.6 --policy Thomson", "did you mean Thompson"),
        ("--means 0.9,0.6 --policy UCB([1,2])", "sweep"),
        ("--means 0.9,0.6 --policy KLUCB(Exponential)", "never 0"),
        ("--means 0.9,0.6 --policy Thompson --method leap", "Thompson"),
        ("--means 0.9,0.6 --out plots.csv/results", "expected a folder"),
        ("--data absent.csv --arm arm --reward yield", "absent.csv"),
        ("--data plots.csv --reward yield", "--arm"),
        ("--data plots.csv --arm arm --reward profit", "no column 'profit'"),
        ("--data plots.csv --arm yield --reward arm", "line 2, column 'arm'"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(compare, tmp_path, arguments, named):
    done = compare(*arguments.split())
    (line,) = done.stderr.splitlines()
    assert done.exit_code != 0
    assert line.startswith("Error: ") and named in line
    assert [path.name for path in tmp_path.iterdir()] == ["plots.csv"]


def test_ctrl_c_writes_nothing(compare, tmp_path, monkeypatch):
    def interrupted(tasks):
        raise KeyboardInterrupt

    monkeypatch.setattr(comparison, "execute", interrupted)
    done = compare("--means", "0.9,0.6")
    assert (done.exit_code, done.stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("command", ["compare", "sensitivity", "tune"])
def test_the_engine_is_passed_on(command, tmp_path):
    (own := tmp_path / "halved.py").write_text(HALVED)
    options = ["--means", "0.6,0.4", "--import", str(own), "--policy", "Halved", *SMALL]
    options += ["--engine", "kernel", "--out", str(tmp_path / "out")]
    assert "it uses the type float16" in CliRunner().invoke(main, [command, *options]).stderr


def run_module(*arguments, python=(), **variables):
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    inherited["MPLCONFIGDIR"] = mpl.get_cachedir()  # or it would list the fonts afresh
    command = [sys.executable, *python, "-m", "jaxbandits", *arguments]
    return subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize("arguments", [["--help"], ["compare", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    done = run_module(*arguments, python=("-X", "importtime"))
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout and "click" in imported
    assert not imported & {"jax", "numpy", "pandas", "matplotlib"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it moves the cache with XDG_CACHE_HOME")
@pytest.mark.parametrize("usable", [True, False])
def test_programs_are_cached_and_a_blocked_cache_does_no_harm(tmp_path, usable):
    cache = tmp_path / "cache"
    if not usable:
        cache.touch()
    arguments = ("--means", "0.9,0.6", "--policy", "RoundRobin", "--horizon", "2", "--runs", "2")
    arguments += ("--engine", "xla")
    done = run_module("compare", *arguments, "--out", tmp_path, XDG_CACHE_HOME=str(cache))
    assert "Warning" not in done.stderr
    assert float(rows(tmp_path / "summary.csv")[0]["regret"]) == pytest.approx(0.3)
    assert any(cache.glob("jaxbandits/*-cache")) == usable
    if usable:
        entry, *others = cache.glob("jaxbandits/*-cache")
        written = [other.stat().st_mtime_ns for other in others]
        entry.write_bytes(cut := entry.read_bytes()[:100])
        done = run_module("compare", *arguments, "--out", tmp_path, XDG_CACHE_HOME=str(cache))
        assert "Warning" not in done.stderr and len(entry.read_bytes()) > len(cut)
        assert written == [other.stat().st_mtime_ns for other in others]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder, umask = tmp_path / "caches" / "jaxbandits", os.umask(0o002)
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setattr(startup.platformdirs, "user_cache_path", lambda name: folder)
    yield folder
    os.umask(umask)


def kept(cache):
    with startup.compilation_cache():
        return {file.name for file in cache.iterdir()}


def test_the_cache_is_bounded(cache, monkeypatch):
    with startup.compilation_cache():
        for read, name in enumerate(["notes", "b-kernel", "c-cache", "a-cache"]):
            (cache / name).write_bytes(bytes(10))
            os.utime(cache / name, (read, read))
    monkeypatch.setattr(startup, "CACHE_BYTES", 25)
    assert kept(cache) == {"notes", "c-cache", "a-cache"}


def test_the_cache_holds_nothing_that_others_could_write(cache, monkeypatch):
    with startup.compilation_cache():
        assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(cache)
        (cache / "safe-cache").touch()
        (cache / "open-kernel").touch()
    modes = [path.stat().st_mode & 0o777 for path in (cache.parent, cache, cache / "safe-cache")]
    assert modes == [0o700, 0o700, 0o600]
    (cache / "open-kernel").chmod(0o660)
    (cache / "link-cache").symlink_to(cache / "safe-cache")
    assert kept(cache) == {"safe-cache"}
    cache.chmod(0o775)
    assert not kept(cache) and cache.stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
    with startup.compilation_cache():
        assert "JAX_COMPILATION_CACHE_DIR" not in os.environ
