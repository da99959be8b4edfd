"""Reading a sweep: what each form means, and the error for each fault. Nothing is played."""

import re

import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits.sweeps.plan import Plan
from tests.sweeps.shared import SETTINGS, TEXT


def plan(**settings):
    return Plan.read(SETTINGS, **settings)


def test_a_gap_and_a_number_of_arms():
    arms = {"family": "Bernoulli", "p": {"gap": [0.1, 0.3], "best": 0.9}, "n_arms": [2, 3]}
    read = plan(arms=arms, policies=["UCB"])
    assert [axis.name for axis in read.axes] == ["n_arms", "gap"]
    two, three = (part.job for part in read.parts)
    np.testing.assert_allclose(two.arms.p, [[0.9, 0.8], [0.9, 0.6]])
    np.testing.assert_allclose(three.arms.p, [[0.9, 0.8, 0.8], [0.9, 0.6, 0.6]])
    assert [*two.instances, *three.instances] == [0, 1, 2, 3]


def test_listed_instances_of_unlike_sizes_keep_their_numbers():
    read = plan(arms={"family": "Bernoulli", "p": [[0.1, 0.2], [0.3, 0.4, 0.5], [0.6, 0.7]]})
    two, three = read.parts
    assert (two.cells.tolist(), two.job.instances.tolist()) == ([0, 2, 3, 5], [0, 2, 0, 2])
    assert (three.cells.tolist(), three.job.instances.tolist()) == ([1, 4], [1, 1])
    np.testing.assert_allclose(two.job.arms.p[:, 0], [0.1, 0.6, 0.1, 0.6])
    np.testing.assert_allclose(two.job.policy.alpha, [0.5, 0.5, 2, 2])


def test_a_prior_has_its_law_and_draws_that_stay_put():
    def drawn(seed=0, instances=500):
        p = {"prior": "Uniform", "low": 0.2, "high": 0.6}
        arms = {"family": "Bernoulli", "p": p, "n_arms": 4, "instances": instances}
        return np.asarray(plan(arms=arms, seed=seed, policies=["UCB"]).parts[0].job.arms.p)

    means = drawn()
    assert scipy.stats.kstest(means.ravel(), scipy.stats.uniform(0.2, 0.4).cdf).pvalue > 1e-4
    np.testing.assert_allclose(drawn(instances=2), means[:2], rtol=1e-6)
    assert (drawn(seed=1) != means).all()


def test_axes_of_one_name_move_together():
    noise = {"axis": "noise", "values": [1, 2]}
    read = plan(
        arms={"family": "Gaussian", "mean": [[1, 0], [3, 0]], "std": noise},
        policies=[{"name": "KLUCB", "model": {"name": "Gaussian", "std": noise}}],
    )
    assert [axis.name for axis in read.axes] == ["noise", "instance"]
    [(_, _, job)] = read.parts
    np.testing.assert_array_equal(job.arms.std.ravel(), [1, 1, 2, 2])
    np.testing.assert_array_equal(job.policy.model.std, [1, 1, 2, 2])
    np.testing.assert_array_equal(job.arms.mean[:, 0], [1, 3, 1, 3])


def test_a_gap_paired_with_the_horizon():
    p = {"best": 0.5, "gap": {"axis": "horizon", "values": [0.1, 0.01]}}
    read = plan(horizon=[1e2, 1e4], arms={"family": "Bernoulli", "n_arms": 2, "p": p})
    assert read.shape == (2, 2)
    found = [(part.job.horizon, part.job.arms.gaps[0, 1]) for part in read.parts]
    np.testing.assert_allclose(found, [(100, 0.1), (10_000, 0.01)], rtol=1e-5)


