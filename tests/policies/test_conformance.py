"""What every policy must do, users' included."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.engine.loop.run import run_key
from jaxbandits.numerics.streams import as_key, key_words, threefry, word


class Optimist(jb.IndexPolicy):
    bonus: float = 1.0

    def index(self, stats):
        return stats.mean + self.bonus * jnp.sqrt((1 + stats.variance) / stats.pulls)


class WinStay(jb.Policy):
    """It uses `jax.random`, a scatter, and a state that starts as Python numbers."""

    patience: float = 0.5

    def init(self, key, n_arms, horizon):
        return {"key": key, "arm": 0, "wins": jnp.zeros(n_arms), "rounds": 0}, 0

    def step(self, state, reward):
        key, shift = jax.random.split(state["key"])
        other = jax.random.randint(shift, (), 0, len(state["wins"]))
        arm = jnp.where(reward > self.patience, state["arm"], other)
        wins = state["wins"].at[state["arm"]].add(reward)
        return {"key": key, "arm": arm, "wins": wins, "rounds": state["rounds"] + 1}, arm


POLICIES = [
    jb.RoundRobin(),
    jb.Greedy(),
    jb.ExploreThenCommit(5),
    jb.EpsilonGreedy(),
    jb.DecayingEpsilonGreedy(),
    jb.SuccessiveElimination(0.1),
    jb.UCB(),
    jb.KLUCB(),
    jb.KLUCB(batch=0.1),
    jb.KLUCB(models.MomentBound(2, 1)),
    jb.Thompson(),
    jb.IMED(),
    jb.MED(),
    jb.OptimisticGittins(),
    jb.KnowledgeGradient(),
    jb.IDS(),
    jb.RobustUCB(0.6, 1),
    jb.MOSS(),
    jb.UCBTuned(),
    jb.UCBV(),
    jb.BayesUCB(),
    jb.BayesOptimal(),
    jb.Gittins(),
    jb.Boltzmann(0.1),
    jb.SoftElim(0.5),
    jb.TrackAndStop(),
    jb.TopTwo(beta=0.4),
    jb.ExplorationSampling(),
    jb.SuccessiveRejects(),
    jb.SequentialHalving(),
    jb.Rescaled(jb.KLUCB(batch=0.1), -1, 3),  # its sums are exact, in blocks or not
    jb.Allocation(jb.Thompson(), burn_in=4, floor=0.1),
    jb.Allocation(jb.EpsilonGreedy(), power=0.5),
    Optimist(),
    WinStay(),
]
ARMS = jb.Bernoulli([0.55, 0.5, 0.2])
HORIZON = 60  # within the reach of the tables


def test_every_public_policy_is_covered():
    public = {kind for kind in (getattr(jb, name) for name in jb.__all__) if isinstance(kind, type)}
    policies = {kind for kind in public if issubclass(kind, jb.Policy)}
    assert policies - set(map(type, POLICIES)) == {
        jb.Policy,
        jb.Learner,
        jb.IndexPolicy,
        jb.Wrapper,
        jb.Trial,  # which stops, and so has tests of its own
    }


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_policy_conforms(policy):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        result = jb.simulate(policy, ARMS, horizon=HORIZON, runs=32, trace=True)
    arm, reward = np.asarray(result.trace.arm), np.asarray(result.trace.reward)

    # The accounts agree with the trace.
    assert (result.pulls == (arm[..., None] == np.arange(3)).sum(axis=1)).all()
    regret = np.array([0, 0.05, 0.35])[arm].cumsum(axis=1)[:, result.t - 1]
    np.testing.assert_allclose(result.regret, regret, rtol=1e-5)
    np.testing.assert_array_equal(result.reward, reward.cumsum(axis=1)[:, result.t - 1])
    assert (np.diff(result.regret) >= 0).all() and not result.unconverged.any()

    # It meets the rewards that any other policy does.
    turns = jb.simulate(jb.RoundRobin(), ARMS, horizon=3 * HORIZON, runs=32, trace=True)
    for own_arm, own, table in zip(arm, reward, np.asarray(turns.trace.reward), strict=True):
        for a in range(3):
            assert (own[own_arm == a] == table[a::3][: (own_arm == a).sum()]).all()

    # By itself, as a pytree under jit and scan, it makes the engine's choices.
    @jax.jit
    def replay(policy, rewards):
        key = as_key(threefry(run_key(key_words(0), 0, 7), (word(2**32 - 1), word(2**32 - 1))))
        state, first = policy.init(key, 3, HORIZON)
        return jnp.append(first, jax.lax.scan(policy.step, state, rewards)[1][:-1])

    np.testing.assert_array_equal(replay(policy, reward[7]), arm[7])

    leaves, structure = jax.tree.flatten(policy)
    assert all(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves)
    assert repr(jax.tree.unflatten(structure, leaves)) == repr(policy)
    with pytest.raises(AttributeError):
        policy.anything = 1


def test_bound_methods_can_be_jitted():
    policy = jb.UCB(jnp.array(0.5))
    state, arm = jax.jit(policy.init, static_argnums=1)(jax.random.key(0), 2, 10)
    assert jax.jit(policy.step)(state, 1.0)[1] == 1 - arm


def test_feedback_can_be_delayed():
    policy = jb.Rescaled(jb.Greedy(), 0, 10)
    state, _ = policy.init(jax.random.key(0), 3, 100)
    state, early = jax.lax.scan(lambda state, _: policy.choose(state), state, length=40)
    assert set(early.tolist()) == {0, 1, 2}
    for arm, reward in [(2, 3.0), (0, 1.0), (1, 8.0)]:
        state = policy.record(state, arm, reward)
    assert policy.choose(state)[1] == 1
    np.testing.assert_allclose(state.memory.mean, [0.1, 0.8, 0.3], rtol=1e-6)
