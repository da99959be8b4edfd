"""Each study of the theory at its small size, and the conclusion that it is there to show."""

import importlib
import itertools
import json

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import stats

from experiments import run_all
from tests.support import STANDARD_ERRORS, assert_within_error


def as_arrays(value):
    if isinstance(value, dict):
        return {name: as_arrays(item) for name, item in value.items()}
    return np.array(value) if isinstance(value, list) else value


@pytest.fixture
def study(tmp_path):
    def run(name):
        assert name in run_all.studies()
        numbers = importlib.import_module(f"experiments.{name}").run(tmp_path, small=True)
        assert json.loads((tmp_path / f"{name}.json").read_text()) == numbers
        assert imread(tmp_path / f"{name}.png").std() > 0
        return as_arrays(numbers)

    return run


@pytest.mark.slow
def test_linear_regret(study):
    numbers = study("linear_regret")
    equal, greedy, epsilon = (numbers[name] for name in ("RoundRobin", "Greedy", "EpsilonGreedy"))
    np.testing.assert_allclose(equal["regret"], equal["formula"], rtol=1e-5)
    for case in (greedy, epsilon):
        assert np.all(case["regret"] >= case["formula"])
        assert_within_error(
            case["late_slope"], 0.032 if case is greedy else 0.015, case["stderr"][-1] / 1_000
        )


@pytest.mark.slow
def test_explore_first(study):
    numbers = study("explore_first")
    length, worst, known = numbers["length"], numbers["worst_case"], numbers["known_gap"]
    for case, horizon in [(length, 1_000), (known, known["horizon"])]:
        # A wrong commitment can be too rare to see, so the error is the binomial's own.
        n = case["pulls_per_arm"]
        wrong = stats.norm.cdf(-0.5 * np.sqrt(n / 2))
        stderr = 0.5 * (horizon - 2 * n) * np.sqrt(wrong * (1 - wrong) / 500)
        assert_within_error(case["regret"], case["exact"], stderr)
    assert length["regret"].min() < length["regret"][[0, -1]].min() / 3

    for name in ("ExploreThenCommit", "DecayingEpsilonGreedy"):
        assert worst[name]["exponent"] == pytest.approx(2 / 3, abs=0.05)
    assert np.all(worst["ExploreThenCommit"]["regret"] < worst["bound"])

    assert np.all(known["exact"] < known["bound"])
    assert known["slope_in_log_t"] == pytest.approx(4 / 0.5, rel=0.05)


def test_one_run(study):
    numbers = study("one_run")
    best, middle, worst = numbers["SuccessiveElimination"]["rounds_active"]
    assert worst < middle < best == numbers["horizon"]
    for name in ("UCB", "KLUCB"):
        assert np.ptp(numbers[name]["last_index"]) < 0.05  # the means are 0.55 apart
    assert numbers["UCB"]["coverage"] > 0.99
    assert np.all(numbers["KLUCB"]["pulls"][1:] < numbers["UCB"]["pulls"][1:])


@pytest.mark.slow
def test_regret_bounds(study):
    numbers = study("regret_bounds")
    cases = [numbers[name] for name in ("SuccessiveElimination", "UCB", 'KLUCB, "proved"')]
    for case in cases:
        assert np.all(case["regret"] + STANDARD_ERRORS * case["stderr"] < case["bound"])
    excess = [case["pulls"][-1] / numbers["log_t_over_klinf"][-1] for case in cases]
    assert excess[0] > excess[1] > excess[2] > 1
    assert 0.7 < numbers['KLUCB, "log"']["pulls"][-1] / numbers["log_t_over_klinf"][-1] < 1.1


