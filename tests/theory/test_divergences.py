"""Cases are padded to one shape, so that the tests share their compiled programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import jaxbandits as jb
from jaxbandits.models import Bounded, MomentBound
from tests import plain_klinf
from tests.support import reference

CASES, LENGTH = 24, 180


def padded(rows):
    table = np.zeros((len(rows), LENGTH))
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return np.resize(table, (CASES, LENGTH))


def each(values):
    return np.resize(np.asarray(values, float), CASES)


def solve(function, samples, argument, model, weights=None):
    weights = [np.ones(len(row)) for row in samples] if weights is None else weights
    model = jax.tree.map(lambda leaf: jnp.asarray(each(leaf), float), model)
    found = function(padded(samples), each(argument), model, padded(weights))
    assert found.converged.all()
    return jax.tree.map(lambda x: np.asarray(x, float)[: len(samples)], found)


def klinf(*arguments):
    return solve(jb.klinf_solution, *arguments)


def upper(*arguments):
    return solve(jb.klinf_upper_solution, *arguments)


def heavy(seed, n=30):
    rng = np.random.default_rng(seed)
    return 0.2 * rng.pareto(2.5, (CASES, n)) - 0.3 * rng.random((CASES, 1))


def unit(seed, n=30):
    return np.random.default_rng(seed).beta(0.5, 1, (CASES, n))


EPSILONS = each([0.1, 0.3, 0.7, 1, 2])
MODELS = [(unit, Bounded), (heavy, lambda: MomentBound(1, EPSILONS))]


@pytest.mark.slow
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("bounded", [False, True])
def test_reference_rows(bounded, double):
    rows = [row for row in reference("klinf") if (row["bound"] is None) == bounded]
    assert len(rows) <= CASES
    column = {name: [row[name] for row in rows] for name in rows[0]}
    with jax.enable_x64(double):
        model = Bounded() if bounded else MomentBound(column["bound"], column["epsilon"])
        divergence = klinf(column["samples"], column["target"], model).value
        index = upper(column["samples"], column["level"], model).value
    scale = 1 if bounded else np.power(column["bound"], 1 / (1 + np.array(column["epsilon"])))
    tolerance = 1e-8 if double else 1e-5
    np.testing.assert_allclose(divergence, column["klinf"], atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(index / scale, np.divide(column["upper"], scale), atol=tolerance)


def primal(samples, target, order=None):
    """The least KL over the weights of the samples, and the place and weight of one more atom."""
    n = len(samples)

    def expected(z, function):
        return z[:-1] @ function(np.append(samples, z[-1]))

    conditions = [
        {"type": "eq", "fun": lambda z: z[:-1].sum() - 1},
        {"type": "ineq", "fun": lambda z: expected(z, lambda x: x) - target},
    ]
    if order:
        conditions += [
            {"type": "ineq", "fun": lambda z: 1 - expected(z, lambda x: abs(x) ** order)}
        ]

    def search(atom):
        return optimize.minimize(
            lambda z: -np.log(n * z[:n]).mean(),
            [*[0.9 / n] * n, 0.1, atom],
            bounds=[*[(1e-9, 1)] * n, (0, 1), (0, 50 if order else 1)],
            constraints=conditions,
            method="SLSQP",
            options={"ftol": 1e-12, "maxiter": 500},
        )

    # The programme is not convex in the atom's place, so it starts from several.
    return min(found.fun for found in map(search, [1, 2, 4, 8] if order else [1]) if found.success)


@pytest.mark.slow
def test_the_primal_agrees_with_the_dual():
    samples = [[-0.3, 0, 0.2, 0.6], [0, 0.3, 1.4], [0.1], [-0.5, 0.1, 2.5]]
    targets, epsilons = [0.5, 0.7, 0.6, 0.3], [0.7, 1, 0.3, 0.5]
    expected = list(map(primal, samples, targets, 1 + np.array(epsilons)))
    found = klinf(samples, targets, MomentBound(1, epsilons))
    np.testing.assert_allclose(found.value, expected, atol=1e-5)
    samples, targets = [[0.1, 0.2, 0.5], [0, 0.4, 0.9, 1], [0.3]], [0.8, 0.7, 0.5]
    expected = list(map(primal, samples, targets))
    np.testing.assert_allclose(klinf(samples, targets, Bounded()).value, expected, atol=1e-5)


def test_the_optimal_law_is_feasible_and_attains_the_value():
    samples, p = 5 * heavy(0), 1 + EPSILONS[:, None]
    model, weights = MomentBound(5 ** p[:, 0], EPSILONS), padded(np.ones_like(samples)) / 30
    low, high = klinf(samples, 3, model), upper(samples, 0.3, model)
    for law, mean, divergence in [(low.law, 3, low.value), (high.law, high.value, 0.3)]:
        np.testing.assert_allclose(law.weights.sum(-1), 1, atol=1e-5)
        np.testing.assert_allclose((law.values * law.weights).sum(-1), mean, rtol=1e-3)
        assert np.all((np.abs(law.values / 5) ** p * law.weights).sum(-1) < 1 + 1e-3)
        attained = special.rel_entr(weights, law.weights[:, :-1]).sum(-1)
        np.testing.assert_allclose(attained, divergence, atol=1e-3)


def test_the_multipliers_give_the_value_in_the_published_duals():
    x, p = 5 * heavy(1), 1 + EPSILONS[:, None]
    bound, model = 6.0, MomentBound(6, EPSILONS)
    found = klinf(x, 1.2, model)
    first, second = found.multipliers.T[..., None]
    dual = np.log(1 - (x - 1.2) * first - (bound - abs(x) ** p) * second).mean(-1)
    np.testing.assert_allclose(dual, found.value, atol=1e-4)
    found = upper(x, 0.8, model)
    first, second = found.multipliers.T[..., None]
    mean_log = np.log(first - x + second * abs(x) ** p).mean(-1)
    dual = (first + second * bound)[:, 0] - np.exp(mean_log - 0.8)
    np.testing.assert_allclose(dual, found.value, atol=1e-4)

    x, model = 2 + 3 * unit(1), Bounded(2, 5)
    found = klinf(x, 4, model)
    np.testing.assert_allclose(np.log(1 - found.multipliers * (x - 4)).mean(-1), found.value, 1e-4)
    found = upper(x, 0.2, model)
    dual = found.multipliers[:, 0] - np.exp(np.log(found.multipliers - x).mean(-1) - 0.2)
    np.testing.assert_allclose(dual, found.value, 1e-5)


def test_bounded_on_coin_flips_is_the_bernoulli_kl():
    mean = each([0, 1e-6, 0.01, 0.5, 0.5, 0.9])
    target = np.float32(each([0.3, 1e-3, 0.02, 0.501, 0.99, 0.95])).astype(float)
    kl = special.rel_entr(mean, target) + special.rel_entr(1 - mean, 1 - target)
    flips, weights = [[0, 1]] * CASES, np.stack([1 - mean, mean], -1)
    np.testing.assert_allclose(klinf(flips, target, Bounded(), weights).value, kl, rtol=1e-3)
    np.testing.assert_allclose(upper(flips, kl, Bounded(), weights).value, target, atol=3e-6)


@pytest.mark.parametrize(("draw", "make"), MODELS)
def test_monotone_and_inverse_to_each_other(draw, make):
    samples, levels = draw(2), [0.1, 0.3, 1, 2]
    indices = [upper(samples, level, make()).value for level in levels]
    assert np.all(np.diff(indices, axis=0) > 0)
    for level, index in zip(levels, indices, strict=True):
        np.testing.assert_allclose(klinf(samples, index, make()).value, level, rtol=1e-3)
    divergences = [klinf(samples, target, make()).value for target in np.linspace(-0.5, 0.95, 9)]
    assert np.all(np.diff(divergences, axis=0) > -1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_change_of_scale(scale):
    x, u = heavy(3), unit(3)
    model, scaled = MomentBound(1, EPSILONS), MomentBound(scale ** (1 + EPSILONS), EPSILONS)
    for samples, one, other, shift in [
        (x, model, scaled, 0),
        (u, Bounded(), Bounded(scale, 2 * scale), scale),
    ]:
        moved = shift + scale * samples
        divergence = klinf(moved, shift + 0.7 * scale, other).value
        np.testing.assert_allclose(divergence, klinf(samples, 0.7, one).value, rtol=1e-4)
        index = (upper(moved, 0.2, other).value - shift) / scale
        np.testing.assert_allclose(index, upper(samples, 0.2, one).value, atol=1e-5)


def test_wild_weights_and_samples_outside_the_class():
    rng = np.random.default_rng(4)
    x, weights = 8 * heavy(4, 8), np.exp(-15 * rng.random((CASES, 8)))
    weights /= weights.sum(-1, keepdims=True)
    powers, model = np.abs(x) ** (1 + EPSILONS[:, None]), MomentBound(1, EPSILONS)
    target, level = rng.uniform(0, 0.9, CASES), 10 ** rng.uniform(-2, 1, CASES)
    expected = plain_klinf.moment_klinf(weights, x, powers, target, EPSILONS)
    np.testing.assert_allclose(klinf(x, target, model, weights).value, expected, 1e-4, 1e-5)
    expected = plain_klinf.moment_upper(weights, x, powers, level, EPSILONS)
    np.testing.assert_allclose(upper(x, level, model, weights).value, expected, atol=1e-4)


def test_ends_of_the_range():
    samples = [[0.2, 0.4], [0.2, 0.4], [0.2, 0.4], [1, 1]]
    for model in (Bounded(), MomentBound(1, 1)):
        assert klinf(samples, [0.1, 1, 3, 1], model).value.tolist() == [0, np.inf, np.inf, 0]
        index = upper(samples, [0, np.inf, 1e3, 0.5], model).value
        np.testing.assert_allclose(index, [0.3, 1, 1, 1], atol=3e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "make", "function"),
    [(*MODELS[0], jb.klinf), (*MODELS[1], jb.klinf), (*MODELS[1], jb.klinf_upper)],
)
def test_gradients_match_finite_differences(draw, make, function):
    rng = np.random.default_rng(5)
    with jax.enable_x64():
        model = jax.tree.map(lambda leaf: jnp.asarray(each(leaf)), make())
        inputs = (0.01 + 0.9 * padded(draw(5)), each([0.5, 0.8]), model, padded(unit(6)) + 1e-3)
        inputs = jax.tree.map(jnp.asarray, inputs)
        move = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), inputs)
        whole = jb.klinf_solution if function is jb.klinf else jb.klinf_upper_solution

        def value(step):
            return whole(*jax.tree.map(lambda x, dx: x + step * dx, inputs, move)).value

        gradient = jax.jit(jax.grad(lambda inputs: function(*inputs).sum()))(inputs)
        terms = jax.tree.leaves(jax.tree.map(lambda g, dx: np.asarray(g) * dx, gradient, move))
        slopes = sum(term.reshape(CASES, -1).sum(-1) for term in terms)
        np.testing.assert_allclose(slopes, (value(1e-6) - value(-1e-6)) / 2e-6, 1e-4, 1e-5)


def test_second_derivatives_are_refused():
    with pytest.raises(TypeError, match="first derivatives only"):
        jax.eval_shape(jax.hessian(lambda x: jb.klinf([0.1, 0.3], x, Bounded())), 0.5)


def test_plain_steps_reach_the_same_value():
    row = reference("klinf")[0]
    model = MomentBound(row["bound"], row["epsilon"], solver="plain")
    assert jb.klinf_upper(row["samples"], row["level"], model) == pytest.approx(row["upper"], 1e-4)


@pytest.mark.slow
def test_a_divergence_too_faint_for_float32():
    """From a point at 0, mass w moves to target / w, and w (target / w)^(1 + ε) ≤ 1."""
    target, model = 0.01, MomentBound(1, 0.1)
    assert jb.klinf([0.0], target, model) == pytest.approx(target**11, 1e-3, abs=0)
    bound = jb.lower_bound(jb.Empirical([[target], [0]]), model)
    assert bound == pytest.approx(target**-10, 1e-3)


def test_failure_is_never_silent():
    hasty, samples = Bounded(steps=1), np.array([0.1, 0.2, 0.9])
    with pytest.warns(RuntimeWarning, match="1 solves did not converge"):
        assert np.isnan(jb.klinf(samples, 0.6, hasty))
    assert np.isnan(jax.jit(jb.klinf)(samples, 0.6, hasty))


def test_under_jit_and_vmap_bad_values_give_nan():
    samples = np.array([[0, 1, 1, 0], [0, 1, 1, 7], [0, 1, np.nan, 0]])
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        values = jax.jit(jax.vmap(lambda x: jb.klinf(x, 0.75, Bounded())))(samples)
    np.testing.assert_allclose(values, [0.143841, np.nan, np.nan], rtol=1e-5)


def test_one_parameter_models():
    gaussian = jb.models.Gaussian(0.5)
    np.testing.assert_allclose(jb.klinf([0, 2], [0.1, 1.5], gaussian, [3, 1]), [0, 2])
    assert jb.klinf_upper([0, 1], 0.1, jb.models.Bernoulli()) == pytest.approx(0.712879, 1e-5)
    assert jb.klinf([0, 2], 2, jb.models.Poisson()) == pytest.approx(1 - np.log(2))
    assert jb.klinf([1], 2, jb.models.Exponential()) == pytest.approx(np.log(2) - 0.5)


@pytest.mark.slow
def test_published_lower_bounds():
    arms = jb.GeneralizedPareto(
        [[-1, -1], [2.17, -1]], [[2, 1], [3.7, 2]], [[0.2, 0.2], [0.5, 0.71]]
    )
    constants = jb.lower_bound(arms, MomentBound([7, 13], [0.7, 0.1]))
    np.testing.assert_allclose(arms.gaps[:, 1] / constants, [0.109729, 0.299096], rtol=1e-4)
    for model in (jb.models.Bernoulli(), Bounded()):
        constant = jb.lower_bound(jb.Bernoulli([0.9, 0.8, 0.9]), model)
        assert constant * np.log(20_000) / 0.1 == pytest.approx(223.2, 1e-3)


def test_an_arm_family_stands_for_its_exact_law():
    def exact(law):
        def loss(lam):
            return -integrate.quad(lambda x: np.log1p(lam * (0.8 - x)) * law.pdf(x), 0, 1)[0]

        return -optimize.minimize_scalar(loss, bounds=(0, 5), options={"xatol": 1e-8}).fun

    expected = [exact(stats.beta(2, 5)), exact(stats.beta(0.5, 0.5))]
    np.testing.assert_allclose(
        jb.klinf(jb.Beta([2, 0.5], [5, 0.5]), 0.8, Bounded()), expected, 1e-4
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.klinf([], 0.5, Bounded()), "at least one reward"),
        (lambda: jb.klinf([0.1, np.nan], 0.5, Bounded()), "finite, not nan"),
        (lambda: jb.klinf([0.1, 2], 0.5, Bounded()), r"0.1 to 2, but .* \[0, 1\]"),
        (lambda: jb.klinf([0.1], np.nan, Bounded()), "target must be finite"),
        (lambda: jb.klinf([0, 1], 0.5, Bounded(), [1, -1]), "at least 0, not -1"),
        (lambda: jb.klinf([0, 1], 0.5, Bounded(), [0, 0]), "not all be 0"),
        (lambda: jb.klinf([0, 1], 0.5, Bounded(), [1, 1, 1]), "different lengths"),
        (lambda: jb.klinf_upper([0, 1], -1, Bounded()), "level must be at least 0"),
        (lambda: jb.klinf([0, 1], 0.5, "Bounded"), "must be a model"),
        (lambda: jb.klinf_solution([0, 1], 0.5, jb.models.Gaussian()), "needs models.Bounded"),
        (lambda: jb.lower_bound(jb.Gaussian([0, 1]), Bounded()), "MomentBound"),
        (lambda: Bounded(1, 1), "must be below"),
        (lambda: Bounded(bins=0), "bins must be"),
        (lambda: Bounded(solver="newton"), "solver must be"),
        (lambda: MomentBound(0, 1), "bound must be"),
        (lambda: MomentBound(1, 0), "epsilon must be"),
        (lambda: jb.Thompson(MomentBound(1, 1)), "no posterior"),
        (lambda: jb.Thompson(Bounded(), (1, 1)), "must be None"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.slow
def test_nearby_lengths_share_a_program_and_keep_their_values(caplog):
    def solved(length):
        flips = np.arange(length) < 30
        return jb.klinf(flips, 0.9, Bounded()), jb.klinf_upper(flips, 0.1, Bounded())

    solved(70)
    with jax.log_compiles():
        found = {length: solved(length) for length in (65, 99, 128)}
        assert "_solve_all" not in caplog.text
        solved(300)
        assert "_solve_all" in caplog.text
    for length, (value, upper) in found.items():
        coin = [30 / length, 1 - 30 / length]
        assert value == pytest.approx(stats.entropy(coin, [0.9, 0.1]), rel=1e-5)
        assert stats.entropy(coin, [float(upper), 1 - float(upper)]) == pytest.approx(0.1, rel=1e-4)
