"""Late feedback against plain loops, independent simulations and published figures."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.engine.loop.run import run_key
from jaxbandits.numerics.streams import Stream, as_key, key_words, threefry, word
from jaxbandits.simulation.requests import job_for
from tests.engine.test_kernel import assert_engines_agree
from tests.engine.test_leaps import assert_same_law
from tests.policies.test_conformance import POLICIES, WinStay
from tests.support import assert_within_error, reference

ARMS, HORIZON, LAST = jb.Bernoulli([0.6, 0.5, 0.3]), 90, 2**32 - 1
LAWS = jb.Exponential([3, 9, 1])


class Remembers(jb.Learner):
    """Its choice depends on the order of its rewards."""

    def start(self, n_arms):
        return jnp.uint32(1)

    def update(self, memory, arm, reward, stream):
        return memory * 31 + (2 * arm + reward.astype(int)).astype("uint32")

    def select(self, memory, now):
        return memory * 7 + 1, memory // 8 % 3


class OnlyListens(Remembers):
    """Only rewards change its memory, which also depends on the draws that come with them."""

    def update(self, memory, arm, reward, stream):
        return super().update(memory, arm, reward, stream) + stream.bits()[0]

    def select(self, memory, now):
        return memory, (memory // 8 + now.t.astype("uint32")) % 3


class OwnChoose(Remembers):
    def choose(self, state):
        state, arm = super().choose(state)
        return state, (arm + 1) % 3


def plain_loop(policy, feedback, run, rewards):
    """The arms chosen, given each arm's rewards."""
    key = run_key(key_words(0), 0, run)
    state, arm = policy.init(as_key(threefry(key, (word(LAST), word(LAST)))), 3, HORIZON)
    choose, record = jax.jit(policy.choose), jax.jit(policy.record)
    delays = np.full((HORIZON, 3), feedback.longest)
    if feedback.is_random:
        own, (n, a) = (
            threefry(key, (word(LAST), word(LAST - 1))),
            np.indices(delays.shape, "uint32"),
        )
        drawn = -np.asarray(LAWS.mean) * np.log(Stream(own, n, a).uniform())
        delays = np.minimum(np.ceil(drawn), feedback.max_delay)
    chosen, waiting = [], []
    for s in range(1, HORIZON + 1):
        n = chosen.count(int(arm))
        chosen.append(int(arm))
        waiting.append((s + delays[n, arm], int(arm), rewards[n, arm]))
        if s in feedback.at if feedback.at else s % feedback.every == 0:
            for _, *play in (each for each in waiting if each[0] <= s):
                state = record(state, *play)
            waiting = [each for each in waiting if each[0] > s]
        state, arm = choose(state)
    return chosen


def assert_is_plain_loop(policy, feedback, runs=13):
    turns = jb.simulate(jb.RoundRobin(), ARMS, horizon=3 * HORIZON, runs=13, trace=True).trace
    result = jb.simulate(policy, ARMS, horizon=HORIZON, runs=runs, trace=True, feedback=feedback)
    for run in (0, runs - 1):
        rewards = np.asarray(turns.reward[run]).reshape(-1, 3)
        arm = np.asarray(result.trace.arm[run])
        assert arm.tolist() == plain_loop(policy, feedback, run, rewards)
        for a in range(3):  # so the rewards are paired with those of instant feedback
            assert (result.trace.reward[run][arm == a] == rewards[: (arm == a).sum(), a]).all()


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "feedback",
    [
        jb.Feedback(every=8),
        jb.Feedback(delay=7),
        jb.Feedback(5, 11),
        jb.Feedback(every=200),
        jb.Feedback(delay=500),
        jb.Feedback(at=[40, 3, 4, 20, 400], delay=3),
        jb.Feedback(delay=LAWS, max_delay=14),
        jb.Feedback(4, LAWS, max_delay=11),
        jb.Feedback(at=[3, 9, 14, 20], delay=LAWS, max_delay=8),
        jb.Feedback(at=[3, 85], delay=LAWS, max_delay=1000),
    ],
    ids=repr,
)
def test_each_schedule_is_a_plain_loop_of_choose_and_record(feedback):
    assert_is_plain_loop(Remembers(), feedback)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "feedback",
    [
        jb.Feedback(4, 12),
        jb.Feedback(4, 16),
        jb.Feedback(every=8),
        jb.Feedback(at=[40, 3, 4, 20, 21, 23, 400], delay=3),
    ],
    ids=repr,
)
def test_snapshots_of_a_memory_are_a_plain_loop(feedback):
    assert_is_plain_loop(OnlyListens(), feedback)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy", [jb.UCB(), jb.KLUCB(), jb.Thompson(), jb.IMED()], ids=repr)
