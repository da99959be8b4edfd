"""Random programs of loops, branches and updates in place, against the same steps in NumPy."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.compiler import HostKernel, Kernel
from jaxbandits.compiler.ir import Target
from jaxbandits.numerics import backend
from jaxbandits.numerics.shortcuts import memoised

CARD = Target(1, unrolled=200, registers=32, stack=np.inf)


class InJax:
    np, scan, switch, repeat = jnp, *map(staticmethod, (lax.scan, lax.switch, lax.while_loop))

    @staticmethod
    def read(x, i):
        return lax.dynamic_index_in_dim(x, i, keepdims=False, allow_negative_indices=False)

    @staticmethod
    def write(x, part, i):
        return lax.dynamic_update_slice_in_dim(x, part, i, 0, allow_negative_indices=False)

    @staticmethod
    def scatter(x, places, part):
        return x.at[places].add(part, mode="drop", wrap_negative_indices=False)

    @staticmethod
    def each(function, rows):
        return jax.vmap(function)(rows)

    @staticmethod
    def memoised(function, x):
        return memoised(lambda x: (function(x),), x)[0]


class InNumPy:
    np = np

    @staticmethod
    def scan(body, carry, rows, reverse):
        found = {}
        for n in range(len(rows))[:: -1 if reverse else 1]:
            carry, found[n] = body(carry, rows[n])
        return carry, np.stack([found[n] for n in range(len(rows))])

    @staticmethod
    def switch(which, branches, *given):
        return branches[min(max(which, 0), len(branches) - 1)](*given)

    @staticmethod
    def repeat(going, body, carry):
        while going(carry):
            carry = body(carry)
        return carry

    @staticmethod
    def read(x, i):
        return x[min(max(i, 0), len(x) - 1)]

    @staticmethod
    def write(x, part, i):
        i = min(max(i, 0), len(x) - len(part))
        return np.concatenate([x[:i], part, x[i + len(part) :]])

    @staticmethod
    def scatter(x, places, part):
        inside, x = (places >= 0) & (places < len(x)), x.copy()
        np.add.at(x, places[inside], part[inside])
        return x

    @staticmethod
    def each(function, rows):
        return np.stack([function(row) for row in rows])

    @staticmethod
    def memoised(function, x):
        return function(x)


def below(x, count):
    """Well mixed, as products wear the low bits away."""
    return ((x ^ (x >> 7)) & 0xFFFF) % count


def near(x, count):
    """An index that is sometimes out of range."""
    return below(x, count + 2) - 1


# The kinds of the operands and of the result: a Scalar, a Vector, a Column or a Matrix of both.
UPDATES = [
    ("vss", "v", lambda _, x, y, i: _.write(x, y[None], near(i, len(x)))),
    ("css", "c", lambda _, x, y, i: _.write(x, y[None], near(i, len(x)))),
    ("vvs", "v", lambda _, x, y, i: _.write(x, y[1:], near(i, 2))),
    ("vs", "v", lambda _, x, i: _.write(x, x[:0:-1], near(i, 2))),
    ("mvs", "m", lambda _, x, y, i: _.write(x, y[None], near(i, len(x)))),
    ("vcc", "v", lambda _, x, i, y: _.scatter(x, near(i, len(x)), y)),
    ("vvv", "v", lambda _, x, i, y: _.scatter(x, near(i, len(x)), y)),
    ("mcm", "m", lambda _, x, i, y: _.scatter(x, near(i, len(x)), y)),
]
FORMULAS = [
    ("vs", "s", lambda _, x, i: _.read(x, near(i, len(x)))),
    ("ms", "v", lambda _, x, i: _.read(x, near(i, len(x)))),
    ("vv", "v", lambda _, x, i: x[below(i, len(x))]),
    ("vc", "c", lambda _, x, i: x[below(i, len(x))]),
    ("vc", "m", lambda _, x, y: x + y[:, None]),
    ("m", "m", lambda _, x: x.T.reshape(x.shape)),
    ("m", "v", lambda _, x: x[-1]),
    ("m", "c", lambda _, x: x.sum(1, x.dtype)),
    ("v", "s", lambda _, x: x.sum(0, x.dtype)),
    ("v", "v", lambda _, x: _.memoised(lambda x: x * 9 + 1, x)),
    ("v", "v", lambda _, x: x.cumsum(0, x.dtype)),
    ("v", "v", lambda _, x: _.np.concatenate([x[1:], x[:1]])),
    *((x, x, lambda _, x: x[::-1]) for x in "vvcm"),
    *((x + "s", x, lambda _, x, y: x + y) for x in "svcm"),
    *((x + x, x, lambda _, x, y: x - 3 * y) for x in "svvcm"),
    *((x + x, x, lambda _, x, y: (x * 5 + (y >> 3)) ^ (y * 7 + 1)) for x in "svm"),
    *((x * 3, x, lambda _, x, y, z: _.np.where(x < y, z, x)) for x in "sv"),
]


class Generator:
    """Makes steps: the kinds taken, the kinds made, and a function that sees all values so far."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        # Few entries are unrolled or selected among, more are looped over, and many are in scratch.
        rows, length = self.random.choice([(2, 2), (2, 3), (3, 5), (3, 3), (2, 18), (4, 70)])
        self.shapes = {"s": (), "v": (length,), "c": (rows,), "m": (rows, length)}

    def values(self, kinds, *lanes):
        draws = np.random.default_rng(self.random.getrandbits(32))
        return [draws.integers(-999, 999, (*lanes, *self.shapes[x]), np.int32) for x in kinds]

    def pick(self, kinds, wanted):
        """Mostly recent values, so that the older ones are often done with."""
        found = []
        for kind in wanted:
            places = [n for n, x in enumerate(kinds) if x == kind]
            if self.random.random() < 0.8:
                places = places[-self.random.choice([1, 2, 3]) :]
            found.append(self.random.choice(places))
        return found

    def block(self, outer, given, wanted, depth):
        kinds, steps = outer + given, []
        for _ in range(self.random.randint(0, 4) if outer else 5):
            nests = depth and self.random.random() < (0.4 if outer else 0.6)
            make = self.random.choice([self.loop, self.branch] * 2 + [self.scan, self.mapped])
            taken, made, function = make(kinds, depth - 1) if nests else self.simple()
            steps.append((self.pick(kinds, taken), function))
            kinds += made
        results = self.pick(kinds, wanted)
        for n, (old, new) in enumerate(zip(given, wanted, strict=False)):
            if old == new and self.random.random() < 0.25:
                results[n] = len(outer) + n

        def run(_, values, *operands):
            values = [*values, *operands]
            for places, function in steps:
                values = [*values, *function(_, values, *(values[n] for n in places))]
            return [values[n] for n in results]

        return run

    def simple(self):
        if self.random.random() < 0.06:
            fixed = self.values(kind := self.random.choice("svcm"))
            return "", kind, lambda _, values: [_.np.asarray(fixed[0])[()]]
        taken, made, function = self.random.choice(self.random.choice([UPDATES, FORMULAS]))
        return taken, made, lambda _, values, *x: [function(_, *x)]

    def carry(self):
        return "".join(self.random.choices("svvvcm", k=self.random.randint(1, 3)))

    def chooser(self):
        """The first value of all is one that the lanes share."""
        is_shared, salt = self.random.random() < 0.4, self.random.randrange(99)
        return lambda values, own: (values[0] if is_shared else own) + salt

    def loop(self, kinds, depth):
        carry, choose, watches = self.carry(), self.chooser(), self.random.random() < 0.25
        body = self.block(kinds, carry + "s", carry, depth)
        test = self.block(kinds, carry, "s", 0) if watches else None

        def run(_, values, own, *start):
            def going(x):
                more = x[0] < below(choose(values, own), 4)
                return more & (below(test(_, values, *x[1])[0], 5) > 0) if watches else more

            def step(x):
                return x[0] + 1, body(_, values, *x[1], x[0])

            return _.repeat(going, step, (np.int32(0), list(start)))[1]

        return "s" + carry, carry, run

    def scan(self, kinds, depth):
        carry, reverse = self.carry(), self.random.random() < 0.5
        (rows, row), (stack, entry) = self.random.choices(["mv", "cs"], k=2)
        body = self.block(kinds, carry + row, carry + entry, depth)

        def run(_, values, rows, *start):
            def step(x, row):
                *x, entry = body(_, values, *x, row)
                return x, entry

            end, stacked = _.scan(step, list(start), rows, reverse=reverse)
            return [*end, stacked]

        return rows + carry, carry + stack, run

    def branch(self, kinds, depth):
        given, choose = self.carry(), self.chooser()
        made = given if self.random.random() < 0.7 else self.carry()
        blocks = [self.block(kinds, given, made, depth) for _ in range(self.random.randint(2, 3))]

        def run(_, values, own, *x):
            branches = [lambda *x, block=block: block(_, values, *x) for block in blocks]
            return _.switch(near(choose(values, own), len(blocks)), branches, *x)

        return "s" + given, made, run

    def mapped(self, kinds, depth):
        (rows, row), (stack, entry) = self.random.choices(["mv", "cs"], k=2)
        body = self.block(kinds, row, entry, depth)
        return rows, stack, lambda _, values, x: [_.each(lambda y: body(_, values, y)[0], x)]


