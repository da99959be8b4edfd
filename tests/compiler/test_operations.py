"""Every operation that the compiler knows, against XLA."""

import ast
import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.ad_checkpoint import checkpoint_name
from jax.extend.random import threefry_2x32

from jaxbandits.compiler import HostKernel, Kernel, expansions, lowering, programs, views
from jaxbandits.compiler.functions import FUNCTIONS
from jaxbandits.compiler.ir import Target
from jaxbandits.compiler.operations import NAMES
from jaxbandits.numerics import backend
from jaxbandits.numerics.shortcuts import memoised

CARD = Target(1, unrolled=200, registers=32, stack=np.inf)
NARROW = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float32"]
TYPES = [*NARROW, "int64", "uint64", "float64"]
LANES = 19
ROUNDED = "~"  # begins the name of a result that XLA may round differently


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        ends = [2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64)]
        sizes = [0, 0.3, np.nextafter(dtype.type(0.5), 0), 0.5, 1, 1.5, 2.5, 127.5, *ends]
        sizes = np.array([*sizes, 2**info.nmant + 1, 2 * info.tiny, info.max, np.inf], dtype)
        return np.array([*sizes, *-sizes, np.nan], dtype)
    info = np.iinfo(dtype)
    near = [info.min, info.min + 1, info.max - 1, info.max, info.max // 2 + 1, info.max // 3]
    small = [-7, -2, -1, 0, 1, 2, 3, 100, info.bits - 1, info.bits, info.bits + 1, 2**32 + 1]
    return np.array([x for x in near + small if info.min <= x <= info.max], dtype)


def arithmetic(x, y):
    kind, size, z = x.dtype.kind, x.dtype.itemsize, x[::-1]
    unary, binary = [], [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]
    if kind != "f":
        unary += [lax.bitwise_not]
        binary += [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
    if kind != "b":
        unary += [lax.neg, lax.sign, lax.square, *[lax.abs] * (kind != "u")]
        binary += [lax.add, lax.sub, lax.mul]
    if kind in "iu":
        unary += [lax.clz, lax.population_count]
        binary += [lax.div, lax.rem, lax.shift_left]
        binary += [lax.shift_right_logical, lax.shift_right_arithmetic]
    if kind == "f":
        unary += [lax.floor, lax.ceil, lax.round, jnp.round, lax.is_finite, lax.sqrt]
        binary += [lax.nextafter]
    found = {repr(f): f(x) for f in unary} | {repr(f): f(x, y) for f in binary}
    for name in TYPES if jax.config.jax_enable_x64 else NARROW:
        found[name] = x.astype(name)
        if np.dtype(name).itemsize == size and "b" not in (kind, name[0]):
            found[f"bits as {name}"] = lax.bitcast_convert_type(x, name)
    found["where"] = jnp.where(x < y, z, y)
    found["select_n"] = lax.select_n(y.astype(np.int32), x, z, y)
    if kind != "b":
        found["clamp"] = lax.clamp(x, y, z)
    if kind in "iu":
        found |= {f"power {n}": x**n for n in (0, 1, 5)}
        for n, f in itertools.product((-1, 0, 7, 8 * size), binary[-5:]):
            found[f"{f.__name__} {n}"] = f(x, np.array(n).astype(x.dtype))
    if kind == "f":
        found |= {f"~power {n}": jnp.clip(x, -1e4, 1e4) ** n for n in (0, 1, 5, -3)}
        found["~div"] = jnp.clip(x, -1e4, 1e4) / y
        found["searchsorted"] = jnp.stack(
            [jnp.searchsorted(y[:1], x, side, method="compare_all") for side in ("left", "right")]
        )
        a, b, c = (jnp.clip(each, -99, 99).round() for each in (x, y, z))
        found |= {"~ab + c": a * b + c, "~ac - b": a * c - b, "~a - bc": a - b * c}
    return found


def elementary(x, y):
    """Their accuracy has its own tests."""
    found = {"pow by integers": x ** y.astype(np.int32), "ndtri": jax.scipy.special.ndtri(x)}
    for name in FUNCTIONS:
        function = getattr(lax, name, None) or getattr(jnp, name)
        found[name] = function(x, y) if name in ("pow", "rem", "atan2") else function(x)
    found["grad"] = jax.grad(lambda x: (x * jnp.tanh(x) + jax.nn.relu(x)).sum())(x)
    found["log2"], found["sinc"] = jnp.log2(x * 4**y), jnp.sinc(x)
    found |= {
        name: getattr(lax, name)(x, y, x) for name in ("fma", "fmuladd") if hasattr(lax, name)
    }
    with_rule = jax.custom_vjp(jnp.sin)
    with_rule.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x),))
    for wrapped in (
        jax.checkpoint(jnp.cos),
        lambda x: lax.custom_root(lambda z: z - x, x, lambda _, z: z, lambda _, z: z),
        jax.custom_batching.sequential_vmap(jnp.cos),
        with_rule,
    ):
        y = found["calls"] = wrapped(y)
    for copy in (lax.stop_gradient, jnp.copy, lax.optimization_barrier, jax.device_put):
        x = found["copies"] = copy(checkpoint_name(x + 1, "x"))
    return {ROUNDED + name: value for name, value in found.items()}