def test_a_batch_of_any_length_takes_little_memory(policy):
    size = {"horizon": 1e9, "feedback": jb.Feedback(1e8, 2e8), "stop": jb.stopping.ZTest()}
    assert job_for(policy, ARMS, **size).trace_info.run_bytes < 2000


@pytest.mark.slow
def test_snapshots_give_the_runs_and_verdicts_of_a_ring(monkeypatch):
    def outcomes():
        class Fresh(jb.UCB):
            """A user's class is traced anew."""

        observe = {
            "heard": lambda run: run.state.recorded,
            "memory": lambda run: run.state.memory.total.value,
        }
        size = {"horizon": 500, "runs": 13, "feedback": jb.Feedback(64, 70)}
        found = jb.simulate(
            Fresh(), jb.Uniform(0, [0.9, 1, 0.8]), stop=jb.stopping.ZTest(), observe=observe, **size
        )
        assert 0 < found.stopped.sum() < 13
        return jax.tree.leaves(found)

    by_snapshots = outcomes()
    monkeypatch.setattr("jaxbandits.engine.loop.delays._only_rewards_change", lambda *_: False)
    for one, other in zip(by_snapshots, outcomes(), strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [p for p in POLICIES if type(p) is not WinStay], ids=repr)
def test_each_policy_is_a_plain_loop(policy):
    if isinstance(policy, jb.SuccessiveRejects | jb.SequentialHalving):
        with pytest.raises(ValueError, match="needs each reward before its next choice"):
            assert_is_plain_loop(policy, jb.Feedback(5, 11))
        return
    assert_is_plain_loop(policy, jb.Feedback(5, 11), runs=2)


def test_a_learners_own_choose_is_used():
    assert_is_plain_loop(OwnChoose(), jb.Feedback(5, 11))


