import sys

import equinox as eqx
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.files.names import Names
from jaxbandits.files.rescaling import fitted
from jaxbandits.files.user_code import import_classes


def parse_policy(text, classes=()):
    return Names(classes).parse(text, jb.Policy)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ucb ", lambda: jb.UCB()),
        ("UCB(0.5)", lambda: jb.UCB(alpha=0.5)),
        ("jb.EpsilonGreedy(epsilon=5e-2)", lambda: jb.EpsilonGreedy(0.05)),
        ("Thompson(prior=(2, 3))", lambda: jb.Thompson(prior=(2, 3))),
        ("Thompson(Gaussian)", lambda: jb.Thompson(models.Gaussian())),
        ("IMED(model=Bernoulli())", lambda: jb.IMED()),
        ("KLUCB(threshold=plus)", lambda: jb.KLUCB(threshold="plus")),
        ("KLUCB(Bounded(-1, 120), 'proved')", lambda: jb.KLUCB(models.Bounded(-1, 120), "proved")),
        (
            "KLUCB(models.MomentBound(7, 0.7), batch=0.1)",
            lambda: jb.KLUCB(models.MomentBound(7, 0.7), batch=0.1),
        ),
        ("Rescaled(UCB(), 0, 10)", lambda: jb.Rescaled(jb.UCB(), 0, 10)),
        ("RobustUCB(7, epsilon=0.7)", lambda: jb.RobustUCB(7, 0.7)),
        ("ExploreThenCommit.from_gap(2.5, 10_000)", lambda: jb.ExploreThenCommit(7)),
    ],
)
def test_text_gives_the_policy_that_python_would(text, expected):
    assert eqx.tree_equal(parse_policy(text), expected())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("UBC", "unknown policy 'UBC' .*allowed: .*KLUCB.*Thompson"),
        ("KL-UCB", "did you mean KLUCB"),
        ("Bernoulli([0.5])", "unknown policy 'Bernoulli'"),
        ("IndexPolicy", "unknown policy"),
        ("KLUCB(Normal)", "unknown model 'Normal'.*Gaussian"),
        ("UCB(alfa=1)", "'alfa'; UCB takes alpha"),
        ("UCB(alpha=1, alpha=2)", "repeated"),
        ("Rescaled(UCB)", "missing.*'low'"),
        ("EpsilonGreedy(-1)", "epsilon must be.*not -1"),
        ("UCB('two')", "alpha must be a number"),
        ("UCB(alpha=", "cannot read"),
        ("", "cannot read"),
        ("UCB(" + "-" * 2000 + "1)", "limit"),
        ("print('hello')", "unknown policy 'print'"),
        ("UCB(abs(-1))", r"plain value, not abs\(-1\)"),
        ("UCB.mro()", "unknown policy"),
    ],
)
def test_bad_text_is_named_and_never_evaluated(text, message):
    with pytest.raises(ValueError, match=message):
        parse_policy(text)


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ("GeneralizedPareto(-1, [2, 1], 0.2)", [1.5, 0.25]),
        ("bernoulli([[0.9, 0.6], [0.1, 0.2]])", [[0.9, 0.6], [0.1, 0.2]]),
        ("jb.concatenate([Poisson([3]), Empirical([[1, 2], [5]])])", [3, 1.5, 5]),
    ],
)
def test_arms_text(text, means):
    np.testing.assert_allclose(Names().parse(text, jb.Arms).means, means)


class Greedy(jb.UCB):
    pass


class Holder(jb.UCB):
    inner: "jb.Policy" = eqx.field(kw_only=True)


class Wide(models.Gaussian):
    pass


def test_a_users_classes_are_known_in_any_case_and_hide_public_ones():
    found = parse_policy("holder(inner=KLUCB(wide(3)))", [Holder, Wide])
    assert eqx.tree_equal(found, Holder(inner=jb.KLUCB(Wide(3))))
    assert type(parse_policy("Greedy", [Greedy])) is Greedy
    assert type(parse_policy("jb.Greedy", [Greedy])) is jb.Greedy
    with pytest.raises(ValueError, match=r"unknown policy 'Holder'.*--import"):
        parse_policy("Holder")
    with pytest.raises(ValueError, match="several of your classes are named Greedy"):
        parse_policy("Greedy", [Greedy, jb.Greedy])
    with pytest.raises(TypeError, match="classes must be a list"):
        Names([jb.UCB()])


def test_files_that_import_each_other_give_each_class_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    first, second = tmp_path / "first_own.py", tmp_path / "second_own.py"
    first.write_text("from jaxbandits import UCB\nclass A(UCB): pass")
    second.write_text("from first_own import A\nclass B(A): pass")
    assert [cls.__name__ for cls in import_classes([first, second, first])] == ["A", "B"]
    second.write_text("x = 1\nx = y")
    with pytest.raises(ValueError, match=r"second_own\.py, line 2: NameError"):
        import_classes([second])


ASSUME_UNIT_RANGE = [
    *("UCB", "SuccessiveElimination", "MOSS", "UCBTuned", "UCBV", "BayesUCB", "SoftElim(1)"),
    *("KLUCB", "IMED", "Thompson", "KLUCB(Bounded)", "Allocation(UCB)"),
    *("ExplorationSampling", "BayesOptimal", "Gittins"),
    *("TrackAndStop", "TopTwo", "MED", "IDS", "KnowledgeGradient", "OptimisticGittins(10)"),
]
ASSUME_NO_UNIT_RANGE = [
    *("RoundRobin", "Greedy", "ExploreThenCommit", "EpsilonGreedy", "DecayingEpsilonGreedy"),
    *("Boltzmann(1)", "RobustUCB(7, 0.7)", "Rescaled(UCB, 0, 5)"),
    *("KLUCB(Gaussian)", "IMED(Bounded(0, 120))", "SuccessiveRejects", "SequentialHalving"),
    "Trial",
]


def test_every_public_policy_is_classed_by_its_range():
    classed = {type(parse_policy(text)) for text in ASSUME_UNIT_RANGE + ASSUME_NO_UNIT_RANGE}
    public = (getattr(jb, name) for name in jb.__all__ if name[0].isupper())
    policies = {cls for cls in public if issubclass(cls, jb.Policy)}
    assert policies - classed == {jb.Policy, jb.Learner, jb.IndexPolicy, jb.Wrapper}


@pytest.mark.parametrize("text", ASSUME_UNIT_RANGE + ASSUME_NO_UNIT_RANGE)
def test_only_policies_for_the_unit_range_are_rescaled_and_only_outside_it(text):
    policy = parse_policy(text)
    assert fitted(policy, 0.2, 1) is policy
    expected = jb.Rescaled(policy, -3, 0.5) if text in ASSUME_UNIT_RANGE else policy
    assert eqx.tree_equal(fitted(policy, -3, 0.5), expected)


def test_constant_rewards_get_a_range_that_holds_them():
    assert eqx.tree_equal(fitted(jb.UCB(), 5, 5), jb.Rescaled(jb.UCB(), 0, 5))