def moves(x, y):
    rows, length = x.shape
    cube, fill = jnp.stack([x, y], 1), np.ones((), x.dtype)
    return {
        "stack": cube,
        "unstack": jnp.unstack(cube, axis=1),
        "transpose": cube.transpose(2, 0, 1),
        "reshape": cube.reshape(length, rows, 2),
        "reshape in another order": lax.reshape(cube, (2 * length, rows), (1, 2, 0)),
        "squeeze": x[:, None].squeeze(1),
        "broadcast": jnp.broadcast_to(x[:, None], (2, rows, 3, length)),
        "rev": lax.rev(cube, (0, 2)),
        "tile": jnp.tile(x, (2, 3)),
        "slice": lax.slice(cube, (1, 0, length // 3), cube.shape, (1, 2, 3)),
        "split": jnp.split(x, [length // 3, length // 3], axis=1),
        "concatenate": jnp.concatenate([x, y[:, :0], y[:, :1], y], 1),
        "pad": lax.pad(x, fill, [(1, 0, 1), (2, 1, 2)]),
        "crop": lax.pad(x, fill, [(-1, 2, 0), (3, -2, 1)]),
        "iota": lax.broadcasted_iota(np.int8 if x.dtype == bool else x.dtype, x.shape, 1),
        "constant": lax.max(x, np.resize(extremes(x.dtype), x.shape)),
        "empty": jnp.empty(x.shape, x.dtype),
    }


def reductions(x, y):
    kind, length = x.dtype.kind, x.shape[1]
    found = {
        "sort": jnp.sort(x),
        "sort by two keys": lax.sort((x, y, x[::-1]), 0, num_keys=2),
        "argsort": jnp.argsort(y, descending=True),
    }
    if kind != "b":
        found["top_k"] = lax.top_k(x, min(length, 3))
        found["cummax"], found["cummin"] = lax.cummax(x, 1), lax.cummin(y, 0, reverse=True)
    for axis in (0, 1) if length else (0,):
        found[f"argmax {axis}"], found[f"argmin {axis}"] = x.argmax(axis), y.argmin(axis)
    if kind == "f":  # sums and products of these are exact in any order
        x, y = (jnp.where(abs(z) < np.inf, jnp.where(z > 1, 2, -0.5), z) for z in (x, y))
    for axes in [(0,), (1,), (1, 0)]:
        functions = [lax.reduce_max, lax.reduce_min]
        functions += [lax.reduce_and, lax.reduce_or, lax.reduce_xor] * (kind != "f")
        functions += [lax.reduce_sum] * (kind != "b")
        found |= {f"{f.__name__} {axes}": f(x, axes) for f in functions if length or axes == (0,)}
    if kind != "b":
        found |= {"sum": x.sum(1), "prod": lax.reduce_prod(x[:, :20], (1,))}
        found |= {"cumsum": lax.cumsum(x, 1, reverse=True), "cumprod": lax.cumprod(y, 0)}
    found |= {"dot": x @ y.T, "batched dot": jnp.einsum("ij,ij->j", x, y)}
    found["outer dot"] = lax.dot_general(x, y[0, :2], (((), ()), ((), ())))
    return found


def indexing(x, places):
    """The places are often out of range, and repeat."""
    (i, j), (a, b), part = places, places[:, 0], x[::-1, :1] != x[:, :1]
    part, found = jnp.where(part, x[:, -1:], x[:, :1]), {}
    raw = {"allow_negative_indices": False}
    found["slice"] = lax.dynamic_slice(x, (a, b), (2, 2), **raw)
    found["update"] = lax.dynamic_update_slice(x, part[1:], (a, b), **raw)
    found["empty update"] = lax.dynamic_update_slice(x, part[:0], (a, b), **raw)
    pairs = lax.GatherDimensionNumbers((0, 2), (), (1, 0))
    back = lax.ScatterDimensionNumbers((0, 2), (), (1, 0))
    for mode in ("clip", "fill"):
        windows = lax.gather(x, places.T, pairs, (2, 2), mode=mode)
        found[f"windows {mode}"] = windows
        found[f"windows back {mode}"] = lax.scatter_max(x, places.T, windows[::-1], back, mode=mode)
        found[f"rows {mode}"] = jnp.take(x, i, 0, mode=mode)
        found[f"along {mode}"] = jnp.take_along_axis(x, j[:, None], 1, mode=mode)
        found[f"batched {mode}"] = jax.vmap(lambda x, j, m=mode: x.at[j].get(mode=m))(x, j)
        found[f"batched set {mode}"] = jax.vmap(lambda x, j, y, m=mode: x.at[j].set(y, mode=m))(
            x, j, part[:, 0]
        )
        found[f"set {mode}"] = x.at[:, b].set(part[:, 0], mode=mode)
        found[f"min {mode}"] = x.at[i, j].min(part[:, 0], mode=mode)
    found["entries"], found["none"] = x[i, j], x[i[:0]]
    found["filled"] = x.at[i, j].get(mode="fill", fill_value=1)
    found["filled by NumPy"] = x.at[i, j].get(mode="fill", fill_value=x.dtype.type(1))
    found["filled by -1"] = x.at[i, j].get(mode="fill", fill_value=np.int32(-1))
    found["table"] = jnp.asarray(extremes(x.dtype))[j]
    small = jnp.clip(x, -9, 9).round() if x.dtype.kind == "f" else x
    for name in ("add", "multiply", "subtract") if x.dtype != bool else ():
        found[name] = getattr(small.at[i, j], name)(small[:, 0])
    found["apply"] = x.at[a, b].apply(jnp.square if x.dtype != bool else jnp.invert)
    return found


def draws(key, other):
    seed, raw = random.key_data(other)[0], random.key_data(key)
    keys, fixed = random.split(key, (2, 3)), random.key(5)
    found = {
        "split": keys,
        "split of many": jax.vmap(random.split)(keys[0]),
        "split raw": random.split(raw, 40),
        "fold_in": random.fold_in(key, seed),
        "fold_in of many": jax.vmap(random.fold_in, (0, None))(keys[0], seed),
        "fold_in a constant": random.fold_in(fixed, seed),
        "constant keys": CONSTANT_KEYS[seed % 3],
        "seed": [random.key(seed), random.PRNGKey(-seed.astype(int) * 77)],
        "cipher": threefry_2x32(raw, jnp.arange(5, dtype=np.uint32)),
        "equal": keys[0] == keys[seed % 2],
        "taken": keys[0, jnp.stack([seed % 3, seed % 5])],
        "placed": keys.at[1, seed % 3].set(other),
        "carried": lax.fori_loop(seed * 0, seed % 4, lambda _, key: random.split(key)[0], key),
        "clone": random.clone(key),
        "bits": [random.bits(key, (3,), dtype) for dtype in (np.uint8, np.uint16, None)],
        "uniform": random.uniform(raw, (2, 70)),
        "randint": random.randint(key, (), -3, 1000),
    }
    return found


def samplers(key, other):
    chances = random.uniform(other, (5,))
    return {
        "~normal": random.normal(key, (3,)),
        "~gamma": random.gamma(key, 3 * chances[:2] + 0.2),
        "~beta": random.beta(random.key_data(key), 0.7, 2.5),
        "poisson": random.poisson(key, 30 * chances[0]),
        "categorical": random.categorical(key, chances),
        "choice": random.choice(key, 5, p=chances / chances.sum()),
        "permutation": random.permutation(key, 6),
    }


def loops(x, y):
    """Their nesting has its own tests."""

    def halved(x):
        return lax.while_loop(lambda c: c[0] > 1, lambda c: (c[0] // 2, c[1] + y[0]), (x, y[1]))

    def step(total, row):
        return total + row, total

    return {
        "while": jax.vmap(jax.vmap(halved))(x),
        "scan": lax.scan(step, y[0], x, reverse=True),
        "unrolled scan": [lax.scan(step, y[0], x, reverse=r, unroll=True) for r in (False, True)],
        "scan of nothing": lax.scan(step, y[0], x[:0]),
        "memoised": lax.map(lambda row: memoised(lambda a, b: (a * b,), row, y[0]), x)
        if x.size
        else (),
        "cond": lax.cond(x.sum() > 0, lambda: x, lambda: y),
    }


CONSTANT_KEYS = random.split(random.key(2**31 - 5), 3)


def operands(function, dtype, length, rng):
    """Two arrays with a row for each lane."""
    if function is arithmetic:
        values = extremes(dtype)
        return np.meshgrid(values, values)
    if function is elementary:
        return rng.uniform([[[0.05]], [[0.5]]], [[[0.95]], [[4]]], (2, LANES, length)).astype(dtype)
    if function in (draws, samplers):
        return random.split(random.key(length), (2, LANES))
    x, y = rng.choice(extremes(dtype), (2, LANES, 3, length))
    if dtype.kind == "f":  # as one NaN or infinity hides the rest of its row
        x[::2], y[::2] = np.nan_to_num([x[::2], y[::2]], nan=1)
    if function is indexing:
        kind = dtype if dtype.kind in "iu" else np.dtype(np.int32)
        near = rng.integers(-2, [[4], [length + 2]], (LANES, 2, 3)).astype(kind)
        # JAX cuts a wider index to 32 bits before it checks the range.
        far = extremes(np.dtype(f"{kind.kind}{min(kind.itemsize, 4)}")).astype(kind)
        y = np.where(rng.random(near.shape) < 0.15, rng.choice(far, near.shape), near)
    return x, y


def plain(x):
    is_key = jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.asarray(random.key_data(x) if is_key else x)


def bits(x):
    """Of which a NaN's are not defined."""
    x = np.where(np.isnan(x), np.nan, x) if x.dtype.kind == "f" else x
    return x.view(f"u{x.itemsize}")


def check(function, dtype, length, shared, targets):
    """`shared` is the number of the operand that all lanes have alike, if any."""
    given = list(operands(function, np.dtype(dtype), length, np.random.default_rng(length)))
    common = {n: x[2 % len(x)] for n, x in enumerate(given) if n == shared}
    lanes = {n: x for n, x in enumerate(given) if n != shared}

    def on_lane(common, lane):
        return function(*map((common | lane).get, (0, 1)))

    with backend.compiling_for(backend.KERNEL):
        kernel = Kernel(on_lane, common, {n: x[0] for n, x in lanes.items()})
    # One lane after another, as batching changes what some indices out of range mean.
    reference = jax.jit(on_lane, compiler_options={"xla_backend_optimization_level": 0})
    rows = [reference(common, {n: x[i] for n, x in lanes.items()}) for i in range(len(given[0]))]
    expected = jax.tree.map(lambda *x: np.stack(list(map(plain, x))), *rows)
    hosts = [HostKernel(kernel, target) for target in targets]
    hosts += [HostKernel(kernel, targets[length % len(targets)], draft=True)] * (length < 7)
    found = [host.compile()(common, lanes) for host in hosts]
    faults = []

    def compare(path, wanted, first, *others):
        name, first, others = path[0].key, plain(first), map(plain, others)
        assert (first.shape, first.dtype) == (wanted.shape, wanted.dtype), name
        if name.startswith(ROUNDED):
            margin = 64 * np.finfo(wanted.dtype).eps
            same = np.isclose(first, wanted, margin, margin, equal_nan=True)
        elif function is reductions and "sort" not in name:  # which may lose the sign of a zero
            same = (first == wanted) | (bits(first) == bits(wanted))
        else:
            same = bits(first) == bits(wanted)
        if not same.all():
            place = np.argwhere(~same)[0]
            faults.append(f"{name} at {place} is {first[*place]}, not {wanted[*place]}")
        if not all(np.array_equal(bits(first), bits(other)) for other in others):
            faults.append(f"{name} depends on the width or on LLVM's passes")

    jax.tree.map_with_path(compare, expected, *found)
    assert not faults, "\n".join(faults)


def cases():
    """The shared operand and the widths take turns, as all combinations would take an hour."""
    for n, dtype in enumerate(TYPES):
        sizes = [(arithmetic, 0), (moves, 0), (reductions, 0)]
        sizes += itertools.product((moves, reductions, indexing), (2, 7, 90))
        sizes += [(f, 9) for f in (elementary, draws, samplers) if dtype.startswith("float")]
        sizes += [(loops, length) for length in (0, 90) if dtype in ("int8", "uint64")]
        for turn, (function, length) in enumerate(sizes, n):
            targets = (4, 8, 16)[(turn + n) % 3], (1, CARD)[turn % 2]
            yield function, dtype, length, (None, 0, None, 1)[(turn + n // 2) % 4], targets


EVERY_JAX = [
    (arithmetic, "float32", 0, None, (8,)),
    (elementary, "float32", 2, None, (4, CARD)),
    (moves, "uint8", 2, 1, (16,)),
    (reductions, "float32", 2, None, (8,)),
    (indexing, "float32", 7, None, (8,)),
    (draws, "float32", 0, 1, (4,)),
    (samplers, "float32", 0, None, (8,)),
    (loops, "int32", 2, None, (4, CARD)),
]
QUICK = [
    *EVERY_JAX,
    (arithmetic, "int64", 0, None, (4,)),
    (reductions, "bool", 2, None, (4,)),
    (indexing, "int32", 2, None, (4,)),
    (moves, "float64", 0, None, (4,)),
    (moves, "bool", 90, 0, (CARD,)),
]


def marked(case):
    marks = [pytest.mark.every_jax] * (case in EVERY_JAX) + [pytest.mark.slow] * (case not in QUICK)
    return pytest.param(*case, marks=marks, id="-".join(map(str, (case[0].__name__, *case[1:4]))))


@pytest.mark.parametrize(
    "function, dtype, length, shared, targets", list(map(marked, [*QUICK, *cases()]))
)
def test_operations_agree_with_xla(function, dtype, length, shared, targets):
    with jax.enable_x64(dtype.endswith("64")):
        check(function, dtype, length, shared, targets)


@pytest.mark.skipif(not hasattr(lax, "log2"), reason="this JAX divides two logarithms")
def test_log2_is_exact_on_powers_of_two():
    lanes = np.array([0, np.inf, -1, np.nan, *2.0 ** np.arange(-126, 128)], np.float32)
    found = HostKernel(Kernel(lambda _, x: jnp.log2(x), (), lanes[0]), 8).compile()((), lanes)
    np.testing.assert_array_equal(found, [-np.inf, np.inf, np.nan, np.nan, *range(-126, 128)])


@pytest.mark.parametrize("shape, axes", [((10**6 + 7,), (0,)), ((301, 2, 333), (2, 0))])
def test_a_long_sum_keeps_its_digits(shape, axes):
    lanes = np.float32(0.1) + np.random.default_rng(0).random((2, *shape), np.float32) / 100
    kernel = Kernel(lambda _, x: lax.reduce_sum(x, axes), (), lanes[0])
    expected = [x.sum(axes, np.float64) for x in lanes]
    np.testing.assert_allclose(HostKernel(kernel, 4).compile()((), lanes), expected, rtol=2e-6)


def matched(function):
    """The names in its `case` clauses."""
    nodes = ast.walk(ast.parse(inspect.getsource(function)))
    return {node.value.value for node in nodes if isinstance(node, ast.MatchValue)}


@pytest.mark.every_jax
def test_every_operation_is_tested(monkeypatch):
    known = {*NAMES, *FUNCTIONS, *expansions._EXPANSIONS, *lowering._RULES}
    known |= {
        *matched(views.view),
        *matched(expansions.expansion),
        *programs._CALLS,
        *programs._COPIES,
    }
    tested, apply = set(), programs._Inliner.apply

    def noted(self, equation, inputs):
        tested.add(equation.primitive.name)
        return apply(self, equation, inputs)

    monkeypatch.setattr(programs._Inliner, "apply", noted)
    for function, dtype, length, *_ in QUICK:
        with jax.enable_x64(dtype.endswith("64")), backend.compiling_for(backend.KERNEL):
            x, y = operands(function, np.dtype(dtype), length, np.random.default_rng(0))
            Kernel(function, x[0], y[0])
    if jax.__version_info__ < (0, 12, 2):
        known -= {"call_hi_primitive", "empty", "fma", "fmuladd", "log2", "one_minus_square"}
        known -= {"eval_jaxpr", "polynomial", "random_poisson"}
    assert not known - tested, " ".join(sorted(known - tested))
