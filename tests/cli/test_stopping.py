"""compare --stop."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import jaxbandits as jb
from jaxbandits.arms.null import pooled
from jaxbandits.cli import main
from jaxbandits.stopping.figures import figures
from tests.cli.test_gradients import invoke
from tests.support import assert_within_error

OPTIONS = ["compare", "--means", "0.3,0.6", "--policy", "RoundRobin", "--every", "20"]
OPTIONS += ["--horizon", "100", "--runs", "2000"]


def simulated(means, rule):
    options = {"horizon": 100, "runs": 2000, "feedback": jb.Feedback(20), "stop": rule}
    return jb.simulate(jb.RoundRobin(), jb.Bernoulli(means), **options)


@pytest.mark.slow
def test_the_figures_are_those_of_simulate(tmp_path):
    output, (row,) = invoke(tmp_path, *OPTIONS, "--stop", "ZTest(3)")
    found, null = (simulated(p, jb.stopping.ZTest(3)) for p in ([0.3, 0.6], [0.45, 0.45]))
    runs = {"stopped": found.stopped, "correct": found.correct, "false_winners": null.stopped}
    runs["regret_if_shipped"] = found.regret_if_shipped
    for name, values in (runs | {"rounds_mean": found.stopped_at}).items():
        assert float(row[name]) == pytest.approx(values.mean())
        assert float(row[f"{name}_stderr"]) == pytest.approx(values.std(ddof=1) / 2000**0.5)
    assert found.stopped.mean() < 0.9 and row["rounds_p90"] == "100"
    assert "the horizon  " in output and "reached the horizon without stopping" in output
    assert list(tmp_path.rglob("stopping.png"))
    t, shares = jb.plots.share_stopped(found).lines[0].get_data()
    assert shares.tolist() == [(found.stopped & (found.stopped_at <= s)).mean() for s in t]
    point = jb.plots.duration_and_regret(found).lines[0]
    np.testing.assert_allclose(point.get_xydata(), [[found.stopped_at.mean(), found.mean[-1]]])
    assert point.get_markerfacecolor() == "white"


@pytest.mark.slow
def test_regret_if_shipped_charges_a_hasty_stop():
    arms, rules = jb.Bernoulli([0.3, 0.25]), jb.stopping.ZTest([0.5, 2.5])
    options = {"horizon": 10_000, "runs": 2000, "feedback": jb.Feedback(100), "stop": rules}
    result = jb.simulate(jb.RoundRobin(), arms, **options)
    shipped = result.regret_if_shipped
    assert_within_error(result.mean[:, -1], [4.3, 47], result.stderr[:, -1], rounding=0.01)
    assert_within_error(shipped.mean(-1), [111, 48], stats.sem(shipped, -1), rounding=0.01)


@pytest.mark.slow
def test_trials_keep_their_meaning_when_smaller_is_better_and_rank_by_regret_if_shipped(tmp_path):
    bounds = ["(0.05, 0.9)", "(0.5, 0.5)"]  # the second gives up at once, and keeps the control
    texts = [f"Trial(control=0, futility={x})" for x in bounds]
    options = ["compare", "--means", "0.75,0.5", "--minimize", "--every", "20", "--horizon", "100"]
    options += [f"--policy={text}" for text in (*texts, "RoundRobin")]
    rule = "ZTest(ByLook([99, 99, 99, 99, 2]))"
    output, rows = invoke(tmp_path, *options, "--stop", rule)
    assert [row["policy"] for row in rows] == [texts[0], "RoundRobin", texts[1]]
    assert float(rows[2]["regret"]) < float(rows[0]["regret"]) and "control beaten" in output
    assert (float(rows[1]["rounds_mean"]), rows[1]["futility"]) == (100, "nan")

    def played(means):
        trial, looks = jb.Trial(control=0, futility=(0.05, 0.9)), jb.Feedback(20)
        return jb.simulate(trial, jb.Bernoulli(means), horizon=100, runs=1000, feedback=looks)

    found = played([0.25, 0.5])
    runs = {name: found.outcome == name for name in ("superiority", "futility", "horizon")}
    runs |= {"control_beaten": found.control_beaten, "regret_if_shipped": found.regret_if_shipped}
    for name, values in (runs | {"false_winners": played([0.375] * 2).control_beaten}).items():
        assert float(rows[0][name]) == pytest.approx(values.mean())

    _, rows = invoke(tmp_path, *options[:-2], options[-1], "--false-winners", "0.1")
    rates = {row["policy"]: float(row["false_winners"]) for row in rows}
    assert rates["RoundRobin"] == 0
    assert_within_error(rates[texts[0]], 0.1, (0.09 / 1000 + 0.09 / 5000) ** 0.5)


@pytest.mark.slow
def test_false_winners_are_calibrated(tmp_path):
    output, (row,) = invoke(tmp_path, *OPTIONS, "--stop", "ZTest(9)", "--false-winners", "0.1")
    assert f"RoundRobin: {row['rule']}" in output and "z=2." in row["rule"]
    assert_within_error(float(row["false_winners"]), 0.1, (0.09 / 2000 + 0.09 / 5000) ** 0.5)


@pytest.mark.slow
def test_the_null_is_the_pooled_rate_in_either_order(tmp_path):
    options = ["--arm", "arm", "--successes", "won", "--trials", "of", "--horizon", "1000"]
    options += ["--every", "50", "--policy", "RoundRobin", "--stop", "ZTest", "--runs", "4000"]
    found = set()
    for rows in ("A,0,200\nB,6,200", "B,6,200\nA,0,200"):
        (file := tmp_path / "data.csv").write_text(f"arm,won,of\n{rows}")
        found.add(invoke(tmp_path, "compare", "--data", str(file), *options)[1][0]["false_winners"])
    (rate,) = found
    assert_within_error(float(rate), 0.172, (0.172 * 0.828 / 4000) ** 0.5)


def test_other_arms_get_the_even_mixture_in_any_order():
    def rewards(*samples):
        null = pooled(jb.Empirical(samples))
        assert not null.gaps.any()
        return jb.simulate(jb.RoundRobin(), null, horizon=4000, trace=True).trace.reward[0]

    drawn = rewards([1, 2], [7, 7])
    np.testing.assert_array_equal(drawn, rewards([7, 7], [1, 2]))
    shares = (np.reshape(drawn, (-1, 2, 1)) == np.array([1, 2, 7])).mean(axis=0)
    assert_within_error(shares, [0.25, 0.25, 0.5], (0.25 / 2000) ** 0.5)


def test_the_error_of_a_percentile_is_its_spread():
    times = np.random.default_rng(0).exponential(size=(400, 1, 1000))
    found = figures(times > 0, times > 0, times)["rounds_p90"]
    assert_within_error(found.stderr.mean(), (0.09 / 1000) ** 0.5 / 0.1, found.stderr.std() / 20)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--false-winners", "0.1"], "goes with --stop"),
        (["--stop", "ZTest([1, 2])"], "has a list where one number is expected"),
        (["--stop", "AtHorizon", "--false-winners", "0.1"], "a rule that can stop"),
        (["--stop", "UCB"], "unknown rule"),
    ],
)
def test_refusals(options, message, tmp_path):
    result = CliRunner().invoke(main, [*OPTIONS, *options, "--out", str(tmp_path)])
    assert result.exit_code and message in result.output


def test_over_a_prior_the_errors_cover_the_draw_of_instances(tmp_path):
    (file := tmp_path / "prior.toml").write_text(
        'horizon = 100\nruns = 50\npolicies = ["RoundRobin"]\n[stop]\nname = "ZTest"\n[arms]\n'
        'family = "Bernoulli"\nn_arms = 2\ninstances = 8\np = { prior = "Beta", a = 1, b = 1 }\n'
    )
    output = CliRunner().invoke(main, ["sweep", str(file), "--out", str(tmp_path / "out")]).output
    results = jb.load(tmp_path / "out")
    for name, form in (("stopped", ".2%"), ("correct", ".2%"), ("stopped_at", ".1f")):
        each = results[name].mean("run").values.ravel()
        assert f"{each.mean():{form}} ({stats.sem(each):{form}})" in output


def test_a_percentile_of_runs_that_repeat_has_the_error_of_its_instances():
    times = np.random.default_rng(0).exponential(size=(400, 1000, 1)).repeat(5, axis=-1)
    found = figures(times > 0, times > 0, times, sampled=True)["rounds_p90"]
    assert_within_error(found.stderr.mean(), (0.09 / 1000) ** 0.5 / 0.1, found.stderr.std() / 20)


def test_the_share_is_exactly_1_where_all_runs_stop():
    every = np.ones((49, 2), bool)  # 49 × (1 / 49) is below 1
    assert figures(every, every, every.astype(int))["stopped"].mean == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("default:.*have a single arm")
def test_a_single_arm_is_no_false_winner(tmp_path):
    options = ["--policy", "RoundRobin", "--every", "20", "--horizon", "100", "--stop", "ZTest"]
    _, (row,) = invoke(tmp_path, "compare", "--means", "0.3", *options)
    assert (float(row["stopped"]), float(row["false_winners"])) == (1, 0)
    (file := tmp_path / "tests.csv").write_text("test,arm,won,of\nx,A,3,10\nx,B,6,10\ny,A,3,10\n")
    options += ["--data", str(file), "--instance", "test", "--arm", "arm", "--successes", "won"]
    options += ["--trials", "of", "--runs", "2000", "--false-winners", "0.1"]
    _, (row,) = invoke(tmp_path, "compare", *options)
    assert_within_error(float(row["false_winners"]), 0.1, (0.09 / 2000 + 0.09 / 5000) ** 0.5)
