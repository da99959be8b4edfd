"""A subclass or a wrapper keeps its policy's powers, and no shortcut passes its overrides by."""

import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.files.rescaling import fitted
from jaxbandits.gradients import estimators
from tests.support import assert_within_error

ARMS, HORIZON = jb.Bernoulli([0.9, 0.6]), 20
SIZE = {"horizon": HORIZON, "runs": 4}
FEATURES = {
    "simulate": lambda p: jb.simulate(p, ARMS, **SIZE, observe=["probabilities"]).observed,
    "leap": lambda p: jb.simulate(p, ARMS, **SIZE, method="leap").regret,
    "record_indices": lambda p: jb.record_indices(p, ARMS, horizon=HORIZON),
    "exact_regret": lambda p: jb.exact_regret(p, ARMS, horizon=HORIZON),
    "fluid_regret": lambda p: jb.fluid_regret(p, ARMS, horizon=HORIZON),
    "support": lambda p: jb.simulate(p, jb.Uniform([0, -1], 1), horizon=1).t,
}


class Plain(jb.Wrapper):
    pass


def bare(policy):
    fields = {
        field.name: getattr(policy, field.name)
        for field in dataclasses.fields(policy)
        if field.init
    }
    return type("Mine", (type(policy),), {})(**fields)


def outcome(feature, policy):
    """Its arrays, or how it refuses."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            return jax.tree.leaves(FEATURES[feature](policy))
    except (TypeError, ValueError, NotImplementedError, UserWarning) as refusal:
        return type(refusal)


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        jb.UCB(),
        jb.Thompson(),
        *(jb.KLUCB(), jb.KLUCB(batch=0.5), jb.IMED(), jb.UCBV(), jb.Greedy(), jb.RoundRobin()),
        *(jb.ExploreThenCommit(3), jb.SuccessiveElimination(0.1), jb.EpsilonGreedy()),
        *(jb.SoftElim(0.5), jb.RobustUCB(1, 1)),
    ],
    ids=repr,
)
def test_a_bare_subclass_and_an_idle_wrapper_are_the_policy(policy):
    twins = bare(policy), jb.Rescaled(policy, 0, 1)
    for feature in FEATURES:
        expected = outcome(feature, policy)
        for found in (outcome(feature, twin) for twin in twins):
            if isinstance(expected, type):
                assert found is expected, feature
            else:
                assert len(found) == len(expected), feature
                for pair in zip(found, expected, strict=True):
                    np.testing.assert_allclose(*pair, 1e-5, 1e-6, err_msg=feature)

    planned = list(estimators.plan(policy, ARMS).values())
    for twin in (bare(policy), Plain(policy)):
        assert list(estimators.plan(twin, ARMS).values()) == planned
        assert (fitted(twin, 0, 9) is twin) == (fitted(policy, 0, 9) is policy)
    assert list(estimators.plan(twins[1], ARMS).values())[:-3] == planned[:-1]


@pytest.mark.slow
def test_ucbs_powers_are_not_merely_lost_alike():
    assert not any(isinstance(outcome(feature, Plain(jb.UCB())), type) for feature in FEATURES)
    assert isinstance(fitted(bare(jb.UCB()), 0, 9), jb.Rescaled)


def worst_arm(parent, *arguments):
    return parent(*arguments)[0], jnp.int32(1)


def committed_to_worst(parent, state):
    return parent(state)[0]._replace(arm=jnp.int32(1)), jnp.int32(1)


def ruined(memory):
    return memory.record(jnp.int32(0), jnp.float32(-99))


# Each override, given its parent's method, makes the policy prefer the worse arm.
OVERRIDES = {
    "start": lambda parent, n_arms: ruined(parent(n_arms)),
    "update": lambda parent, memory, arm, _, stream: parent(memory, arm, 1.0 * (arm == 1), stream),
    "record": lambda parent, state, arm, _: parent(state, arm, 1.0 * (arm == 1)),
    "step": lambda parent, state, _: parent(state, 1.0 * (state.arm == 1)),
    "select": worst_arm,
    "choose": committed_to_worst,
    "scores": lambda parent, memory, now: (memory, jnp.arange(2.0)),
    "index": lambda parent, stats: jnp.arange(2.0) - stats.pulls / 1e4,
    "level": lambda parent, pulls, t, horizon: jnp.arange(2.0) * 99 / pulls,
    "translate": lambda parent, reward: 1 - reward,
}


def overriding(base, method):
    def override(self, *arguments):
        return OVERRIDES[method](lambda *given: getattr(base, method)(self, *given), *arguments)

    return type("Contrary", (base,), {method: override})


def own_steps(policy, runs, horizon):
    """Regret by the policy's own `init` and `step`, with rewards from outside the engine."""

    def run(key):
        def play(carry, key):
            state, arm = carry
            return policy.step(state, jax.random.bernoulli(key, ARMS.p[arm]).astype(float)), arm

        start = policy.init(jax.random.fold_in(key, 2**31), 2, horizon)
        return 0.3 * jax.lax.scan(play, start, jax.random.split(key, horizon))[1].sum()

    return jb.Estimate.over_runs(
        jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), runs)), 0
    )


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "base, arguments, method",
    [
        *((jb.UCB, {"alpha": 0.1}, name) for name in list(OVERRIDES)[:8]),
        *(
            (jb.KLUCB, {"batch": 0.1}, name)
            for name in ("update", "record", "select", "scores", "level")
        ),
        *((jb.Wrapper, {"policy": jb.KLUCB(batch=0.1)}, name) for name in ("update", "translate")),
        *((jb.Wrapper, {"policy": jb.UCB(0.1)}, name) for name in ("step", "select", "translate")),
        (jb.Thompson, {}, "update"),
        (jb.ExploreThenCommit, {"pulls_per_arm": 2}, "update"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_an_override_is_used_or_refused(base, arguments, method):
    policy, size = overriding(base, method)(**arguments), {"horizon": 60, "runs": 12}
    expected = own_steps(policy, 200, 60)
    assert expected.mean > 9  # more than uniform play loses, so the parent's numbers would show
    stepped = jb.simulate(policy, ARMS, **size)
    assert_within_error(stepped.mean[-1], expected.mean, expected.stderr * (200 / 12 + 1) ** 0.5)

    def chance_of_worse():
        seen = jb.simulate(policy, ARMS, **size, observe=["probabilities"]).observed
        return 0.3 * seen["probabilities"][..., 1].sum(axis=-1).mean()

    for regret in (
        lambda: jb.simulate(policy, ARMS, **size, method="leap").mean[-1],
        lambda: jb.exact_regret(policy, ARMS, horizon=60),
        lambda: jb.fluid_regret(policy, ARMS, horizon=60),
        chance_of_worse,
    ):
        try:
            assert regret() > 9
        except (TypeError, ValueError, NotImplementedError) as refusal:
            assert "Contrary" in str(refusal) or "KLUCB" in str(refusal)
    if method != "translate":
        planned = estimators.plan(policy, ARMS)
        assert all(planned[path] != "score" for path in planned if path.startswith("policy"))


def test_the_listed_subclasses_of_klucb():
    class Flipped(jb.KLUCB):
        def update(self, memory, arm, reward, stream):
            return super().update(memory, arm, 1 - reward, stream)

    class Lowest(jb.KLUCB):
        def scores(self, memory, now):
            return memory, -memory.mean

    pulls = jb.simulate(Flipped(batch=0.1), ARMS, horizon=500, runs=12).pulls.mean(axis=0)
    assert pulls[0] < 30
    with pytest.raises(TypeError, match=r"overrides a method of KLUCB \(scores\)"):
        jb.fluid_regret(Lowest(), ARMS, horizon=500)
    with pytest.raises(TypeError, match="an index, which KLUCB never calls"):
        type("Indexed", (jb.KLUCB,), {"index": lambda self, stats: stats.mean})()


def test_a_wrapper_keeps_a_check_and_a_plain_learner_does_not():
    class Holder(jb.Learner):
        inner: jb.Learner

        def start(self, n_arms):
            return self.inner.start(n_arms)

        def update(self, memory, arm, reward, stream):
            return self.inner.update(memory, arm, reward / 100, stream)

        def select(self, memory, now):
            return self.inner.select(memory, now)

    class Clipped(jb.Wrapper):
        def translate(self, reward):
            return jnp.clip(reward / 100, 0, 1)

    arms = jb.Gaussian([60, 70], 10)
    with pytest.raises(ValueError, match=r"needs rewards in \[0, 1\]"):
        jb.simulate(Plain(jb.Thompson()), arms, horizon=9)
    runs = [jb.simulate(kind(jb.Thompson()), arms, **SIZE).pulls for kind in (Holder, Clipped)]
    np.testing.assert_array_equal(*runs)


def test_a_wrapper_round_a_plain_policy():
    class Stay(jb.Policy):
        def init(self, key, n_arms, horizon):
            return 0, 0

        def step(self, state, reward):
            arm = jnp.where(reward > 0.5, state, 1 - state)
            return arm, arm

    pulls = jb.simulate(jb.Rescaled(Stay(), 0, 10), jb.Uniform([1, 9], [1, 9]), horizon=9).pulls
    assert pulls.tolist() == [[1, 8]]
    with pytest.raises(TypeError, match="overrides update, but Stay plays by methods of its own"):
        overriding(jb.Wrapper, "update")(Stay())


@pytest.mark.slow
def test_rescaling_reaches_leaps_and_closed_forms():
    """UCB on rewards squeezed fourfold about 1/2 is UCB with sixteen times its alpha."""
    squeezed, wider = jb.Rescaled(jb.UCB(0.01), -1.5, 2.5), jb.UCB(0.16)
    for regret in (jb.exact_regret, jb.fluid_regret):
        np.testing.assert_allclose(
            *(regret(p, ARMS, horizon=HORIZON) for p in (squeezed, wider)), 1e-3
        )
    leapt = jb.simulate(squeezed, ARMS, horizon=HORIZON, runs=5000, method="leap")
    assert_within_error(
        leapt.mean[-1], jb.exact_regret(wider, ARMS, horizon=HORIZON), leapt.stderr[-1]
    )
    with pytest.raises(ValueError, match="rewards other than 0 and 1"):
        jb.exact_regret(jb.Rescaled(jb.Thompson(), -1, 2), ARMS, horizon=HORIZON)


BONUS = {"size": 0.0}


class ReadsGlobal(jb.IndexPolicy):
    def index(self, stats):
        return jnp.arange(2.0) * BONUS["size"] - stats.pulls / 1e3


@pytest.mark.slow
def test_a_changed_global_or_closure_is_never_played_by_the_old_program(monkeypatch):
    for size, pulls in [(1.0, [1, 9]), (-1.0, [9, 1]), (1.0, [1, 9])]:
        monkeypatch.setitem(BONUS, "size", size)
        result = jb.simulate(
            ReadsGlobal(), ARMS, horizon=10, observe={"x": lambda run: BONUS["size"]}
        )
        assert result.pulls.tolist() == [pulls] and (result.observed["x"] == size).all()
        assert jb.exact_regret(ReadsGlobal(), ARMS, horizon=10) == pytest.approx(0.3 * pulls[1])
        traced = jax.jit(lambda: jb.simulate(ReadsGlobal(), ARMS, horizon=10).pulls)
        assert traced().tolist() == [pulls]
