"""No command replaces or deletes a file that it did not write."""

import os
import shutil
from pathlib import Path

import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits.cli import comparison, main
from jaxbandits.files import output
from jaxbandits.files.ownership import Outputs
from tests.support import ROOT
from tests.sweeps.shared import SETTINGS, TEXT, contents

STORED = ROOT / "tests" / "sweeps" / "format_1"
COMPARE = "compare --means 0.9,0.6 --policy RoundRobin --horizon 10 --runs 2"
COMMANDS = {
    COMPARE: ["summary.csv", "curves.csv", "regret.png"],
    f"{COMPARE} --stop ZTest": ["stopping.png"],
    "sensitivity --means 0.9,0.6": ["summary.csv", "sensitivity.png"],
    "tune --means 0.9,0.6": ["summary.csv", "tuning.png"],
    "sweep sweep.toml": ["summary.csv", "regret.png", "results.nc"],
}
OUT = Path("results")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output, "figure_bytes", lambda *_: os.urandom(8))  # drawing is slow
    Path("sweep.toml").write_text(TEXT)
    OUT.mkdir()


def run(command):
    done = CliRunner().invoke(main, command.split())
    assert done.exit_code == 0, done.output


def refused(command, reason, **options):
    before = contents(Path())
    done = CliRunner().invoke(main, command.split(), **options)
    assert done.exit_code == 1 and reason in done.stderr, done.output
    assert "regret " not in done.stdout and contents(Path()) == before


def names():
    return {file.name for file in OUT.glob("[!.]*")}


@pytest.mark.parametrize(("command", "name"), [(c, n) for c in COMMANDS for n in COMMANDS[c]])
def test_a_users_file_of_the_same_name(command, name):
    (OUT / name).write_text("mine")
    refused(command, name)


def test_an_edited_output_and_a_link():
    run(COMPARE)
    (OUT / "curves.csv").rename("kept.csv")
    (OUT / "curves.csv").symlink_to("../kept.csv")
    refused(COMPARE, "curves.csv")
    Path("kept.csv").unlink()
    refused(COMPARE, "curves.csv")
    (OUT / "curves.csv").unlink()
    run(COMPARE)
    with (OUT / "summary.csv").open("a") as file:
        file.write("a note")
    refused(COMPARE, "summary.csv")


def test_an_output_that_is_the_input_by_any_path():
    run(COMPARE)
    Path("soft.csv").symlink_to(OUT / "curves.csv")
    Path("hard.csv").hardlink_to(OUT / "curves.csv")
    command = "compare --arm policy --reward regret --data"
    for path in (OUT / "curves.csv", "soft.csv", "hard.csv"):
        refused(f"{command} {path}", "is an input")
    arms = '[arms]\ndata = "results/summary.csv"\narm = "policy"\nreward = "regret"'
    Path("sweep.toml").write_text(f'horizon = 5\npolicies = ["RoundRobin"]\n{arms}')
    refused("sweep sweep.toml", "is an input")


def test_a_file_that_appears_during_the_work(monkeypatch):
    averages = comparison.averages_of

    def meanwhile(*arguments):
        (OUT / "regret.png").write_text("mine")
        return averages(*arguments)

    monkeypatch.setattr(comparison, "averages_of", meanwhile)
    assert CliRunner().invoke(main, COMPARE.split()).exit_code == 1
    assert names() == {"regret.png"} and (OUT / "regret.png").read_text() == "mine"


def test_commands_share_a_folder_and_leave_nothing_stale():
    run(f"{COMPARE} --stop ZTest")
    run(COMPARE)
    assert names() == {"summary.csv", "curves.csv", "regret.png"}
    (OUT / "stopping.png").write_text("mine")
    for command in (COMPARE, "sweep sweep.toml", "plot results", "sweep sweep.toml --runs 41"):
        run(command)
    kept = {"summary.compare1.csv", "curves.compare1.csv", "regret.compare1.png"}
    assert names() == {"summary.csv", "results.nc", "regret.png", "stopping.png"} | kept
    Path("link").symlink_to(OUT)
    for command in list(COMMANDS)[:-1]:
        refused(f"{command} --out link", "holds a sweep")
    (OUT / "regret.png").write_text("retouched")
    refused("sweep sweep.toml", "regret.png")
    refused("plot results", "regret.png")
    (OUT / "regret.png").unlink()
    run("plot results")
    jb.sweep(SETTINGS, OUT, runs=42)
    assert "regret.png" not in names()


def test_another_commands_summary_is_kept():
    run(COMPARE)
    compared = (OUT / "summary.csv").read_bytes()
    Outputs(OUT, "tune").write({"summary.csv": b"tuned"})
    run(COMPARE)
    assert (OUT / "summary.compare1.csv").read_bytes() == compared
    assert (OUT / "summary.tune1.csv").read_bytes() == b"tuned"


@pytest.mark.filterwarnings("ignore:the sweep began on")
def test_a_stored_sweep_is_drawn_again_and_keeps_its_unrecorded_figures():
    shutil.copytree(STORED / "finished", OUT, dirs_exist_ok=True)
    shutil.copy(STORED / "sweep.toml", "sweep.toml")
    for name, dpi in (("regret.png", 300), ("time.png", 200), ("final.png", 100)):
        Figure((1, 1)).savefig(OUT / name, dpi=dpi)
        os.utime(OUT / name, (0, 0))
    earlier = (OUT / "regret.png").read_bytes()
    for command in ("sweep sweep.toml --runs 5", "plot results", "plot results --kind time"):
        run(command)
    assert (OUT / "regret.old1.png").read_bytes() == earlier
    assert {name for name in names() if "old" in name} == {"regret.old1.png", "time.old1.png"}
    Figure((1, 1)).savefig(OUT / "pulls.png", dpi=300)
    refused("plot results --kind final", "final.png")
    refused("plot results --kind pulls", "pulls.png")


def test_plot_replaces_only_its_own_figure_elsewhere():
    for _ in range(2):
        run(f"plot {STORED / 'finished'} --out figure.pdf")
    Path("paper.pdf").write_text("mine")
    refused(f"plot {STORED / 'finished'} --out paper.pdf", "paper.pdf")


def add_a_note():
    (OUT / "summary.csv").write_bytes((OUT / "summary.csv").read_bytes() + b"a note")


def add_a_variable():
    stored = xr.load_dataset(OUT / "results.nc")
    stored.assign(mine=stored["pulls"].variable * 2.0).assign(one=1).to_netcdf(OUT / "results.nc")


def link_the_results():
    (OUT / "results.nc").symlink_to((OUT / "results.nc").rename("kept.nc").absolute())


@pytest.mark.parametrize("edit", [add_a_note, add_a_variable, link_the_results])
def test_a_sweep_spares_what_a_user_has_changed(edit):
    jb.sweep(SETTINGS, OUT)
    edit()
    before = contents(Path())
    with pytest.raises(ValueError, match="replace"):
        jb.sweep(SETTINGS, OUT, runs=41)
    assert contents(Path()) == before


def test_a_sweep_clears_away_only_its_own_work():
    (OUT / "unfinished").mkdir()
    mine = ["unfinished/block-a.npz", "unfinished/.notes.tmp", ".summary.csv.mine.tmp"]
    for name in mine:
        (OUT / name).touch()
    jb.sweep(SETTINGS, OUT)
    assert all((OUT / name).exists() for name in mine)
