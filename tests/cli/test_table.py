import csv
import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jaxbandits as jb
from jaxbandits.analysis.columns import by_policy
from jaxbandits.cli import main
from jaxbandits.cli.table import rounded
from jaxbandits.files import markup

LABEL = r"=1|$\epsilon$_a & 5%"
SWEEP = f"""horizon = 12
runs = 2
[arms]
family = "Bernoulli"
p = {[[1, 0]] * 11}
[[policies]]
name = "RoundRobin"
[[policies]]
name = "Greedy"
label = '{LABEL}'
"""


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "sweep.toml").write_text(SWEEP)
    return folder / "out", run("sweep", folder / "sweep.toml", "--out", folder / "out")


def table(played, *options):
    return run("table", played[0], "--average", "instance", "--against", "RoundRobin", *options)


def test_a_sweep_of_many_instances_prints_their_mean(played):
    note, header, first, _, _ = played[1].splitlines()
    assert note.startswith("Mean over 11 instances")
    assert (header.split(), first.split()[:2]) == (
        ["policy", "regret", "stderr"],
        ["RoundRobin", "6.000"],
    )


def test_each_format_keeps_labels_as_text_and_numbers_as_numbers(played):
    rows = list(csv.reader(io.StringIO(table(played, "--format", "csv"))))
    assert rows[2] == [f"'{LABEL}", "1.000", "0.000", "-5.000", "0.000"]
    assert table(played, "--format", "markdown").splitlines()[1::2] == [
        "| --- | ---: | ---: | ---: | ---: |",
        r"| =1\|\$\\epsilon\$\_a \& 5% | 1.000 | 0.000 | -5.000 | 0.000 |",
    ]
    lines = table(played, "--format", "latex").splitlines()
    assert lines[0] == r"\begin{tabular}{lrrrr}"
    assert lines[5] == (
        r"=1\textbar{}\$\textbackslash{}epsilon\$\_a \& 5\% & 1.000 & 0.000 & $-5.000$ & 0.000 \\"
    )
    assert r"=1\textbar{}$\epsilon$\_a \& 5\% &" in table(played, "--format", "latex", "--math")


def test_a_column_for_each_policy(played):
    def lines(form, *options):
        arguments = "table", played[0], "--columns", "policy", "--format", form, *options
        return run(*arguments).splitlines()

    assert lines("csv")[:2] == [
        f"instance,RoundRobin,'{LABEL}",
        "0,6.000 ± 0.000,*1.000 ± 0.000",
    ]
    assert lines("text")[1].split() == ["0", "6.000", "±", "0.000", "*1.000", "±", "0.000"]
    assert lines("markdown", "--average", "instance") == [
        r"| RoundRobin | =1\|\$\\epsilon\$\_a \& 5% |",
        "| ---: | ---: |",
        "| 6.000 ± 0.000 | **1.000 ± 0.000** |",
    ]
    assert lines("latex")[4] == r"0 & $6.000 \pm 0.000$ & $\mathbf{1.000 \pm 0.000}$ \\"


def test_the_bold_policies_are_those_that_a_paired_test_cannot_tell_from_the_best(played):
    results = jb.load(played[0]).isel(variant=[0, 1, 1], run=[0] * 5)
    results = results.assign_coords(policy=("variant", ["a", "b", "c"]))
    random = np.random.default_rng(0)
    regret = random.normal(50, 10, (11, 5)) + random.normal(0, 0.3, (3, 11, 5))
    regret += random.random((3, 11, 1))
    results["final_regret"] = results["final_regret"].copy(data=regret)
    best = regret[regret.mean(axis=-1).argmin(axis=0), np.arange(11)]
    with np.errstate(invalid="ignore"):
        told = stats.ttest_rel(regret, best[None], axis=-1).pvalue < 0.05
    assert 3 < told.sum() < 19
    np.testing.assert_array_equal(by_policy(results).leads, ~told.T)
    with pytest.raises(ValueError, match="two columns would be headed 'instance'"):
        by_policy(results.assign_coords(policy=("variant", ["a", "instance", "c"])))


def test_latex_takes_greek_and_a_leading_bracket():
    assert markup.latex(["[ε]--Λ"], []).splitlines()[2] == r"{[}$\epsilon$]-{}-$\Lambda$ \\"


@pytest.mark.parametrize(
    ("label", "math", "expected"),
    [
        ("ϵ ≥ √2 − ∞", False, r"$\epsilon$ $\geq$ $\surd$2 $-$ $\infty$"),
        ("UCB₁ T⁻²", False, r"UCB${}_{1}$ T${}^{-}$${}^{2}$"),
        ("μ\u0302 Α ℝ", False, r"$\hat{\mu}$ $\mathrm{A}$ $\mathbf{R}$"),
        ("Cafe\u0301\u200b ﬁt ５％", False, r"Café fit 5\%"),
        ("$ϵ≤x_1$", True, r"$\epsilon \leq x_1$"),
    ],
)
def test_latex_has_commands_for_what_pdflatex_cannot_read(label, math, expected):
    assert markup.latex([label], [], math).splitlines()[2] == expected + r" \\"


@pytest.mark.parametrize(
    ("label", "package"), [("Жадный", "T2A"), ("贪婪", "xeCJK"), ("Łąka", "T1"), ("🎰", "fontspec")]
)
def test_latex_names_the_package_that_a_script_needs(label, package):
    with pytest.warns(UserWarning, match=package):
        assert label in markup.latex([label], [])


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        ((12.3456, 0.0567), ["12.346", "0.057"]),
        ((123456.0, 2345.0), ["123500", "2300"]),
        ((-0.001, 1.26), ["0.0", "1.3"]),
        ((12.3456, float("nan")), ["12.35", ""]),
        ((float("nan"),) * 2, ["", ""]),
        ((0.0, 0.0), ["0", "0"]),
    ],
)
def test_a_figure_is_rounded_to_two_digits_of_its_error(figure, expected):
    assert rounded(pd.DataFrame([figure], columns=["regret", "stderr"])) == [expected]