def test_the_default_is_instant_and_a_list_gives_each_arm_its_delay():
    assert job_for(jb.UCB(), ARMS, horizon=9, feedback=jb.Feedback()).feedback is None
    observe = {"heard": lambda run: run.state.memory.pulls}
    late = jb.simulate(
        jb.RoundRobin(), ARMS, horizon=30, feedback=jb.Feedback(delay=[0, 6, 99]), observe=observe
    )
    assert late.observed["heard"][0, -1].tolist() == [10, 8, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", reference("feedback"), ids=lambda row: f"{row['policy']}, {row['every']}"
)
def test_regret_matches_an_independent_simulation(row):
    inner = [jb.Thompson()] * (row["policy"] == "Allocation")
    policy = getattr(jb, row["policy"])(*inner, **row["arguments"])
    delay = jb.Exponential([row["mean_delay"]]) if "mean_delay" in row else row["delay"]
    feedback = jb.Feedback(row["every"], delay, max_delay=row.get("max_delay"))
    runs = 512 if inner else 2048
    result = jb.simulate(
        policy, jb.Bernoulli(row["p"]), horizon=row["horizon"], runs=runs, feedback=feedback
    )
    assert_within_error(result.mean[-1], row["regret"][0], result.stderr[-1], row["regret"][1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:with no GPU")
def test_under_jit_and_in_the_kernel():
    for feedback in (jb.Feedback(3, 4), jb.Feedback(2, LAWS, max_delay=4)):
        size = {"horizon": HORIZON, "runs": 13, "feedback": feedback}
        traced = jax.jit(lambda p, size=size: jb.simulate(p, ARMS, **size).pulls)(jb.UCB())
        np.testing.assert_array_equal(traced, jb.simulate(jb.UCB(), ARMS, **size).pulls)
        assert_engines_agree(jb.UCB(), ARMS, **size)


@pytest.mark.slow
def test_gradients_are_those_of_the_late_regret():
    """With one refresh, after 2 of 10 rounds, the regret is (1 + 8 P(wrong)) × gap."""

    def regret(epsilon, p):
        wins = p[0] * (1 - p[1]) - p[1] * (1 - p[0])
        wrong = 0.5 - (1 - epsilon) * wins / 4  # both arms are seen in half of the runs
        return (p[0] - p[1]) * (1 + 8 * wrong)

    feedback, p = jb.Feedback(at=[2]), jnp.array([0.9, 0.2])
    size = {"horizon": 10, "feedback": feedback}
    found = jb.sensitivity(jb.EpsilonGreedy(0.3), jb.Bernoulli(p), runs=100_000, **size)
    by_epsilon, by_p = jax.grad(regret, (0, 1))(0.3, p)
    assert_within_error(found.regret, regret(0.3, p), found.stderr)
    assert_within_error(found.policy.epsilon, by_epsilon, found.policy_stderr.epsilon)
    assert_within_error(found.arms.p, by_p, found.arms_stderr.p)
    slope = jax.grad(
        lambda e: jb.expected_regret(jb.EpsilonGreedy(e), jb.Bernoulli(p), runs=100_000, **size)
    )
    assert slope(0.3) == pytest.approx(float(found.policy.epsilon), rel=1e-3)
    tuned = jb.tune(
        jb.EpsilonGreedy(0.3), jb.Bernoulli(p), steps=20, runs=100_000, final_runs=100_000, **size
    )
    assert tuned.policy.epsilon < 0.2
    assert_within_error(tuned.regret, regret(tuned.policy.epsilon, p), tuned.stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy, feedback",
    [
        (jb.Thompson(), jb.Feedback(40, 55)),
        (
            jb.Allocation(jb.EpsilonGreedy(), burn_in=50, floor=0.1, power=0.5),
            jb.Feedback(at=[30, 70, 200], delay=45),
        ),
        (jb.Rescaled(jb.SoftElim(0.3), -1, 1), jb.Feedback(25)),
        (jb.Thompson(models.Gaussian(0.5)), jb.Feedback(7, 3)),
    ],
    ids=repr,
)
def test_leaps_have_the_law_of_steps(policy, feedback):
    size = {
        "horizon": 310,
        "runs": 3000,
        "save_at": [11, 100, 105],
        "feedback": feedback,
        "observe": ["pulls", "total"],
    }
    leapt = jb.simulate(policy, ARMS, method="leap", **size)
    stepped = jb.simulate(policy, ARMS, key=1, **size)
    assert (leapt.observed["pulls"].sum(axis=-1) == leapt.t).all()
    for name in ("pulls", "total"):
        gains = (
            np.diff(r.observed[name], axis=1, prepend=0).reshape(3000, -1).T
            for r in (leapt, stepped)
        )
        for columns in zip(*gains, strict=True):
            assert_same_law(*columns)
    again = jb.simulate(policy, ARMS, method="leap", **size | {"save_at": [7]})
    np.testing.assert_array_equal(again.pulls, leapt.pulls)


@pytest.mark.slow
def test_round_robin_leaps_exactly():
    result = jb.simulate(
        jb.RoundRobin(),
        ARMS,
        horizon=1e12,
        method="leap",
        feedback=jb.Feedback(10**10, 7),
        save_at=[5],
        observe="pulls",
    )
    assert result.observed["pulls"][0].tolist() == [
        [2, 2, 1],
        [333_333_333_334] + [333_333_333_333] * 2,
    ]


@pytest.mark.parametrize(
    "policy, feedback, options, message",
    [
        (WinStay(), lambda: jb.Feedback(2), {}, "needs a Learner.*WinStay is not"),
        (jb.Rescaled(WinStay(), 0, 1), lambda: jb.Feedback(2), {}, "WinStay is not"),
        (jb.UCB(), lambda: jb.Feedback(0), {}, "every must be a whole number, at least 1"),
        (jb.UCB(), lambda: jb.Feedback(delay=1.5), {}, "delay must be a whole number"),
        (jb.UCB(), lambda: jb.Feedback(5, at=[3]), {}, "every or at"),
        (jb.UCB(), lambda: jb.Feedback(delay=LAWS), {}, "give max_delay"),
        (jb.UCB(), lambda: jb.Feedback(delay=jb.Gaussian([9]), max_delay=20), {}, "below 0"),
        (jb.UCB(), lambda: jb.Feedback(delay=[1, 2]), {}, "2 laws, and there are 3 arms"),
        (
            jb.UCB(),
            lambda: jb.Feedback(delay=1e8),
            {"horizon": 1e9},
            "134,217,728 rewards.*1,024 MiB",
        ),
        (Remembers(), lambda: jb.Feedback(1e8), {"horizon": 1e9}, "room for 134,217,728 rewards"),
        (jb.UCB(), lambda: jb.Feedback(1e8, 2e8), {"horizon": 2e9}, "up to 2,200,000,001"),
        (jb.UCB(), lambda: 100, {}, "feedback must be such as"),
        (
            jb.UCB(),
            lambda: jb.Feedback(2),
            {"method": "leap"},
            "hold between refreshes.*UCB is not",
        ),
        (jb.DecayingEpsilonGreedy(), lambda: jb.Feedback(2), {"method": "leap"}, "hold between"),
        (
            jb.Thompson(),
            lambda: jb.Feedback(delay=[1, 2, 3]),
            {"method": "leap"},
            "one fixed delay",
        ),
    ],
)
def test_refusals(policy, feedback, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.simulate(policy, ARMS, feedback=feedback(), **{"horizon": 10} | options)
