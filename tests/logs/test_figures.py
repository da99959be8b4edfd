"""The report's numbers, against reference values and plain float64."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.logs import checks, replay
from tests.logs.made_up import analyzed, as_log, thompson
from tests.support import assert_within_error, reference

ROWS = reference("logs")
REPORTS, P_VALUES = ([row for row in ROWS if row["kind"] == x] for x in ("report", "p_value"))


@pytest.mark.slow_after_first
@pytest.mark.parametrize("row", REPORTS)
def test_reference_reports(row):
    report = analyzed(row["successes"], row["trials"])
    arms, winner = report.arms, row["winner"]
    assert report.winner == (None if winner is None else "ABCD"[winner])
    assert arms.n.tolist() == row["trials"] and report.p_value is None
    np.testing.assert_allclose(arms[["low", "high"]], row["interval"], atol=1e-7)
    differences = arms[["difference_low", "difference_high"]]
    np.testing.assert_allclose(differences, [[0, 0], *row["difference_interval"]], atol=1e-7)
    for name in "probability_best", "next_share":
        np.testing.assert_allclose(arms[name], row["probability_best"], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("row", P_VALUES, ids=lambda row: row["policy"])
def test_reference_p_values(row):
    """How each arm's trials and wins fell among the batches changes no p-value."""
    arms = np.repeat([0, 1], row["trials"])
    wins = np.concatenate(
        [np.arange(n) < s for s, n in zip(row["successes"], row["trials"], strict=True)]
    )
    days = np.repeat(range(len(row["batches"])), row["batches"])
    log = pd.DataFrame({"arm": arms, "won": wins, "day": days})
    report = jb.analyze(
        log, arm="arm", reward="won", batch="day", policy=getattr(jb, row["policy"])()
    )
    assert_within_error(report.p_value, *row["p_value"], report.p_value_stderr)
    assert report.p_value_stderr == pytest.approx(math.sqrt(row["p_value"][0] / 1e4), rel=0.2)
    assert report.follows_policy is (row["policy"] == "RoundRobin")


def statistic(wins, trials):
    pooled = wins.sum(-1, keepdims=True) / trials.sum(-1, keepdims=True)
    expected = trials * pooled, trials * (1 - pooled)
    return np.sum(special.rel_entr([wins, trials - wins], expected), axis=(0, -1))


@pytest.mark.slow
def test_one_log_in_twenty_from_equal_arms_is_significant():
    """In unequal batches. Logs with as many wins in all have the same replays."""
    sizes, logs, replays = [150, 900, 60, 500, 240], 4000, 2000
    wins, trials = thompson([0.02, 0.02], sizes, logs)
    seen, totals = statistic(wins.sum(axis=1), trials.sum(axis=1)), wins.sum(axis=(1, 2))
    p_values = np.zeros(logs)
    for total, first in zip(*np.unique(totals, return_index=True), strict=True):
        log = as_log(wins[first], trials[first])
        job = replay.replay_job(jb.Thompson(), log, log.size, replays, key=int(total))
        found = replay.statistics(models.Bernoulli(), *replay.replayed(job))
        p_values[totals == total] = np.mean(found >= seen[totals == total, None] - 1e-9, axis=1)
    assert job.method == "leap" and job.feedback.at == tuple(np.cumsum(sizes))
    for level in 0.05, 0.5:
        assert_within_error(np.mean(p_values < level), level, math.sqrt(level * (1 - level) / logs))


@pytest.mark.slow
def test_the_checks_are_quiet_on_sound_logs():
    """The plan is the share of Thompson's draws for a second batch, as for a policy that steps."""
    sizes, logs, random = [60] * 20, 100, np.random.default_rng(1)
    alarms = 0
    for rates in [0.01, 0.01, 0.02], [0.5, 0.5, 0.4]:
        for wins, trials in zip(*thompson(rates, sizes, logs), strict=True):
            log, before = as_log(wins, trials), [x.cumsum(0) - x for x in (wins, trials - wins)]
            chosen = random.beta(*np.add(before, 1), (60, *wins.shape)).argmax(axis=-1)
            planned = np.sum(chosen[..., None] == np.arange(3), axis=0)
            alarms += checks.drift(log) is not None
            alarms += checks.departure(log, np.arange(20), planned, True) is not None
    assert alarms <= stats.binom.isf(1e-4, 4 * logs, checks.FALSE_ALARMS)


def test_drift_and_running_totals_are_noted():
    report = analyzed([[50, 52], [48, 55], [52, 47], [49, 110], [51, 104], [47, 99]], 1000)
    assert report.drifts and "'B' is 5.1% in batches '1' to '3'" in report.notes[0]
    report = analyzed(np.outer(range(1, 7), [5, 6]), np.outer(range(1, 7), [100, 100]))
    assert not report.drifts and "running totals" in report.notes[0]