def test_static_settings_models_and_priors_are_axes():
    read = plan(
        policies=[
            {"name": "KLUCB", "threshold": ["log", "plus"], "model": ["Bernoulli", "Gaussian"]},
            {"name": "Thompson", "prior": [[1, 2], [3, 4]]},
            {"name": "Rescaled", "policy": {"name": "UCB", "alpha": [1, 2]}, "low": 0, "high": 2},
        ]
    )
    *static, thompson, rescaled = (part.job.policy for part in read.parts)
    assert [(type(policy.model).__name__, policy.threshold) for policy in static] == [
        (model, threshold) for model in ("Bernoulli", "Gaussian") for threshold in ("log", "plus")
    ]
    np.testing.assert_array_equal(thompson.prior, [[1, 1, 3, 3], [2, 2, 4, 4]])
    np.testing.assert_array_equal(rescaled.policy.alpha, [1, 1, 2, 2])
    assert np.concatenate([part.cells for part in read.parts]).tolist() == list(range(16))


@pytest.mark.parametrize(
    ("arms", "means"),
    [
        ({"family": "Empirical", "samples": [[[1, 2], [6]], [[3], [4, 6]]]}, [[1.5, 6], [3, 5]]),
        ({"family": "Discrete", "values": [0, 4], "probs": [[0.5, 0.5], [1, 0]]}, [2, 0]),
        ({"parts": [{"family": "Bernoulli", "p": [0.5]}, jb.Poisson([3])]}, [0.5, 3]),
    ],
)
def test_other_arms(arms, means):
    np.testing.assert_allclose(plan(arms=arms, policies=["UCB"]).parts[0].job.arms.means, means)


class Coins(jb.Bernoulli):
    pass


class Mine(jb.Thompson):
    pass


class Wide(jb.models.Gaussian):
    pass


def test_a_users_classes_by_name_in_any_case():
    policies = [{"name": "mine", "model": "Wide(3)", "prior": [0, 2], "label": "a\xa0b"}, "Mine()"]
    for arms in ({"family": "coins", "p": [0.5, 0.25]}, "Coins([0.5, 0.25])"):
        read = plan(arms=arms, policies=policies, classes=[Coins, Mine, Wide])
        job = read.parts[0].job
        assert [type(x) for x in (job.arms, job.policy, job.policy.model)] == [Coins, Mine, Wide]
        assert (job.policy.model.std, job.policy.prior) == (3, (0, 2))
    with pytest.raises(ValueError, match="unknown family 'Coins'"):
        plan(arms=arms)


def test_the_keys_for_tables_and_for_minimizing(tmp_path):
    (tmp_path / "deaths.csv").write_text("A,B\n1,\n1,1\n1,0\n0,0\n")
    arms = {"data": tmp_path / "deaths.csv", "wide": True}
    with pytest.raises(ValueError, match=r'line 2.*missing = "zero"'):
        plan(arms=arms)
    arms["missing"] = "zero"
    for read in (plan(arms=arms | {"minimize": True}), plan(arms=arms, minimize=True)):
        assert read.parts[0].job.arms.gaps.tolist() == [[0.5, 0]] * 2
        assert read.instances[0][1].means.tolist() == [[0.75, 0.25]]
    with pytest.raises(ValueError, match=r"arms\.minimize: expected true or false"):
        plan(arms=arms | {"minimize": "false"})


