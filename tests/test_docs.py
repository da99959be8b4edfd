"""The examples in the pages and in the docstrings run, and give the numbers that they quote.

A page quotes an example's output in a `text` block right after it, or in a comment that starts with
a number or a list of them, or follows a `print`, at the end of an expression's line.
"""

import ast
import doctest
import inspect
import re
import shlex
import shutil
import sys
import types
from decimal import Decimal

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.gradients import tuning
from tests.support import ROOT
from tests.sweeps.shared import TEXT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
MODULES = [jb, *filter(inspect.ismodule, (getattr(jb, name) for name in jb.__all__))]
DOCSTRINGS = {
    name: text
    for module in MODULES
    for name in module.__all__
    if ">>>" in (text := getattr(module, name).__doc__ or "")
}


def examples(page):
    """Each block of Python, and the output quoted after it, if any."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.S | re.M)


def assert_quotes(quoted, found):
    """To the digits shown, and 1% for the near ties that another processor rounds the other way."""
    expected, numbers = NUMBER.findall(quoted), NUMBER.findall(found)
    assert len(numbers) == len(expected), f"the page says {quoted}, but it gives {found}"
    for text, number in zip(expected, numbers, strict=True):
        allowed = 10.0 ** Decimal(text).as_tuple().exponent / 2 + abs(float(text)) / 100
        assert abs(float(number) - float(text)) <= allowed, f"{quoted} is now {found}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run_and_give_their_numbers(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    for code, output in examples(page):
        printed = ""
        for node in ast.parse(code).body:
            line, value = code.splitlines()[node.end_lineno - 1], None
            if isinstance(node, ast.Expr):
                value = eval(compile(ast.Expression(node.value), page.name, "eval"), vars(module))
            else:
                exec(compile(ast.Module([node], []), page.name, "exec"), vars(module))
            printed += (said := capsys.readouterr().out)
            quoted = line.partition("  # ")[2] if isinstance(node, ast.Expr) else ""
            if said and NUMBER.search(quoted):
                assert_quotes(quoted, said)
            elif re.match(r"\[?-?\d", quoted):
                assert_quotes(quoted, str(np.ravel(value).tolist()))
        if output:
            assert re.findall("[a-z]{2,}", printed) == re.findall("[a-z]{2,}", output)
            assert_quotes(output, printed)


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring_examples(name):
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {"jb": jb}, name, None, None)
    assert not doctest.DocTestRunner().run(test).failed


@pytest.mark.slow
def test_the_readmes_commands_run_in_order_and_again(tmp_path, monkeypatch):
    """With small jobs, no descent and blank figures, since only the files are at stake."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    for file in shutil.copytree(ROOT / "experiments", tmp_path / "experiments").glob("*/*.toml"):
        file.write_text(TEXT)  # each example has a test of its own
    found = dict.fromkeys(["policy", "regret", "stderr", "initial_regret", "initial_stderr"], 1)
    monkeypatch.setattr(tuning, "tune", lambda *_, **__: types.SimpleNamespace(**found))
    monkeypatch.setattr("jaxbandits.plots.gradients.descents", lambda *_: Figure())
    small = {"compare": "--policy RoundRobin --horizon 10 --runs 2", "sweep": "", "tune": ""}
    small["design"] = "--runs 100"
    commands = re.findall(r"scripts/run ([^`#\n]+)", PAGES[0].read_text(encoding="utf-8"))
    assert {command.split()[0] for command in commands} == set(small)
    for command in commands * 2:
        done = CliRunner().invoke(main, shlex.split(f"{command} {small[command.split()[0]]}"))
        assert done.exit_code == 0, f"{command}: {done.output}"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