def test_the_history_is_each_days_report():
    wins, trials = (x[0] for x in thompson([0.1, 0.3], [50, 30, 70], 1))
    history = analyzed(wins, trials).history
    for day in 1, 2, 3:
        shown, then = history[history.batch == day], analyzed(wins[:day], trials[:day]).arms
        for name in "n", "mean", "low", "high":
            np.testing.assert_allclose(shown[name], then[name])
        np.testing.assert_allclose(shown.share, trials[day - 1] / trials[day - 1].sum())


def test_smaller_is_better():
    found, turned = analyzed([30, 90], 300, minimize=True), analyzed([30, 90], 300)
    assert (found.winner, turned.winner) == ("A", "B")
    pd.testing.assert_frame_equal(found.arms.iloc[:, :7], turned.arms.iloc[:, :7])
    np.testing.assert_allclose(found.arms.next_share, turned.arms.next_share[::-1], atol=1e-6)


def test_an_arm_with_no_data_is_an_arm():
    report = analyzed([900, 0], [1000, 0])
    assert report.winner is None and report.contenders == ("A", "B")
    assert report.arms.loc["B", ["n", "low", "high"]].tolist() == [0, 0, 1]
    assert report.arms.next_share["B"] == pytest.approx(1 - 901 / 1002)
    first_day = analyzed([0, 0], 0, policy=jb.Thompson())
    assert first_day.p_value is None and "no outcomes" in str(first_day)
    np.testing.assert_allclose(first_day.arms.next_share, 0.5)


def rewards_of(samples):
    arms = np.repeat(range(len(samples)), list(map(len, samples)))
    return pd.DataFrame({"arm": arms, "x": np.concatenate(samples)})


@pytest.mark.slow
def test_gaussian_rewards_at_an_offset():
    random, std = np.random.default_rng(0), 2.0
    samples = [random.normal(1e7 + gap, std, n) for gap, n in [(0, 400), (1.5, 900)]]
    report = jb.analyze(rewards_of(samples), arm="arm", reward="x", model=models.Gaussian(std))
    n, gap = np.array([400, 900]), samples[1].mean() - samples[0].mean()
    reach = std * np.sqrt(2 * (math.log(2 / 0.05) + 2 * np.log1p(n) + 1) / n)
    np.testing.assert_allclose(report.arms.high - report.arms["mean"], reach, rtol=1e-6)
    threshold, spread = (
        math.log(2 / 0.05) + 4 * math.log1p(n.sum() / 2) + 2,
        std * np.sum(1 / n) ** 0.5,
    )
    assert report.arms.difference_low[1] == pytest.approx(gap - spread * math.sqrt(2 * threshold))
    assert report.winner == 1 and report.arms.difference_low[1] > 0
    log = rewards_of([samples[0], []])
    report = jb.analyze(log, arm="arm", reward="x", model=models.Gaussian(std), arms=[0, 1])
    np.testing.assert_array_equal(
        report.arms[["probability_best", "next_share"]], [[1, 0], [np.nan, 1]]
    )


@pytest.mark.slow
def test_bounded_rewards_against_a_plain_dual():
    random = np.random.default_rng(0)
    samples = [100 * random.beta(a, 4, n) for a, n in [(1, 150), (4, 250)]]
    report = jb.analyze(rewards_of(samples), arm="arm", reward="x", model=models.Bounded(0, 100))

    def cost(values, mean):
        """N KL_inf, for a mean on either side."""
        end = 100 if mean > values.mean() else 0

        def dual(share):
            return -np.log1p(-share * (values - mean) / (end - mean)).sum()

        return -optimize.minimize_scalar(dual, bounds=(0, 1), options={"xatol": 1e-10}).fun

    for values, (_, arm) in zip(samples, report.arms.iterrows(), strict=True):
        threshold = math.log(2 / 0.05) + math.log1p(len(values)) + 1
        assert [cost(values, arm.low), cost(values, arm.high)] == pytest.approx(
            [threshold] * 2, 1e-4
        )
    least, (low, high) = report.arms.difference_low[1], report.arms["mean"]
    joint = optimize.minimize_scalar(
        lambda q: cost(samples[0], q) + cost(samples[1], q + least), bounds=(low, high - least)
    )
    assert joint.fun == pytest.approx(math.log(2 / 0.05) + 2 * math.log1p(200) + 2, 1e-4)
    assert report.winner == 1 and report.arms.next_share[1] == report.arms.probability_best[1] == 1