def test_spaced_axes_and_labels():
    alpha = {"linspace": [0.1, 0.4, 4]}
    policies = [{"name": "UCB", "alpha": alpha, "label": "many"}, {"name": "UCB", "alpha": 1}]
    read = plan(horizon={"geomspace": [10, 1000, 5]}, policies=[*policies, "UCB"])
    assert read.horizons == [10, 32, 100, 316, 1000]
    assert list(read.policies) == ["many", "UCB(alpha=1)", "UCB"]
    assert read.own_axes["many"][0].labels == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "top level: unknown key 'horizn' (did you mean horizon?); allowed:"),
        ("horizon = 300", "", "horizon is missing"),
        ("300", "10.5", "horizon: it must be a whole number, at least 1, not 10.5"),
        ("300", "[5, 5]", "horizon: 5 is listed twice"),
        ("300", "1e10", 'method = "leap" reaches'),
        ("300", "10,000", "not valid TOML"),
        ("40", "true", "runs: expected a whole number from 1"),
        ("40", "1e9", "bytes of results, and the limit is"),
        ("seed = 0", 'method = "jump"', "method: expected 'step' or 'leap', not 'jump'"),
        ("seed = 0", "save_at = [301]", "save_at: 301 is past the horizon"),
        (
            "Bernoulli",
            "Bernouli",
            "arms.family: unknown family 'Bernouli' (did you mean Bernoulli?)",
        ),
        ("p =", "means =", "arms: unknown key 'means'; allowed: family, n_arms, instances, p"),
        ("p =", "n_arms = 3\np =", "arms.n_arms: it goes with"),
        ("0.8", "1.2", "arms: Bernoulli: p must be a finite number, at least 0 and at most 1"),
        ("0.8", '"0,8"', "arms.p[1]: expected a number, not '0,8'"),
        ("0.8", "true", "arms.p[1]: expected a number, not True"),
        ("[[policies]]", "[policies]", "head each one with [[policies]]"),
        ("UCB", "ucb1", "policies[0].name: unknown policy 'ucb1' (did you mean UCB?)"),
        ("alpha", "alhpa", "policies[0]: unknown key 'alhpa' (did you mean alpha?)"),
        ("alpha", "seed", "seed belongs above the file's first [table]"),
        ("2.0]", "-1]", "policies[0]: UCB: alpha must be a finite number, at least 0, not -1"),
        ("2.0]", "nan]", "not nan"),
        ("[0.5, 2.0]", "[]", "policies[0].alpha: an axis takes 1 to"),
        ("[0.5, 2.0]", "[[1, 2]]", "policies[0].alpha[0]: expected one number"),
        ("[0.5, 2.0]", "{ linspace = [0, 1, 1e15] }", "at most 1,000,000 values"),
        ("[0.5, 2.0]", '{ axis = "run", values = [1] }', "the results use the name run"),
        ("[0.5, 2.0]", '{ axis = "instance", values = [1] }', "with 2 values and not 1"),
        ('"UCB"\nalpha = [0.5, 2.0]', '"KLUCB"\nthreshold = ["log", "x"]', "threshold must be in"),
    ],
)
def test_a_fault_names_its_place_and_nothing_is_written(file, old, new, message):
    file.write_text(TEXT.replace(old, new, 1))
    with pytest.raises(ValueError, match=f"sweep.toml: .*{re.escape(message)}"):
        jb.sweep(file, file.parent / "out")
    assert not (file.parent / "out").exists()


def test_faults_that_span_tables():
    gaussian = {"family": "Gaussian", "mean": [1, 0], "std": {"values": [1, 2]}}
    with pytest.raises(ValueError, match=r"^Thompson: .*Rescaled"):
        plan(arms=gaussian, policies=["UCB", "Thompson"])
    with pytest.raises(ValueError, match=r"arms\.std has an axis named std too"):
        plan(
            arms=gaussian, policies=[{"name": "IMED", "model": {"name": "Gaussian", "std": [1, 2]}}]
        )
    with pytest.raises(ValueError, match=r"^Thompson: .*leap"):
        plan(method="leap", policies=["Thompson"])
    with pytest.raises(ValueError, match="4,000,000 cells, and the limit is 1,000,000"):
        values = {"linspace": [0, 1, 2000]}
        arms = gaussian | {"std": values}
        plan(arms=arms, policies=[{"name": "UCB", "alpha": values}])


def test_a_file_saved_on_windows(file):
    file.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Plan.read(file).shape == (2, 2)
    file.write_bytes(TEXT.encode("utf-16"))
    with pytest.raises(ValueError, match="must be saved as UTF-8"):
        Plan.read(file)
