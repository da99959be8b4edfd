"""A user's learner that gives its choice works wherever a built-in one does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxbandits as jb
from tests.support import assert_within_error

ARMS = jb.Bernoulli([0.8, 0.5, 0.2])


class Softmax(jb.Learner):
    sharpness: float = 2.0
    rate: float = 0.5

    def start(self, n_arms):
        return jnp.zeros(n_arms)

    def update(self, memory, arm, reward, stream):
        return memory.at[arm].add(self.rate * (reward - memory[arm]))

    def choice(self, memory, now):
        return memory, jb.choices.Weighted(jnp.exp(self.sharpness * memory))


class Stated(jb.Learner):
    """The same law, by `select` and `probabilities`."""

    def start(self, n_arms):
        return jnp.zeros(n_arms)

    def update(self, memory, arm, reward, stream):
        return memory.at[arm].add(0.5 * (reward - memory[arm]))

    def select(self, memory, now):
        return memory, jax.random.categorical(now.stream.jax_key(), 2 * memory)

    def probabilities(self, state):
        return jax.nn.softmax(2 * state.memory)


def plain_regret(rounds, sharpness=2.0, floor=0.0, memory=(0.0, 0.0, 0.0)):
    """By summing over every history, in float64."""
    if not rounds:
        return 0.0
    chances, total = floor + (1 - 3 * floor) * special.softmax(sharpness * np.array(memory)), 0
    for arm, p in enumerate([0.8, 0.5, 0.2]):
        total += chances[arm] * (0.8 - p)
        for reward, chance in (1, p), (0, 1 - p):
            after = [(x + reward) / 2 if n == arm else x for n, x in enumerate(memory)]
            total += chances[arm] * chance * plain_regret(rounds - 1, sharpness, floor, after)
    return total


def test_its_probabilities():
    state, _ = Softmax().init(jax.random.key(0), 3, 10)
    found = Softmax().probabilities(Softmax().record(state, 1, 1.0))
    np.testing.assert_allclose(found, special.softmax([0, 1, 0]), 1e-6)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("policy, floor", [(Softmax(), 0.2), (Softmax(), None), (Stated(), 0.2)])
def test_its_regret_alone_and_in_an_allocation(policy, floor):
    policy = policy if floor is None else jb.Allocation(policy, floor=floor)
    result = jb.simulate(policy, ARMS, horizon=5, runs=40_000)
    assert_within_error(result.mean[-1], plain_regret(5, floor=floor or 0), result.stderr[-1])


@pytest.mark.slow
@pytest.mark.parametrize("policy", [Softmax(), Stated()], ids=repr)
def test_its_weighted_means_are_unbiased(policy):
    trial = jb.Allocation(policy, burn_in=3, floor=0.1, power=0.5)
    result = jb.simulate(trial, ARMS, horizon=400, runs=500, observe=["weighted_mean"])
    found = jb.Estimate.over_runs(result.observed["weighted_mean"][:, -1], 0)
    assert_within_error(found.mean, [0.8, 0.5, 0.2], found.stderr)


def test_a_parameter_of_its_weights_gets_a_score_and_one_of_its_memory_does_not():
    found = jb.sensitivity(Softmax(), ARMS, horizon=5, runs=40_000)
    assert (found.estimators["policy.sharpness"], found.estimators["policy.rate"]) == (
        "score",
        "smoothed",
    )
    slope = (plain_regret(5, 2.01) - plain_regret(5, 1.99)) / 0.02
    assert_within_error(found.policy.sharpness, slope, found.policy_stderr.sharpness)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the gradient by arms.p")  # of an arm that is never pulled
@pytest.mark.parametrize(
    "law",
    [
        lambda x, memory: jb.choices.Weighted(jnp.where(memory > x / 4, 9.0, 1.0)),
        lambda x, memory: jb.choices.Argmax(memory + jnp.arange(3.0) * x / 9),
    ],
)
def test_a_parameter_that_makes_the_choice_jump_is_smoothed(law):
    class Jumps(Softmax):
        def choice(self, memory, now):
            return memory, law(self.sharpness, memory)

    found = jb.sensitivity(Jumps(), ARMS, horizon=9, runs=500)
    assert found.estimators["policy.sharpness"] == "smoothed"


@pytest.mark.slow
def test_a_weight_that_moves_off_zero_has_no_score():
    class Mixed(Softmax):
        def choice(self, memory, now):
            return memory, jb.choices.Weighted(jnp.array([1, 1, self.sharpness]))

    with pytest.warns(UserWarning, match="the gradient by"):
        assert np.isnan(jb.sensitivity(Mixed(0), ARMS, horizon=9, runs=500).policy.sharpness)


@pytest.mark.parametrize("kind", [jb.choices.Argmax, jb.choices.Weighted])
def test_draws_inside_a_choice_are_independent_of_the_arm_drawn(kind):
    class Sometimes(Softmax):
        def choice(self, memory, now):
            return memory, kind(jnp.where(now.stream.uniform() < 0.3, 1.0, jnp.arange(3) == 2))

    pulls = jb.simulate(Sometimes(), ARMS, horizon=20_000).pulls[0]
    assert_within_error(pulls / 20_000, [0.1, 0.1, 0.8], (0.16 / 20_000) ** 0.5)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, np.inf, np.inf], [1, np.nan, 1]])
def test_weights_that_are_no_law_are_an_error(weights):
    class Broken(Softmax):
        def choice(self, memory, now):
            return memory, jb.choices.Weighted(jnp.array(weights))

    with pytest.raises(ValueError, match="no valid arm"):
        jb.simulate(Broken(), ARMS, horizon=3)


def test_mistakes_are_named():
    class Neither(jb.Learner):
        start, update = Softmax.start, Softmax.update

    class Forgets(Softmax):
        def choice(self, memory, now):
            return jb.choices.Argmax(memory)

    class Selects(Softmax):
        def select(self, memory, now):
            return memory, 0

    class Counts(Stated):
        probabilities = Stated.probabilities

        def select(self, memory, now):
            return memory + 1, 0

    with pytest.raises(TypeError, match="must give choice"):
        Neither()
    with pytest.raises(TypeError, match="must return the memory and a choice"):
        jb.simulate(Forgets(), ARMS, horizon=3)
    with pytest.raises(TypeError, match="does not give its choice"):
        jb.Allocation(Selects())
    with pytest.raises(TypeError, match="select changes its memory"):
        jb.simulate(jb.Allocation(Counts()), ARMS, horizon=3)
    with pytest.raises(ValueError, match=r"one number for each arm, not shape \(\)"):
        jb.choices.Weighted(1.0)