@pytest.mark.slow
def test_concentration(study):
    numbers = study("concentration")
    hoeffding, clean, sanov = numbers["hoeffding"], numbers["clean_event"], numbers["sanov"]
    assert np.all((hoeffding["frequency"] > 0) & (hoeffding["frequency"] < hoeffding["bound"]))
    for event in ("one_interval", "any_interval"):
        assert np.all((clean[event] > 0) & (clean[event] < clean[f"{event}_bound"]))

    chance = np.exp(-sanov["n"] * sanov["rate"])[:3]
    assert_within_error(sanov["frequency"], chance, np.sqrt(chance / numbers["runs"]))
    assert np.all(chance < sanov["estimate"])
    assert np.all(np.diff(sanov["rate"]) < 0)
    assert sanov["kl"] < sanov["rate"][-1] < 1.02 * sanov["kl"]

    ville = numbers["ville"]
    error = STANDARD_ERRORS * np.sqrt(ville["bound"] / ville["runs"])
    assert np.all(ville["frequency"] < ville["bound"] + error)
    assert np.all(ville["frequency"] > ville["bound"] / 1.2 - error)  # it overshoots by at most 1.2

    mixture = numbers["mixture"]
    assert np.all(mixture["largest"] < mixture["bound"])
    assert mixture["largest"][-1] > 0.8 * mixture["bound"][-1]
    for model in ("Bounded", "MomentBound"):
        assert numbers["anytime"][model]["crossed"] <= numbers["anytime"]["delta"]
        assert numbers["anytime"][model]["largest"] > 1


@pytest.mark.slow
def test_change_of_measure(study):
    numbers = study("change_of_measure")
    identity, processing = numbers["decomposition"], numbers["data_processing"]
    assert_within_error(identity["log_ratio"], identity["formula"], identity["stderr"])
    assert np.all(processing["event_kl"] < processing["history_kl"])
    assert processing["event_kl"][-1] > 1
    variational = numbers["donsker_varadhan"]
    assert variational["supremum"] == pytest.approx(variational["kl"], rel=1e-5)
    assert variational["best_scale"] == 1
    assert variational["best_noisy"] < variational["kl"]


@pytest.mark.slow
def test_heavy_tails(study):
    numbers = study("heavy_tails")
    laws, runs = numbers["close_laws"], numbers["rare_rewards"]
    np.testing.assert_allclose(laws["means"], [0.5, 10], rtol=1e-5)
    np.testing.assert_allclose([laws["kl"], laws["cost"]], -np.log(0.999), rtol=1e-4)
    assert laws["klinf_within_model"][-1] > 500 * laws["kl"]
    assert runs["UCB"]["misled"] > 0.25
    assert runs["KL_inf-UCB"]["misled"] == 0
    assert_clearly_falling(runs["UCB"], runs["KL_inf-UCB"])


def assert_clearly_falling(*cases):
    for worse, better in itertools.pairwise(cases):
        error = np.hypot(worse["stderr"], better["stderr"])
        assert worse["regret"] - better["regret"] > STANDARD_ERRORS * error


@pytest.mark.slow
def test_applications(study):
    numbers = study("applications")
    for name, best in [
        ("headlines", "Thompson"),
        ("treatments", "KLUCB(Bounded)"),
        ("adverts", "KnownValue"),
    ]:
        assert_clearly_falling(*(numbers[name][policy] for policy in ("UCB", "KLUCB", best)))


@pytest.mark.slow
def test_papers(study, tmp_path):
    rows = {row["quantity"]: row for paper in study("papers").values() for row in paper}
    assert len(rows) == 49
    # The paper gives no formula for MOSS, so it is held to an independent rerun of ours.
    moss = rows.pop("Regret, MOSS")
    assert_within_error(moss["ours"], 48.1, moss["stderr"], 0.2)
    for quantity in [quantity for quantity in rows if "weight" in quantity]:
        row = rows.pop(quantity)
        assert abs(row["ours"] - row["published"]) < 0.1  # the paper's last digit
    for row in rows.values():
        errors = row["stderr"], row["published_stderr"]
        assert_within_error(row["ours"], row["published"], *errors, rounding=1e-3)
    table = (tmp_path / "papers.md").read_text(encoding="utf-8")
    assert "mismatch" in next(line for line in table.splitlines() if "MOSS" in line)