def check(seed, targets):
    generator = Generator(seed)
    program = generator.block("", "svcm" + "svvcm", "svvvcm", depth=3)
    shared, lanes = generator.values("svcm"), generator.values("svvcm", count := 1 + seed % 19)
    each = [[x[n] for x in lanes] for n in range(count)]
    with np.errstate(over="ignore"):
        expected = [program(InNumPy, [], *shared, *lane) for lane in each]
    with backend.compiling_for(backend.KERNEL):
        kernel = Kernel(lambda shared, lane: program(InJax, [], *shared, *lane), shared, each[0])
    for target in targets:
        found = HostKernel(kernel, target, draft=seed % 3 == 2).compile()(shared, lanes)
        for values, wanted in zip(found, zip(*expected, strict=True), strict=True):
            np.testing.assert_array_equal(values, wanted, f"seed {seed} at {target}")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.every_jax), *range(1, 6)])
def test_random_programs(seed):
    for n in range(4 * seed, 4 * seed + 4):
        check(n, [(4, 8, 16, CARD)[n % 4]])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_more_random_programs_at_every_width(seed):
    for n in range(100 + 10 * seed, 110 + 10 * seed):
        check(n, [1, 4, 8, 16, CARD])


@pytest.mark.parametrize("target", [4, CARD])
def test_carries_that_read_each_other_out_of_order(target):
    def program(_, count, *start):
        def step(carry):
            n, a, b, c, d, matrix = carry
            return n + 1, a[::-1], c, b, matrix[0] + d, matrix[::-1] + d

        return _.repeat(lambda carry: carry[0] < count, step, (np.int32(0), *start))[1:]

    lanes = [np.arange(5, dtype=np.int32), *Generator(0).values("vvvvm", 5)]
    each = list(zip(*lanes, strict=True))
    kernel = Kernel(lambda _, lane: program(InJax, *lane), (), each[0])
    expected = zip(*(program(InNumPy, *lane) for lane in each), strict=True)
    for found, wanted in zip(
        HostKernel(kernel, target).compile()((), lanes), expected, strict=True
    ):
        np.testing.assert_array_equal(found, wanted)
