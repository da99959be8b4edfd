import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.numerics import induction, tables
from tests.support import reference


def rows(kind):
    return [row for row in reference("optimum") if row["kind"] == kind]


@pytest.mark.parametrize("row", rows("optimal"), ids=lambda row: str(row["horizon"]))
def test_optimal_regret_matches_the_reference(row):
    found = jb.optimal_regret(row["horizon"], row["n_arms"], row["prior"])
    assert found == pytest.approx(row["bayes_regret"], abs=1e-8)


def test_jackos_expected_successes():
    assert 40 - jb.optimal_regret(60) == pytest.approx(38.562343246635564, abs=1e-9)


def test_closed_forms():
    """One round loses E[max] - m. The second stays after a win, and so has the mean 7/12."""
    np.testing.assert_allclose(jb.optimal_regret([[1, 2]]), [[1 / 6, 1 / 4]])
    assert jb.optimal_regret(1, 16) == pytest.approx(16 / 17 - 1 / 2, rel=1e-12)
    assert jb.optimal_regret(10**9, n_arms=1) == 0
    for b in (1e-3, 1e6):  # the larger of two draws from Beta(1, b)
        expected = 1 / (b + 1) - 1 / (2 * b + 1)
        assert jb.optimal_regret(1, prior=(1, b)) == pytest.approx(expected, rel=1e-8)
    normal = (1 / (8e7 + 4) / np.pi) ** 0.5
    assert jb.optimal_regret(1, prior=(1e7, 1e7)) == pytest.approx(normal, rel=1e-6)


def test_threads_change_nothing_and_progress_adds_up(monkeypatch):
    alone, work = induction.best_reward(30, 2, (3, 2)), []
    monkeypatch.setattr(tables, "_LARGE", 1)
    assert induction.best_reward(30, 2, (3, 2)) == alone
    jb.optimal_regret(3, prior=(3, 2), progress=work.append)
    assert work == [3 + 4, 2, 1]  # the records with pulls (0, 2) or (1, 1), (0, 1), and (0, 0)


def test_gittins_indices_match_the_reference():
    for row in rows("gittins_index"):
        found = jb.gittins_index(row["a"], row["b"], row["discount"], row["rounds_left"])
        assert found == pytest.approx(row["index"], abs=2e-7)


def test_gittins_indices_broadcast():
    """With two rounds left, the index is m (1 + γ m') / (1 + γ m), for m' after a win."""
    a, b, discount = np.array([0.5, 1, 7])[:, None, None], np.array([[2], [0.1]]), [0, 0.5, 1]
    mean, later = a / (a + b), (a + 1) / (a + b + 1)
    expected = mean * (1 + discount * later) / (1 + discount * mean)
    np.testing.assert_allclose(jb.gittins_index(a, b, discount, 2), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.optimal_regret(1e12), "reaches horizon 1,170 on 2 arms.*OptimisticGittins"),
        (lambda: jb.optimal_regret([5, 155], 3), "reaches horizon 154 on 3 arms, not 155"),
        (lambda: jb.optimal_regret(2, 17), "at most 16 arms"),
        (lambda: jb.optimal_regret(10.5), "horizon must be a whole number"),
        (lambda: jb.optimal_regret(5, prior=(0, 1)), "prior must each be .* above 0"),
        (lambda: jb.gittins_index(1, 1), "needs rounds_left"),
        (lambda: jb.gittins_index(1, np.nan, 0.9), "b must be"),
        (lambda: jb.gittins_index(1, 1, 1.1), "discount must be"),
        (lambda: jb.gittins_index(1, 1, rounds_left=0), "rounds_left must be"),
        (lambda: jb.gittins_index(1, 1, 0.99999), "the limit is"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
