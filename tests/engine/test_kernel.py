"""The fused kernel: on a card where there is one, and otherwise in Pallas's interpreter."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxbandits as jb
from jaxbandits import models
from jaxbandits.engine import kernel
from jaxbandits.engine.job import Job
from jaxbandits.engine.kernel import scalars
from jaxbandits.numerics import backend
from jaxbandits.numerics.tally import Sum, Tally
from tests.engine import programs
from tests.policies.test_conformance import ARMS, HORIZON, POLICIES, WinStay
from tests.policies.test_probabilities import Noisy

pytestmark = pytest.mark.filterwarnings("ignore:with no GPU")
BINNED = [p for p in POLICIES if "bins" in repr(p)]


class Scatters(jb.Learner):
    def start(self, n_arms):
        return jnp.ones(n_arms)

    def update(self, memory, arm, reward, stream):
        return memory.at[arm].set((memory[arm] + reward) / 2)

    def select(self, memory, now):
        return memory, jnp.argmax(memory + now.stream.spread(memory.shape).uniform())


def assert_engines_agree(policy, arms, **options):
    fused, plain = (jb.simulate(policy, arms, engine=e, **options) for e in ("kernel", "xla"))
    same = np.ones(plain.unconverged.shape, bool)
    for one, other in zip(*map(jax.tree.leaves, (fused, plain)), strict=True):
        if one is not fused.t:
            close = np.isclose(one, other, 1e-4, 1e-6, equal_nan=True)
            same &= close.reshape(*same.shape, -1).all(axis=-1)
    assert (~same).sum() <= 1  # the two may round one near tie differently


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "policy",
    [p for p in POLICIES if type(p) is not WinStay and not any(p is q for q in BINNED)]
    + [Scatters(), Noisy()],
    ids=repr,
)
def test_it_plays_the_xla_engines_runs(policy):
    assert_engines_agree(policy, ARMS, horizon=HORIZON, runs=32, trace=True)


@pytest.mark.slow
def test_grids_families_tables_and_observers():
    parts = [jb.Empirical([np.linspace(0, 1, 200)]), jb.Beta([2], [[2], [3]]), jb.Poisson([0.5])]
    arms = jb.concatenate([*parts, jb.Discrete([[0, 1, 3]], [[0.6, 0.3, 0.1]]), jb.Gaussian([0.4])])
    observe = {"variance": "variance", "led": lambda run: run.mean[0] > 0.5}
    assert_engines_agree(jb.UCB([[0.5], [2]]), arms, horizon=300, runs=7, observe=observe)


@pytest.mark.slow
def test_late_feedback_and_stopping():
    options = {"feedback": jb.Feedback(4, 3), "stop": jb.stopping.ZTest(1.3)}
    assert_engines_agree(jb.UCB(), ARMS, horizon=HORIZON, runs=32, **options)


@pytest.mark.slow
def test_gradients():
    size = {"horizon": 40, "runs": 64}
    found = [jb.sensitivity(jb.SoftElim(0.6), ARMS, engine=e, **size) for e in ("kernel", "xla")]
    np.testing.assert_allclose(*([f.policy.theta, *f.arms.p] for f in found), 1e-3)


def split(function, *arguments, rules=None):
    program, like = jax.make_jaxpr(function, return_shape=True)(*arguments)
    inputs = [scalars.entries(jnp.ravel(x), jnp.shape(x)) for x in jax.tree.leaves(arguments)]
    outputs = scalars.evaluate(program, inputs, rules or {})
    arrays = [jnp.stack(scalars.flattened([x])).reshape(x.shape) for x in outputs]
    return jax.tree.unflatten(jax.tree.structure(like), arrays)


@pytest.mark.slow_after_first
@pytest.mark.parametrize("seed", range(6))
def test_a_split_program_is_the_program(seed):
    lane, function = jax.tree.map(lambda x: x[0], programs.lanes(seed)), programs.generated(seed)

    def value(lane):
        return function(lane, 0.7)[0]

    def pruned(lane):
        closed = jax.make_jaxpr(value)(lane)
        used = jax.interpreters.partial_eval.dce_jaxpr(closed.jaxpr, [True], instantiate=True)[0]
        return jax.core.eval_jaxpr(used, closed.consts, *lane)[0]

    np.testing.assert_allclose(
        jax.jit(lambda x: split(pruned, x))(lane), jax.jit(value)(lane), 1e-4
    )


def test_ties_survive_a_division_that_is_off_by_two_units():
    def off(x, y):
        error = lax.bitcast_convert_type(y, jnp.int32) // 2**13 % 5 - 2
        moved = lax.bitcast_convert_type(
            lax.bitcast_convert_type(x / y, jnp.int32) + error, jnp.float32
        )
        return jnp.where(x == 0, 0, moved)

    def mean(total, pulls):
        return Tally(pulls, Sum(total, 0 * total)).mean

    random = np.random.default_rng(0)
    pulls = np.int32(2 ** random.uniform(0, 20, 100_000))
    wins = np.float32(np.round(pulls * random.uniform(0, 1.1, len(pulls)).clip(max=1)))
    for target, exact in [("gpu", True), ("cpu", False)]:
        with backend.compiling_for(target):
            found = jax.jit(jax.vmap(lambda *x: split(mean, *x, rules={"div": off})))(wins, pulls)
        assert (np.asarray(found) == wins / np.float32(pulls)).all() == exact


class Sorts(jb.IndexPolicy):
    def index(self, stats):
        return jnp.sort(stats.mean)


@pytest.mark.slow_after_first
@pytest.mark.parametrize(
    "policy, arms, options, message",
    [
        (jb.UCB(), jb.Bernoulli([0.5] * 33), {}, "33 arms, and it holds at most 32"),
        (jb.KLUCB(models.Bounded()), ARMS, {}, "too many arms or bins"),
        (Sorts(), ARMS, {}, "the operation sort"),
        (WinStay(), ARMS, {}, "state holds key"),
        (jb.UCB(), ARMS, {"method": "leap"}, "64-bit"),
    ],
    ids=["arms", "bins", "operation", "key", "leap"],
)
def test_what_does_not_fit_says_why_and_auto_plays_it(policy, arms, options, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(policy, arms, horizon=9, engine="kernel", **options)
    assert jb.simulate(policy, arms, horizon=9, **options).pulls.sum() == 9


def test_an_older_card_and_a_trace_are_refused():
    card = types.SimpleNamespace(platform="gpu", compute_capability="8.0", device_kind="A100")
    assert not kernel.is_proven(card)
    with pytest.raises(ValueError, match="Hopper card or a later one, not A100"):
        kernel.require_fit(Job.checked(jb.UCB(), ARMS, horizon=9), card)
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda: jb.simulate(jb.UCB(), ARMS, horizon=9, engine="kernel"))()
    with pytest.raises(ValueError, match="engine must be"):
        jb.simulate(jb.UCB(), ARMS, horizon=9, engine="gpu")
